"""Matches a table of the user's own numbers with a dataset, and spots columns that leak the answer."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.errors import Findings, InputError, abridge
from htkwrap.data.columns import can_fill, fill_cell, list_headings, sort_time_headings
from htkwrap.data.dataset import Dataset
from htkwrap.data.sources import COLUMNS, Corpus
from htkwrap.data.utterance import Utterance
from htkwrap.formats.table import MISSING, Row, Sheet, normalise_heading, parse_seconds, read_sheet

LABEL_WORDS = {"emotion", "emo", "label", "labels", "class", "category", "target", "vote", "votes"}
MOST_CODES = 30
LEAST_CHANGES = 4  # that an order must be able to spare, before it says anything
LEAST_MEMBERS = 10  # of a class that is looked at on its own
LEAST_ROWS = 8  # for a counter, and for a correlation
# How far one thing follows another, from 0 by chance to 1 for always.
FIXED_BY_LABEL, FIXES_LABEL, SAME_RANKS = 0.6, 0.9, 0.99
DOUBTFUL_CODE, DOUBTFUL_MEASURE = 0.4, 0.85
_WORD = re.compile(r"[^\W\d_]+")

KEYS = ("id", "path", "file", "filename", "file_name", "name")
# Known by their headings. `find_leaking_columns` finds the others by their content.
NOT_MEASURES = {*KEYS, *COLUMNS, "label", "class", "index", "unnamed: 0", "frameindex", "frametime"}
START_TOLERANCE = 0.002  # seconds


class UtteranceIndex:
    """Finds utterances by id, or by the end of their file's path, with or without its extension."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self.ids = {utterance.id: index for index, utterance in enumerate(utterances)}
        self.files = defaultdict(list)
        for index, utterance in enumerate(utterances):
            path = Path(os.path.normpath(utterance.clips[0].path.absolute()))
            for parts in {path.parts, path.with_suffix("").parts}:
                for first in range(1, len(parts)):
                    self.files[_normalise_path("/".join(parts[first:]))].append(index)

    def __call__(self, name: str) -> list[int]:
        """Return the indices of all the utterances that fit a name."""
        return (
            [self.ids[name]]
            if name in self.ids
            else self.files.get(_normalise_path(name)) or self._find_moved(name)
        )

    def _find_moved(self, name: str) -> list[int]:
        """Match a whole path from another machine by its longest ending that still names a folder."""
        parts = _normalise_path(name).split("/") if PureWindowsPath(name).root else []
        endings = ("/".join(parts[first:]) for first in range(len(parts) - 1))
        return next((self.files[ending] for ending in endings if ending in self.files), [])


def _normalise_path(path: str) -> str:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def align_with_items(table: Any, data: Dataset, name: str) -> Any:
    """Order a pandas table by the dataset's ids if its index looks like ids. Anything else stays as it is."""
    if isinstance(table, pd.Series | pd.DataFrame) and _looks_like_ids(table.index, data):
        return select_rows_by_id(
            table, data, name, f" To match by position, pass {name}.reset_index(drop=True)."
        )
    return table


def select_rows_by_id(table: pd.DataFrame | pd.Series, data: Dataset, name: str, remedy: str = "") -> Any:
    """Select each item's row from a table that is indexed by id. It may have rows for other items too."""
    ids, index = pd.Index(data.column("id")), table.index.map(str)

    def quote_some(labels: pd.Index) -> str:
        return abridge(list(map(repr, labels)))

    wanted = index.isin(ids)
    if len(absent := ids.difference(index)):
        instead = (
            f", and has {quote_some(index[~wanted])}, which no item is called" if not wanted.all() else ""
        )
        raise InputError(
            f"{name} needs one row for each id. Its index lacks {quote_some(absent)}{instead}.{remedy}"
        )
    if len(repeated := index[wanted & index.duplicated()].unique()):
        raise InputError(
            f"{name} needs one row for each id. Its index repeats {quote_some(repeated)}.{remedy}"
        )
    return table[wanted].iloc[index[wanted].get_indexer(ids)]


def _looks_like_ids(index: pd.Index, data: Dataset) -> bool:
    """Tell an index of ids from row numbers, and from labels that repeat, such as speakers."""
    is_numbering = index.name is None and pd.api.types.is_numeric_dtype(index)
    if is_numbering and index.equals(pd.RangeIndex(len(index))):
        return False
    return bool(index.map(str).isin(data.column("id")).any()) or (index.is_unique and not is_numbering)


