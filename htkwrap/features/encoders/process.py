"""Runs PyTorch in a process of its own.

The caller's process thus stays safe to fork, and keeps its thread settings.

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
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htkwrap.core.arrays import Arrays
from htkwrap.core.errors import DeviceError, EngineError, HtkwrapError, InputError

if TYPE_CHECKING:
    from htkwrap.core.arrays import Floats
    from htkwrap.features.encoders.checkpoint import Checkpoint

# It finds modules where its parent does, and nowhere else.
START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class EncoderProcess:
    """The child process, and the pipes through which it takes requests."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        self.best_device: str | None = None  # once it has been asked
        self.gpu_has_failed = False
        self.said: set[str] = set()
        atexit.register(self.stop)

    def start(self) -> subprocess.Popen[bytes]:
        """Start the child unless it is running, and return it."""
        if self.process is None or self.process.poll() is not None:
            # In a session of its own, so that only the parent answers Ctrl-C.
            self.process = subprocess.Popen(
                [sys.executable, "-c", START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        return self.process

    def call(self, function: str, *arguments: object) -> Any:
        """Run a function of the module `networks` in the child, and raise its error here."""
        answer = self.ask((function, arguments))
        if isinstance(answer, HtkwrapError):
            raise answer
        return answer

    def say_once(self, notice: str) -> None:
        """Show a notice to the user, unless it has been shown."""
        from htkwrap.runtime.context import get_runtime  # not above, where it would delay `start_early`

        if notice not in self.said:
            self.said.add(notice)
            get_runtime().progress.say(f"Notice: {notice}")

    def ask(self, request: object) -> Any:
        """Send a request, and wait for its answer."""
        with self.lock:
            process = self.start()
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
def _get_child(_process_id: int) -> EncoderProcess:
    """Return this process's own child. A forked worker must not share its parent's pipes."""
    return EncoderProcess()


def start_early(model: Path) -> None:
    """Start the child if a saved model has an encoder, so that it imports PyTorch while we import."""
    for file in (model / "model.json", model / "model/model.json"):
        with suppress(OSError, ValueError):
            if b'"encoder"' in file.read_bytes():
                _get_child(os.getpid()).start()


def encode(
    checkpoint: "Checkpoint",
    layers: Sequence[int],
    device: str,
    precision: str,
    batches: list[list["Floats"]],
    threads: int,
) -> list[Arrays]:
    """Run `networks.encode` in the child. With the device `auto`, the processor stands in for a GPU."""
    child = _get_child(os.getpid())

    def encode_on(device: str, precision: str) -> list[Arrays]:
        arrays, notice = child.call("encode", checkpoint, layers, device, precision, batches, threads)
        if notice:
            child.say_once(notice)
        return list(arrays)

    if device != "auto":
        try:
            return encode_on(device, precision)
        except DeviceError as error:
            child.stop()  # some of a GPU's errors last as long as the process
            raise InputError(
                f"device: PyTorch cannot use {device} for {checkpoint.name} ({error}). Choose cpu, or auto."
            ) from error

    best_device = child.best_device or child.call("find_best_device")
    child.best_device = best_device
    if best_device == "cpu":
        return encode_on("cpu", precision)
    if not child.gpu_has_failed:
        try:
            return encode_on(best_device, precision)
        except EngineError as error:  # also the end of the child, which a driver's fault may cause
            child.stop()  # which frees the GPU's memory
            child.gpu_has_failed = True
            child.say_once(
                f"{best_device} cannot run {checkpoint.name}, so the processor takes over ({error})."
            )
    # In floating point, like the GPU's frames, so that no classifier can tell which items came before.
    return encode_on("cpu", "auto" if precision == "int8" else precision)


def serve() -> None:
    """Answer requests until the parent ends. This is the child's main function."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not end up among the answers
    gc.disable()  # looking over PyTorch's modules takes a fifth of their import
    with suppress(Exception):  # the first answer will tell
        import_module("htkwrap.features.encoders.networks")
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError, pickle.UnpicklingError), answers:
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def _answer(function: str, arguments: tuple[Any, ...]) -> object:
    try:
        from htkwrap.features.encoders import networks

        return getattr(networks, function)(*arguments)
    except HtkwrapError as error:
        return error
    except Exception as error:
        return EngineError(f"The encoder failed: {type(error).__name__}: {error}")
