"""A table as a booktabs `tabular`. The file can be `\\input` into a paper, and also compiles by itself."""

import re
import unicodedata
from itertools import groupby

from htkwrap.formats.text import printable
from htkwrap.report.blocks import Table

ROWS_ON_A_PAGE = 40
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
    **{each: f"\\{each}" for each in "#$%&_{}"},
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


def latex(table: Table) -> str:
    """A table that is longer than a page is cut into several."""
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in [table.header, *table.rows])
    parts = [
        "\n".join(
            [
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                header,
                r"\midrule",
                *rows[first : first + ROWS_ON_A_PAGE],
                r"\bottomrule",
                r"\end{tabular}",
            ]
        )
        for first in range(0, max(len(rows), 1), ROWS_ON_A_PAGE)
    ]
    body = "\n\n".join(parts)
    scripts = [OTHER_SCRIPTS] if r"\otherscript" in body else []
    return "\n".join([f"% {_one_line(table.caption)}", OPENING, *scripts, body, CLOSING, ""])


def escaped(text: str) -> str:
    pieces: list[str] = []
    for is_known, run in groupby(
        unicodedata.normalize("NFC", _one_line(text)), lambda each: bool(_known(each))
    ):
        characters = "".join(run)
        if is_known:
            pieces += map(_known, characters)
        else:
            codes = " ".join(f"U+{ord(each):04X}" for each in characters)
            pieces.append(rf"\otherscript{{{characters}}}{{[{codes}]}}")
    # Hyphens would join into a dash, and a leading [ or * would belong to the line break before it.
    return re.sub(r"(?<=-)(?=-)|^(?=[\[*])", "{}", "".join(pieces))


def _known(character: str) -> str:
    """What any LaTeX prints it from, without a package; empty if there is nothing."""
    if character.isascii() or character in SYMBOLS:
        return SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in ACCENTS:
        return f"\\{ACCENTS[accent]}{{{letter}}}"
    return ""


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
