"""Finds and starts HTK's programs."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from htkwrap.core.errors import EngineError, InputError

TOOLS = ("HCopy", "HInit", "HERest", "HHEd", "HVite")
HOW_TO_GET = (
    "HTK is free of charge but may not be passed on: register at https://htk.eng.cam.ac.uk/register.shtml, "
    "build HTK-3.4.1.tar.gz, and put its programs on PATH or name their folder in HTK_BIN."
)


@dataclass(frozen=True)
class Programs:
    """One installation of HTK: the path of each tool, and the version."""

    paths: Mapping[str, str]
    version: str

    @classmethod
    def find(cls) -> Self | None:
        """Look for HTK in HTK_BIN if that is set, or else on PATH. Return None if it is not installed."""
        if missing := list_missing_tools():
            if folder := os.environ.get("HTK_BIN"):
                raise InputError(f"HTK_BIN is {folder}, which lacks {', '.join(missing)}.")
            return None
        paths = _find_programs()
        return cls(paths, _ask_version(paths["HVite"], Path(paths["HVite"]).stat().st_mtime_ns))

    def run(self, command: list[str], log: Path) -> tuple[int, str]:
        """Run a tool in the log's folder, write the log, and return the exit status and the output."""
        started = time.monotonic()
        status, output = _start([self.paths[command[0]], *command[1:]], log.parent)
        log.write_text(
            f"$ {shlex.join(command)}\n{output}exit {status} after {time.monotonic() - started:.2f} s\n",
            "utf-8",
        )
        return status, output


def list_missing_tools() -> list[str]:
    """List the tools that we need and cannot find."""
    found = _find_programs()
    return [tool for tool in TOOLS if tool not in found]


def _find_programs() -> dict[str, str]:
    folder = os.environ.get("HTK_BIN")
    search = str(Path(folder).expanduser()) if folder else None
    return {tool: str(Path(path).absolute()) for tool in TOOLS if (path := shutil.which(tool, path=search))}


@cache
def _ask_version(program: str, _modified: int) -> str:
    """Ask HVite for its version.

    This is kept for each installation, since every step looks for its engine.
    """
    found = re.search(r"^HVite\s+(\S+)", _start([program, "-V"], Path(program).parent)[1], re.MULTILINE)
    return found[1] if found else "of unknown version"


@cache
def _make_tether() -> list[str]:
    """Make the prefix under which a program dies with us, even by `kill -9`.

    It needs util-linux's setpriv.
    """
    if setpriv := shutil.which("setpriv", path=os.defpath):
        prefix = [setpriv, "--pdeathsig", "KILL", "--"]
        if subprocess.run([*prefix, setpriv, "--version"], capture_output=True).returncode == 0:
            return prefix
    return []


def _start(command: list[str], folder: Path) -> tuple[int, str]:
    # HCONFIG names a configuration that every tool would read behind the recipe's back.
    environment = {name: value for name, value in os.environ.items() if name != "HCONFIG"}
    try:
        done = subprocess.run(
            # Asked for its version directly, a program that cannot run here says why.
            command if command[1:] == ["-V"] else [*_make_tether(), *command],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise EngineError(f"{command[0]} does not start: {error.strerror}") from error
    return done.returncode, done.stdout + done.stderr
