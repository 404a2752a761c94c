"""Reads and writes the user's files. Each is written whole or not at all, and never over their work."""

import io
import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from json import detect_encoding
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from htkwrap.core.errors import HtkwrapError, InputError
from htkwrap.runtime.cache import digest_file

Location = str | os.PathLike[str]

UTF8 = "utf-8-sig"  # the default, which also takes UTF-16, as Excel's "Unicode Text" and Praat write it
# Control characters steer terminals, and surrogates are the bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNSEEN = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # pasting and fixed-width exports leave them

REMEDY = "Save it as UTF-8 (in a spreadsheet, as CSV UTF-8), or set corpus.encoding, such as to cp1252."


class Saver(NamedTuple):
    """Names what saves a file, in the words that its error messages use."""

    name: str  # of the command or the function
    path_option: str  # with which its user says where the file goes


PREDICT = Saver("predict", path_option="--out")


def as_path(location: Location) -> Path:
    """Turn a user's location into a `Path`, with `~` expanded."""
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"{location!r} is not a path.")
    return Path(os.path.expanduser(location))  # noqa: PTH111 (Path's raises on an unknown user)


def read_bytes(path: Location) -> bytes:
    """Read a file, or raise an `InputError` that says why it cannot be read."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def write_bytes(path: Location, data: bytes) -> None:
    """Write a file whole or not at all, so that a full disk leaves the earlier one as it was."""
    try:
        _save_atomically({Path(os.path.realpath(path)): data})
    except OSError as error:
        raise InputError(f"{path}: cannot be written. {error.strerror}.") from error


def save_replaceable(path: Path, content: bytes, saver: Saver = PREDICT) -> None:
    """Save a file that a later call may replace, as long as nobody has changed it.

    Only a digest can tell an edited cell from one of ours, so a hidden file beside it keeps one.
    """
    if _is_stream(path):
        with _explain_write_errors(path.parent, saver):
            path.write_bytes(content)
        return
    path = path.resolve()
    ours = xxh3_128(content).hexdigest()
    earlier = digest_file(path) if path.is_file() else ours
    if earlier != ours or path.is_dir():
        check_replaceable(path, saver)
    # The receipt goes first and vouches for both, so that a stop between the two blocks no retry.
    _save_with_folders({_locate_receipt(path): f"{earlier}\n{ours}\n".encode(), path: content}, saver)


def check_replaceable(path: Path, saver: Saver = PREDICT) -> None:
    """Refuse a path at which saving could destroy the user's work."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file with {saver.path_option}.")
    if _is_stream(path) or _is_free(path):
        return
    receipt = _locate_receipt(path.resolve())
    if not receipt.is_file() or digest_file(path).encode() not in receipt.read_bytes().split():
        raise InputError(
            f"{path} exists and is not as {saver.name} left it, so it may hold your work and is left alone. "
            f"Delete it, or choose another name with {saver.path_option}."
        )
    if not os.access(path, os.W_OK):
        raise InputError(
            f"{path} is read-only, so it is left alone. Choose another name with {saver.path_option}."
        )


def save_new(files: Mapping[Path, bytes]) -> None:
    """Save all of the files or none, and only where nothing exists yet."""
    if taken := [path for path in files if not _is_free(path)]:
        raise InputError(f"{taken[0]} exists, so it is left alone. Choose another place with --out.")
    _save_with_folders({path.resolve(): content for path, content in files.items()})


def _save_with_folders(files: Mapping[Path, bytes], saver: Saver = PREDICT) -> None:
    folders = {path.parent for path in files}
    with _explain_write_errors(min(folders, default=""), saver):
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        _save_atomically(files)


def _save_atomically(files: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name, and only then give each its own."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            draft = path.parent / f".{secrets.token_hex(8)}.partial"
            with draft.open("xb") as file:
                drafts[path] = draft
                file.write(content)
                if path.exists():
                    shutil.copymode(path, draft)
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


@contextmanager
def _explain_write_errors(folder: Location, saver: Saver) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HtkwrapError(
            f"Cannot write into {folder}: {error.strerror}. "
            f"Make room, or choose another place with {saver.path_option}."
        ) from error


def _locate_receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.htkwrap")


def _is_free(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


class EncodingError(InputError):
    """The bytes are not text in the encoding that was asked for."""


def tidy(text: str) -> str:
    """Normalise blanks and accents, and drop the characters that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", text)).split())


def escape_unprintable(text: str) -> str:
    """Escape the characters that a terminal would obey, or that UTF-8 and XML cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def read_text(
    path: Path, encoding: str = UTF8, remedy: str = "Save it as UTF-8.", errors: str = "strict"
) -> str:
    """Read a text file, with a plain line feed at the end of each line.

    `remedy` ends the message if that fails.
    """
    data = read_bytes(path)
    codec = detect_encoding(data) if encoding == UTF8 else encoding
    try:
        return io.TextIOWrapper(io.BytesIO(data), codec, errors).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise EncodingError(f"{path}: not {codec.removesuffix('-sig').upper()} text. {remedy}") from error
    except LookupError as error:
        raise InputError(f"corpus.encoding: '{encoding}' is not a text encoding. Try cp1252.") from error


def read_lines(path: Path, encoding: str = UTF8) -> list[str]:
    """Read every line, without its ending."""
    return read_text(path, encoding, REMEDY).split("\n")


def read_fields(path: Path, encoding: str = UTF8, limit: int = -1) -> list[tuple[int, list[str]]]:
    """Read the lines that are not empty, numbered, and split at their first `limit` runs of blanks."""
    lines = enumerate(read_lines(path, encoding), 1)
    return [(number, fields) for number, line in lines if (fields := line.strip().split(None, limit))]


def make_file_names(names: Iterable[str]) -> list[str]:
    """Make names that are safe in any file system and in LaTeX, and differ even if case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        stem = unique = re.sub("[^A-Za-z0-9_-]+", "-", name)[:120]
        while unique.lower() in taken:
            unique = f"{stem}_{len(taken)}" if unique == stem else f"{unique}_"
        taken[unique.lower()] = unique
    return list(taken.values())