def is_counter(values: Floats) -> bool:
    """Tell whether a column only numbers the rows: in even steps, or each once and shuffled."""
    if len(values) < LEAST_ROWS or np.isnan(values).any():
        return False
    steps = np.diff(values)
    usual = np.median(steps)
    is_even = usual != 0 and np.isclose(steps, usual, rtol=1e-3, atol=0).mean() > 0.75
    return bool(is_even or (np.diff(np.sort(values)) == 1).all())


def find_leaking_columns(
    columns: Mapping[str, Floats], emotions: Sequence[str], targets: Mapping[str, Floats]
) -> tuple[dict[str, str], dict[str, str]]:
    """Find the columns that restate an answer, and those that only follow one closely; each with that answer.

    A real measure can part two classes without an error, so only a code is judged by that alone.
    """
    # Ties must not fall in the order of the ids, which often hold the label.
    shuffle = np.random.default_rng(0).permutation(len(emotions))
    classes, labels = np.unique(np.asarray(emotions, str)[shuffle], return_inverse=True)
    words = LABEL_WORDS | set(classes.tolist())
    restating, doubtful = dict[str, str](), dict[str, str]()
    for name, column in columns.items():
        values = column[shuffle]
        verdicts = {
            "the emotion": _judge_against_labels(values, labels, not words.isdisjoint(_WORD.findall(name)))
        }
        verdicts |= {
            target: _judge_against_target(values, truth[shuffle]) for target, truth in targets.items()
        }
        for answer, (is_sure, is_doubtful) in verdicts.items():
            if is_sure or is_doubtful:
                (restating if is_sure else doubtful).setdefault(name, answer)
    return restating, {name: answer for name, answer in doubtful.items() if name not in restating}


def _judge_against_labels(values: Floats, labels: Ints, is_named: bool) -> tuple[bool, bool]:
    """Tell whether a column surely restates the classes, and whether it might."""
    codes, known = _encode_values(values), values[~np.isnan(values)]
    if not codes.any() or not labels.any():
        return False, False
    is_code = bool((known == known.round()).all()) or codes.max() < min(MOST_CODES, len(codes) / 3)
    order = np.argsort(codes, kind="stable")
    fixed = _measure_grouping(codes[np.argsort(labels, kind="stable")], labels.max())
    fixing = _measure_grouping(labels[order])
    alone = max((_measure_grouping(members[order]) for members in _mark_large_classes(labels)), default=0)
    return (
        fixed >= FIXED_BY_LABEL or (is_code and (is_named or fixing >= FIXES_LABEL)),
        is_named or max(fixed, fixing, alone) >= (DOUBTFUL_CODE if is_code else DOUBTFUL_MEASURE),
    )


def _judge_against_target(values: Floats, truth: Floats) -> tuple[bool, bool]:
    """Tell whether a column surely restates a numeric target, and whether it might."""
    known = ~np.isnan(values) & ~np.isnan(truth)
    codes, levels = _encode_values(values[known]), _encode_values(truth[known])
    if known.sum() < LEAST_ROWS or not codes.any() or not levels.any():
        return False, False
    likeness = abs(np.corrcoef(_rank_codes(codes), _rank_codes(levels))[0, 1])
    binned = _measure_grouping(codes[np.argsort(levels, kind="stable")])
    return likeness >= SAME_RANKS or binned >= FIXES_LABEL, max(likeness, binned) >= DOUBTFUL_MEASURE


def _measure_grouping(codes: Ints, allowed: int = 0) -> float:
    """Measure how far equal codes lie together, by a test of runs: the share of changes that are spared.

    Each code but the first needs one change, and at least `allowed` changes are free.
    """
    counts = np.bincount(codes)
    by_chance, needed = len(codes) - (counts**2).sum() / len(codes), max(allowed, len(counts) - 1)
    if by_chance - needed < LEAST_CHANGES:
        return 0.0
    return float((by_chance - np.count_nonzero(np.diff(codes))) / (by_chance - needed))


def _mark_large_classes(labels: Ints) -> Iterator[Ints]:
    return ((labels == label).astype(int) for label in np.flatnonzero(np.bincount(labels) >= LEAST_MEMBERS))


def _encode_values(values: Floats) -> Ints:
    """Number the distinct values from 0, in their order. Missing values share the last number."""
    return np.unique(values, return_inverse=True)[1]


def _rank_codes(codes: Ints) -> Floats:
    counts = np.bincount(codes)
    return np.asarray(np.cumsum(counts) - counts / 2)[codes]


