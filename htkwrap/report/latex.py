"""Writes a table as a booktabs `tabular`. The file can be put into a paper, and also compiles by itself."""

import re
import unicodedata
from itertools import groupby, product
from typing import NamedTuple

from htkwrap.formats.files import escape_unprintable
from htkwrap.report.blocks import Best, ReportTable

ROWS_ON_A_PAGE = 40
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
    widths = [
        max(map(_measure_points, column)) + GAP for column in zip(table.header, *table.rows, strict=True)
    ]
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
    tabulars = []
    for columns, first in product(parts, range(0, max(len(table.rows), 1), ROWS_ON_A_PAGE)):
        header, *rows = (
            " & ".join(_format_cell(row[column]) for column in columns) + r" \\"
            for row in [table.header, *table.rows[first : first + ROWS_ON_A_PAGE]]
        )
        sides = "".join("l" if column < table.labels else "r" for column in columns)
        opening = rf"\noindent{{\{size}\setlength{{\tabcolsep}}{{3pt}}\begin{{tabular}}{{@{{}}{sides}@{{}}}}"
        lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}"]
        tabulars.append(
            "\n".join([WIDE.format("begin"), *lines, WIDE.format("end")] if spans_both else lines)
        )
    body = "\n\n".join(tabulars)
    advice = (
        ["% It spans both columns of a page: put it into table*.", IS_ASTRAY]
        if spans_both
        else ["% It fits one column."]
    )
    scripts = [OTHER_SCRIPTS] if r"\otherscript" in body else []
    return "\n".join(
        [f"% {_join_lines(table.caption)}", advice[0], OPENING, *advice[1:], *scripts, body, CLOSING, ""]
    )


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
