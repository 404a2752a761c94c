"""Finding and starting HTK's programs."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from htkwrap.errors import EngineError, InputError
from htkwrap.runtime.workers import LINUX, die_with_parent

TOOLS = ("HCopy", "HInit", "HERest", "HHEd", "HVite")
HOW_TO_GET = (
    "HTK is free of charge but may not be passed on: register at https://htk.eng.cam.ac.uk/register.shtml, "
    "build HTK-3.4.1.tar.gz, and put its programs on PATH or name their folder in HTK_BIN."
)


@dataclass(frozen=True)
class Programs:
    paths: Mapping[str, str]
    version: str

    @classmethod
    def find(cls) -> Self | None:
        """In HTK_BIN if that is set, else on PATH."""
        if missing := missing_tools():
            if folder := os.environ.get("HTK_BIN"):
                raise InputError(f"HTK_BIN is {folder}, which lacks {', '.join(missing)}.")
            return None
        paths = _located()
        version = re.search(r"^HVite\s+(\S+)", _start([paths["HVite"], "-V"], Path.cwd())[1], re.MULTILINE)
        return cls(paths, version[1] if version else "of unknown version")

    def run(self, command: list[str], log: Path) -> tuple[int, str]:
        """The exit status and output of a run in the log's folder."""
        started = time.monotonic()
        status, output = _start([self.paths[command[0]], *command[1:]], log.parent)
        log.write_text(
            f"$ {shlex.join(command)}\n{output}exit {status} after {time.monotonic() - started:.2f} s\n",
            "utf-8",
        )
        return status, output


def missing_tools() -> list[str]:
    found = _located()
    return [tool for tool in TOOLS if tool not in found]


def _located() -> dict[str, str]:
    folder = os.environ.get("HTK_BIN")
    search = str(Path(folder).expanduser()) if folder else None
    return {tool: str(Path(path).absolute()) for tool in TOOLS if (path := shutil.which(tool, path=search))}


def _start(command: list[str], folder: Path) -> tuple[int, str]:
    # HCONFIG names a configuration that every tool would read behind the recipe's back.
    environment = {name: value for name, value in os.environ.items() if name != "HCONFIG"}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=die_with_parent if LINUX else None,
        )
    except OSError as error:
        raise EngineError(f"{command[0]} does not start: {error.strerror}") from error
    return done.returncode, done.stdout + done.stderr
