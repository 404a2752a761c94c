"""A prediction's decoded audio is private speech, so none of it may outlast the process."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")

# Each worker keeps writing audio into the cache of one call, as those of `predict` do.
SCRIPT = """
import itertools, os, sys, time
from htkwrap.runtime import workers
from htkwrap.runtime.context import get_runtime, use_scratch_cache, using

def decode(item):
    if item:
        os.write(1, b"at work\\n")
        for number in itertools.count():
            get_runtime().cache.data("recording_short", [item, number], lambda: b"speech")
            time.sleep(0.001)

workers.WORTH_NEW_PROCESSES = 0
with using(workers=workers.Workers(2, may_fork=sys.argv[1] == "forked")), use_scratch_cache():
    get_runtime().cache.data("recording_short", "first", lambda: b"speech")
    list(get_runtime().workers.map(decode, range(3), holds_gil=True))
"""


def folders_left_in(parent):
    """Wait for the sweeper, which has no pipe to us that we could wait on."""
    for _ in range(600):
        if not (folders := list(parent.glob("htkwrap-*"))):
            break
        time.sleep(0.05)
    return folders


@pytest.mark.parametrize("workers", ["forked", "spawned"])
@pytest.mark.parametrize(
    ("send", "name"),
    [(os.kill, "SIGTERM"), (os.killpg, "SIGHUP"), (os.kill, "SIGKILL"), (os.killpg, "SIGKILL")],
)
def test_no_audio_is_left_however_the_process_ends(tmp_path, workers, send, name):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, workers],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # nohup ignores it
    ) as process:
        try:
            assert process.stdout.readline() == b"at work\n"
            assert list(tmp_path.glob("htkwrap-*/recording_short-*"))
        finally:
            send(process.pid, getattr(signal, name))
        process.stdout.read()  # until the workers have ended too
    assert folders_left_in(tmp_path) == []


def test_the_sweeper_leaves_the_folders_of_other_processes(tmp_path):
    (tmp_path / "htkwrap-other-1").mkdir()
    (tmp_path / "htkwrap-own-1").mkdir()
    script = Path(__file__).parents[2] / "htkwrap/runtime/temporary.py"
    subprocess.run([sys.executable, "-I", "-S", script, tmp_path, "htkwrap-own-"], input=b"", check=True)
    assert [folder.name for folder in tmp_path.iterdir()] == ["htkwrap-other-1"]
