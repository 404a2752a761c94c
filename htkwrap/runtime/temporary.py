"""Temporary folders for private data, which are removed even if this process is killed.

No handler runs after SIGKILL, and a library may not take its caller's other signals. So a small second
process, the sweeper, waits for a pipe from this one to close, which the system does however a process ends.
This file is also the sweeper's script, and so imports nothing of ours.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

ATTEMPTS = 50
PAUSE_SECONDS = 0.1

# Kept, since their pipes must stay open until this process ends.
_sweepers: list[subprocess.Popen[bytes]] = []


def make_private_folder() -> TemporaryDirectory[str]:
    """Make a temporary folder that goes with its `with` block, or else just after this process."""
    prefix = _start_sweeper(os.getpid(), gettempdir())
    # A traceback may keep files mapped, and Windows's refusal to remove them must not hide its error.
    return TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)


@cache
def _start_sweeper(_process_id: int, parent: str) -> str:
    """Start one sweeper for each process, and return the prefix of the folders that it will remove."""
    prefix = f"htkwrap-{os.urandom(8).hex()}-"
    with suppress(OSError):  # where no process can be started, the work can still be done
        sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, parent, prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of signals to our process group
        )
        _sweepers.append(sweeper)
    return prefix


def _sweep(parent: Path, prefix: str) -> None:
    """Wait until the parent process ends, and then remove its temporary folders."""
    # A job scheduler asks all of a job's processes to end at once.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdin.buffer.read()
    for folder in list(parent.glob(f"{prefix}*")):
        # Workers end a moment after their parent, and may write or hold files until then.
        for _ in range(ATTEMPTS):
            shutil.rmtree(folder, ignore_errors=True)
            if not folder.exists():
                break
            time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    _sweep(Path(sys.argv[1]), sys.argv[2])
