"""Writes the report's passages of text as Markdown and as LaTeX. Whatever is in them stays text."""

import re

from htkwrap.formats.files import escape_unprintable
from htkwrap.report.blocks import Listing, Passage, ReportSection
from htkwrap.report.latex import OTHER_SCRIPTS, escape_latex

# An underscore within a word, as in MFCC_0, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>#|&~$]|(?<![^\W_])_|_(?![^\W_])")
# Only after \begin{document} are these two commands the same, so the file also compiles by itself.
OPENING = (
    r"\ifx\documentclass\usepackage\else\documentclass{article}"
    r"\def\methodend{\end{document}}\begin{document}\fi"
)


def format_markdown(section: ReportSection) -> str:
    """Write a section of passages and listings as Markdown."""

    def escape(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(escape_unprintable(text).split()))

    parts = [f"# {section.title}"]
    for block in section.blocks:
        if isinstance(block, Passage):
            parts += [f"## {escape(block.heading)}", *map(escape, block.paragraphs)]
        elif isinstance(block, Listing):
            parts += [f"## {escape(block.heading)}", "\n".join(f"    {line}" for line in block.lines)]
    return "\n\n".join(parts) + "\n"


def format_latex_text(section: ReportSection) -> str:
    """Write a section of passages and listings as LaTeX, for \\input. It needs no package."""
    parts = [rf"\section{{{section.title}}}"]
    for block in section.blocks:
        if isinstance(block, Passage):
            parts += [
                rf"\subsection*{{{escape_latex(block.heading)}}}",
                *map(_allow_breaks, block.paragraphs),
            ]
        elif isinstance(block, Listing):
            lines = [rf"\noindent {escape_latex(line)}\par" for line in block.lines if line.strip()]
            parts += [rf"\subsection*{{{escape_latex(block.heading)}}}"]
            parts += ["\n".join([r"{\ttfamily\footnotesize\raggedright", *lines, "}"])]
    body = "\n\n".join(parts)
    scripts = [OTHER_SCRIPTS] if r"\otherscript" in body else []
    return "\n".join([OPENING, *scripts, r"{\sloppy", body, r"\par}", r"\csname methodend\endcsname", ""])


def _allow_breaks(text: str) -> str:
    """Escape a paragraph, and let a digest break, which is longer than a column is wide."""
    return re.sub(r"[0-9a-f]{16}(?=[0-9a-f])", r"\g<0>\\allowbreak{}", escape_latex(text))