def read_measures(
    corpus: Corpus, utterances: Sequence[Utterance], findings: Findings, withheld: Collection[str] = ()
) -> tuple[list[str], Floats]:
    """Read the corpus's `table`.

    Return the names of its numeric columns, and their values as (utterances, names).

    A missing value is NaN. `withheld` are columns that must not be measures, such as the targets.
    """
    path = Path(str(corpus.table))
    mapped = [heading for column in corpus.columns.values() for heading in list_headings(column)]
    sheet = read_sheet(path, [*KEYS, *mapped], findings, corpus.encoding)
    keys = [
        key
        for key in (*KEYS[:2], corpus.columns.get("path"), *KEYS[2:])
        if key and can_fill(key, sheet.names)
    ]
    if not keys:
        sheet.require(["path"], "Each row needs the `id` or the `path` of its utterance.")
    aliases = [
        heading
        for name, column in corpus.columns.items()
        if name in {*COLUMNS, *withheld}
        for heading in list_headings(column)
    ]
    times = sort_time_headings(sheet.headings)[0]
    others = NOT_MEASURES | set(map(normalise_heading, [*withheld, *aliases, *times["start"], *times["end"]]))
    names = sorted(set(sheet.names) - others)
    if texts := [name for name in names if _is_text(name, sheet.rows)]:
        findings.add_notice(path, f"these columns hold text, and are no measures: {', '.join(texts[:20])}.")
    if counters := [
        name for name in names if sheet.rows and name not in texts and _is_row_counter(name, sheet.rows)
    ]:
        findings.add_notice(
            path, f"these columns number the rows, and are no measures: {', '.join(counters[:20])}."
        )
    if not sheet.rows or not (names := sorted(set(names) - {*texts, *counters})):
        raise InputError(f"{path}: expected rows with an id or a path, and at least one column of numbers")

    values = np.full((len(utterances), len(names)), np.nan)
    rows = _match_rows(sheet, keys, utterances, findings)
    for index, utterance in enumerate(utterances):
        if index in rows:
            values[index] = [_read_number(rows[index], name, findings) for name in names]
        else:
            findings.add_fault(path, f"no row for '{utterance.id}'")
    if (np.abs(values) > np.finfo(np.float32).max).any():
        findings.add_fault(path, "a number is too large for single precision")
    return names, values


def _match_rows(
    sheet: Sheet, keys: list[str], utterances: Sequence[Utterance], findings: Findings
) -> dict[int, Row]:
    """Match the rows with the utterances, and return them by the utterance's index."""
    lookup, rows = UtteranceIndex(utterances), dict[int, Row]()

    def find_items(key: str, row: Row) -> list[int]:
        name = fill_cell(key, row.cells)
        return lookup(name) or lookup(name.strip("'"))  # openSMILE quotes its names

    key = max(keys, key=lambda key: sum(bool(find_items(key, row)) for row in sheet.rows))
    for row in sheet.rows:
        fitting = find_items(key, row)
        if len(fitting) > 1 and (start := _read_start(row)) is not None:
            fitting = [i for i in fitting if abs(utterances[i].clips[0].start - start) <= START_TOLERANCE]
        if len(fitting) > 1 or (fitting and rows.setdefault(fitting[0], row) is not row):
            findings.add_fault(
                row.origin,
                f"'{fill_cell(key, row.cells)}' fits several utterances, or has several rows",
            )
    return rows


def _read_start(row: Row) -> float | None:
    try:
        return parse_seconds(row.cells.get("start", ""), decimal_comma=row.decimal_comma)
    except ValueError:
        return None


def _is_text(name: str, rows: list[Row]) -> bool:
    """Tell whether most cells of a column are words.

    A stray word among numbers is a slip, and is reported.
    """
    cells = [cell for row in rows[:200] if (cell := row.cells[name]).lower() not in MISSING]
    return (
        sum(bool(cell.strip("0123456789.,+-eE'\N{MINUS SIGN} \xa0")) or cell.isalpha() for cell in cells)
        > len(cells) / 2
    )


def _is_row_counter(name: str, rows: list[Row]) -> bool:
    """Tell whether a column numbers the rows.

    For fractions the first rows settle it, as there may be thousands.
    """
    ignored = Findings()
    looked_at = rows if _read_number(rows[0], name, ignored).is_integer() else rows[:50]
    return is_counter(np.array([_read_number(row, name, ignored) for row in looked_at]))


def _read_number(row: Row, name: str, findings: Findings) -> float:
    try:
        return row.number(name)
    except ValueError as error:
        if row.cells[name].lower() not in MISSING:
            findings.add_fault(row.origin, f"{name}: {error}. Leave the cell empty if the value is missing.")
        return math.nan
