"""The process that runs PyTorch, so that the caller's stays safe to fork and keeps its thread settings.

multiprocessing would either fork or run the caller's script again, so this is a plain child with two pipes.
It waits for more work until its parent ends.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from htkwrap.arrays import Arrays
from htkwrap.errors import EngineError, HtkwrapError

# It finds modules where its parent does, and nowhere else.
START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Child:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def started(self) -> subprocess.Popen[bytes]:
        if self.process is None or self.process.poll() is not None:
            # In a session of its own, so that only the parent answers Ctrl-C.
            self.process = subprocess.Popen(
                [sys.executable, "-c", START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        return self.process

    def ask(self, request: object) -> Any:
        with self.lock:
            process = self.started()
            assert process.stdin and process.stdout
            try:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self.stop()
                raise EngineError(
                    "The encoder stopped, perhaps for want of memory. Try fewer --jobs."
                ) from error
            except BaseException:
                self.stop()  # or its answer would be taken for the next request's
                raise

    def stop(self) -> None:
        if self.process:
            with suppress(OSError), self.process:
                self.process.kill()
            self.process = None


@cache
def _child_of(_process_id: int) -> Child:
    """A forked worker must not share its parent's pipes."""
    return Child()


def start_for(model: Path) -> None:
    """If the saved model has an encoder, PyTorch is imported on another core while we import the rest."""
    for file in (model / "model.json", model / "model/model.json"):
        with suppress(OSError, ValueError):
            if b'"encoder"' in file.read_bytes():
                _child_of(os.getpid()).started()


def encode(*arguments: object) -> list[Arrays]:
    """`networks.encode`, in the child."""
    answer = _child_of(os.getpid()).ask(arguments)
    if isinstance(answer, HtkwrapError):
        raise answer
    return list(answer)


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not end up among the answers
    gc.disable()  # looking over PyTorch's modules takes a fifth of their import
    with suppress(Exception):  # the first answer will tell
        import_module("htkwrap.features.encoders.networks")
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError, pickle.UnpicklingError), answers:
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def _answer(arguments: tuple[Any, ...]) -> list[Arrays] | HtkwrapError:
    try:
        from htkwrap.features.encoders import networks

        return networks.encode(*arguments)
    except HtkwrapError as error:
        return error
    except Exception as error:
        return EngineError(f"The encoder failed: {type(error).__name__}: {error}")
