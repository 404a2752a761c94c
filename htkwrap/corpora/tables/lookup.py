"""Which utterance a row of the user's table or DataFrame means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import InputError, some_of


class Lookup:
    """By id, or by the end of the file's path, with or without its extension."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self.ids = {utterance.id: index for index, utterance in enumerate(utterances)}
        self.files = defaultdict(list)
        for index, utterance in enumerate(utterances):
            path = Path(os.path.normpath(utterance.clips[0].path.absolute()))
            for parts in {path.parts, path.with_suffix("").parts}:
                for first in range(1, len(parts)):
                    self.files[_plain("/".join(parts[first:]))].append(index)

    def __call__(self, name: str) -> list[int]:
        """The indices of all the utterances that fit."""
        return [self.ids[name]] if name in self.ids else self.files.get(_plain(name)) or self._moved(name)

    def _moved(self, name: str) -> list[int]:
        """A whole path from another machine fits by its longest ending that still names a folder."""
        parts = _plain(name).split("/") if PureWindowsPath(name).root else []
        endings = ("/".join(parts[first:]) for first in range(len(parts) - 1))
        return next((self.files[ending] for ending in endings if ending in self.files), [])


def _plain(path: str) -> str:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def in_order(table: Any, data: Dataset, name: str) -> Any:
    """By id if its index looks like ids, and else as it is."""
    if isinstance(table, pd.Series | pd.DataFrame) and _looks_like_ids(table.index, data):
        return rows_by_id(table, data, name, f" To match by position, pass {name}.reset_index(drop=True).")
    return table


def rows_by_id(table: pd.DataFrame | pd.Series, data: Dataset, name: str, remedy: str = "") -> Any:
    """In the items' order. The table may have rows for other items too."""
    ids, index = pd.Index(data.column("id")), table.index.map(str)

    def some(labels: pd.Index) -> str:
        return some_of(list(map(repr, labels)))

    wanted = index.isin(ids)
    if len(absent := ids.difference(index)):
        instead = f", and has {some(index[~wanted])}, which no item is called" if not wanted.all() else ""
        raise InputError(
            f"{name} needs one row for each id. Its index lacks {some(absent)}{instead}.{remedy}"
        )
    if len(repeated := index[wanted & index.duplicated()].unique()):
        raise InputError(f"{name} needs one row for each id. Its index repeats {some(repeated)}.{remedy}")
    return table[wanted].iloc[index[wanted].get_indexer(ids)]


def _looks_like_ids(index: pd.Index, data: Dataset) -> bool:
    """Not row numbers, and not labels that repeat, such as speakers."""
    is_numbering = index.name is None and pd.api.types.is_numeric_dtype(index)
    if is_numbering and index.equals(pd.RangeIndex(len(index))):
        return False
    return bool(index.map(str).isin(data.column("id")).any()) or (index.is_unique and not is_numbering)
