"""Writes a table as a booktabs `tabular`. The file can be put into a paper, and also compiles by itself."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

from htkwrap.formats.files import escape_unprintable
from htkwrap.report.blocks import Best, ReportTable

LINES_ON_A_PAGE = 36
WIDEST_CELL = 190  # points; a longer text is set in several lines
FLOATS_IN_WAITING = 10  # LaTeX has room for few
COLUMN, PAGE, GAP = 229, 469, 7  # points, in a two-column article; and between a table's columns
SIZES = {"small": 0.925, "footnotesize": 0.85}
WIDTHS = {
    "ijl.,:;'![]| ": 3.2,
    "frst()-I": 3.9,
    "0123456789acegoz": 5,
    "mwMW%&@": 9.2,
    "ABCDEFGHKLNOPQRSTUVXYZ<>+=\N{MINUS SIGN}": 7.8,
}
# Outside any float in two columns, a wide table makes its own.
IS_ASTRAY = r"""\def\tableastray{0}\ifdim\columnwidth<\textwidth
\ifcsname @captype\endcsname\else\def\tableastray{1}\fi\fi"""
WIDE = r"\if\tableastray1\{}{{table*}}\fi"
# A float cannot break, so the one that the user has put a long table in is closed, and opened again.
NEXT_FLOAT = (
    r"\def\tablefloat{{{0}}}\expandafter\ifx\csname @currenvir\endcsname\tablefloat"
    r"\end{{{0}}}{1}\begin{{{0}}}\centering\fi"
)
# Only after \begin{document} are these two commands the same, namely an error message.
ALONE = r"\ifx\documentclass\usepackage\else\documentclass{article}\usepackage{booktabs}"
OPENING = (
    ALONE + r"\usepackage[landscape,margin=1cm]{geometry}\def\tableend{\end{document}}\begin{document}\fi"
)
CLOSING = r"\csname tableend\endcsname"
OTHER_SCRIPTS = r"""% pdfLaTeX lacks some of these characters, so their code points are printed.
% To print the characters, use XeLaTeX or LuaLaTeX with a font that has them,
% and put \newcommand{\otherscript}[2]{#1} into your preamble.
\providecommand{\otherscript}[2]{#2}"""
SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
    "`": "{`}",  # it would join a ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{LEFT DOUBLE QUOTATION MARK}": r"\textquotedblleft{}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": r"\textquotedblright{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip("ßæÆœŒøØłŁ\u0131", ["ss", "ae", "AE", "oe", "OE", *"oOlLi"], strict=True)
    },
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


class TableFit(NamedTuple):
    """How a table fits onto a page."""

    size: str  # LaTeX's
    spans_both: bool  # columns of a page
    parts: list[list[int]]  # the table's columns, in as many tabulars as it takes


def fit_to_page(table: ReportTable) -> TableFit:
    """Find how a table fits a two-column page.

    It goes by the widths of Computer Modern, which is wider than Times.
    """
    widths = [min(width, WIDEST_CELL) + GAP for width in _measure_columns(table)]
    every = list(range(len(widths)))
    for room, size in product((COLUMN, PAGE), SIZES):
        if sum(widths) * SIZES[size] <= room:
            return TableFit(size, room > COLUMN, [every])
    parts = [every[: table.labels + 1]]
    for column in every[table.labels + 1 :]:
        if sum(widths[shown] for shown in [*parts[-1], column]) * SIZES[size] > room:
            parts.append(every[: table.labels])
        parts[-1].append(column)
    return TableFit(size, True, parts)


def _measure_columns(table: ReportTable) -> list[float]:
    return [max(map(_measure_points, column)) for column in zip(table.header, *table.rows, strict=True)]


def _measure_points(text: str) -> float:
    widths = (
        next(
            (width for known, width in WIDTHS.items() if character in known),
            5.6 if _spell_character(character) else 45,
        )
        for character in text
    )
    return sum(widths) * (1.15 if isinstance(text, Best) else 1)


def format_latex(table: ReportTable) -> str:
    """Write a table as LaTeX. One that is longer or wider than a page is cut into several."""
    size, spans_both, parts = fit_to_page(table)
    is_long = [width > WIDEST_CELL for width in _measure_columns(table)]
    pieces, lines_so_far, pages = [], 0, 0
    for columns, (rows, lines) in product(parts, _cut_into_pages(table)):
        if lines_so_far and lines_so_far + lines > LINES_ON_A_PAGE:
            lines_so_far, pages = 0, pages + 1
            flush = r"\clearpage" if pages % FLOATS_IN_WAITING == 0 else ""
            pieces.append("\n".join(NEXT_FLOAT.format(name, flush) for name in ("table", "table*")))
            pieces += [rf"\ifcsname @captype\endcsname\else{flush}\fi"] if flush else []
        pieces += [IS_ASTRAY] if spans_both else []  # the float that was closed took the answer with it
        lines_so_far += lines
        tabular = _format_tabular(table, rows, columns, size, is_long)
        pieces.append(
            "\n".join([WIDE.format("begin"), tabular, WIDE.format("end")]) if spans_both else tabular
        )
    body = "\n\n".join(pieces)
    advice = (
        ["% It spans both columns of a page: put it into table*.", IS_ASTRAY]
        if spans_both
        else ["% It fits one column."]
    )
    scripts = [OTHER_SCRIPTS] if r"\otherscript" in body else []
    return "\n".join(
        [f"% {_join_lines(table.caption)}", advice[0], OPENING, *advice[1:], *scripts, body, CLOSING, ""]
    )


def _cut_into_pages(table: ReportTable) -> list[tuple[list[Sequence[str]], int]]:
    """Cut the rows into runs that fit a page, each with its number of lines, the header's included."""
    pages: list[tuple[list[Sequence[str]], int]] = [([], 3)]
    for row in table.rows:
        # Lines that break at words are not full.
        height = 1 + int(1.2 * max(map(_measure_points, row)) // WIDEST_CELL)
        rows, lines = pages[-1]
        if rows and lines + height > LINES_ON_A_PAGE:
            pages.append(([row], 3 + height))
        else:
            pages[-1] = [*rows, row], lines + height
    return pages


def _format_tabular(
    table: ReportTable,
    rows: Sequence[Sequence[str]],
    columns: Sequence[int],
    size: str,
    is_long: Sequence[bool],
) -> str:
    """Write some of a table's rows and columns. In a column that `is_long`, the text breaks into lines."""

    def format_row(row: Sequence[str]) -> str:
        cells = (
            _format_long_cell(row[column]) if is_long[column] else _format_cell(row[column])
            for column in columns
        )
        return " & ".join(cells) + r" \\"

    sides = "".join("l" if column < table.labels else "r" for column in columns)
    opening = rf"\noindent{{\{size}\setlength{{\tabcolsep}}{{3pt}}\begin{{tabular}}{{@{{}}{sides}@{{}}}}"
    lines = [
        opening,
        r"\toprule",
        format_row(table.header),
        r"\midrule",
        *map(format_row, rows),
        r"\bottomrule",
    ]
    return "\n".join([*lines, r"\end{tabular}}"])


def _format_long_cell(text: str) -> str:
    """Set a text as a paragraph. A path or an id has no blanks, so it may break every few characters."""
    words = (re.findall(r".{1,12}", word) if len(word) > 24 else [word] for word in _join_lines(text).split())
    breakable = " ".join(r"\allowbreak{}".join(map(escape_latex, pieces)) for pieces in words)
    return rf"\parbox[t]{{{0.85 * WIDEST_CELL:.0f}pt}}{{\raggedright\strut {breakable}\strut}}"


def _format_cell(text: str) -> str:
    return rf"\textbf{{{escape_latex(text)}}}" if isinstance(text, Best) else escape_latex(text)


def escape_latex(text: str) -> str:
    """Escape a text so that any LaTeX prints it as it is."""
    pieces: list[str] = []
    for is_known, run in groupby(
        unicodedata.normalize("NFC", _join_lines(text)), lambda character: bool(_spell_character(character))
    ):
        characters = "".join(run)
        if is_known:
            pieces += map(_spell_character, characters)
        else:
            codes = " ".join(f"U+{ord(character):04X}" for character in characters)
            pieces.append(rf"\otherscript{{{characters}}}{{[{codes}]}}")
    # Hyphens would join into a dash, and a leading [ or * would belong to the line break before it.
    return re.sub(r"(?<=-)(?=-)|^(?=[\[*])", "{}", "".join(pieces))


def _spell_character(character: str) -> str:
    """Spell a character as any LaTeX prints it without a package, or return nothing if it cannot."""
    if character.isascii() or character in SYMBOLS:
        return SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in ACCENTS:
        return f"\\{ACCENTS[accent]}{{{letter}}}"
    return ""


def _join_lines(text: str) -> str:
    return " ".join(escape_unprintable(text).split())
