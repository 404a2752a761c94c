"""Files that are read and written in one piece."""

import os
from pathlib import Path
from uuid import uuid4

from htkwrap.errors import InputError

AnyPath = str | os.PathLike[str]


def read_bytes(path: AnyPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def write_bytes(path: AnyPath, data: bytes) -> None:
    """A full disk leaves the earlier file as it was."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{uuid4().hex}.partial"
    try:
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written. {error.strerror}.") from error
