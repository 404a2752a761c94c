"""Reads the format `pattern`: a folder of audio whose file names, or folder names, hold the labels."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from htkwrap.audio import SUFFIXES, Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.columns import can_fill, map_columns
from htkwrap.data.files import list_files
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance

LAYOUT = "audio files whose paths end as `pattern` says"
_ATTRIBUTES = ("speaker", "emotion", "gender", "text")
_TOKEN = re.compile(r"\{(?P<field>\w+)(?::(?P<width>[1-9]\d?))?\}|(?P<star>\*+)|.", re.DOTALL)


class NamePattern:
    """A pattern that takes labels from the end of a path.

    `{field}` and `*` take as little as they can, `{field:2}` two characters, and `?` one.

    >>> NamePattern("{speaker}_{emotion}_*").match("talks/ann_joy_03.wav")["emotion"]
    'joy'
    """

    def __init__(self, pattern: str) -> None:
        text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").removeprefix("**/")
        suffix = PurePosixPath(text).suffix
        self._suffix = suffix.lower() if suffix.lower() in SUFFIXES else None
        if self._suffix or suffix == ".*":
            text = text.removesuffix(suffix)
        self._depth = text.count("/") + 1
        self.fields: list[str] = []
        pieces = [""]  # each but the first is one wildcard and the fixed-width text after it
        after_wildcard = False
        for token in _TOKEN.finditer(text):
            wildcard = bool(token["star"] or (token["field"] and not token["width"]))
            if token[0] in "{}":
                raise InputError(
                    f"pattern {pattern}: write a field as {{name}}, or with a width, {{name:2}}."
                )
            if wildcard and after_wildcard:
                raise InputError(
                    f"pattern {pattern}: nothing says where {token[0]} begins. "
                    "Put a separator before it, or use a width, as in {speaker:2} or ??."
                )
            if token["field"]:
                self.fields.append(token["field"].lower())
            if wildcard:
                pieces.append("")
            pieces[-1] += _translate_token(token)
            after_wildcard = wildcard
        # Atomic groups never try a wildcard again, so that a name that does not fit fails in linear time.
        self._regex = re.compile("".join(f"(?>{piece})" for piece in pieces[:-1]) + pieces[-1])

    def match(self, path: str) -> dict[str, str] | None:
        """Return each field's text if the path's end fits, or else None.

        A field that occurs twice must agree.
        """
        bare, suffix = posixpath.splitext(unicodedata.normalize("NFC", path))
        if suffix.lower() not in SUFFIXES:
            bare, suffix = bare + suffix, ""
        match = self._regex.fullmatch("/".join(bare.split("/")[-self._depth :]))
        if not match or self._suffix not in (None, suffix.lower()):
            return None
        found = {(field, text.strip()) for field, text in zip(self.fields, match.groups(), strict=True)}
        return dict(found) if len(found) == len(set(self.fields)) and all(text for _, text in found) else None


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield an utterance for each audio file whose path fits the pattern."""
    if not source.pattern:
        raise InputError(f"{path}: format pattern needs `pattern`, such as '{{speaker}}_{{emotion}}_*.wav'.")
    pattern = NamePattern(source.pattern)
    for name, column in source.columns.items():
        if "{" in column and not can_fill(column, pattern.fields):
            raise InputError(
                f"columns.{name}: {column} names a field that the pattern {source.pattern} lacks."
            )
    for file in (file for file in list_files(path) if file.is_audio):
        if (fields := pattern.match(file.relative)) is None:
            findings.exclude(file.relative, f"does not fit the pattern {source.pattern}")
            continue
        labels = map_columns(fields, source.columns)
        yield Utterance(
            file.relative,
            (Clip(file.path),),
            labels.get("speaker", ""),
            file.location,
            emotion=labels.get("emotion", ""),
            gender=labels.get("gender", ""),
            text=labels.get("text", ""),
            fields={name: text for name, text in labels.items() if name not in _ATTRIBUTES},
        )


def _translate_token(token: re.Match[str]) -> str:
    if token["field"]:
        return f"([^/]{{{token['width']}}})" if token["width"] else "([^/]+?)"
    if token["star"]:
        return "[^/]*?"
    return "[^/]" if token[0] == "?" else re.escape(token[0])
