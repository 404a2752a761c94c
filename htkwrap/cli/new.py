"""The command `new`: a first recipe for the user's own corpus."""

import shlex
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from htkwrap.cli.console import Console

if TYPE_CHECKING:
    from htkwrap.corpora.utterance import Utterance
    from htkwrap.recipes.guessing.proposal import Candidate

MOST_SPEAKERS = 30  # with more, only the totals are shown


def new(
    name: Annotated[str, Argument(help="The recipe is written to NAME.yaml.")],
    parent: Annotated[
        str | None,
        Option(
            "--from",
            metavar="RECIPE",
            help="The recipe to start from, or a model to adapt.  [default: best_emodb; "
            "for corrected predictions, "
            "models/general]",
        ),
    ] = None,
    corpus: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="Your table of labels, or your folder of audio or of corrected timelines."
        ),
    ] = None,
) -> None:
    """Write a short recipe of your own, with a guess at how your corpus is laid out."""
    from htkwrap.recipes.starter import start_recipe

    console = Console(sys.stdout)
    starter = start_recipe(name, parent, corpus, partial(_ask, console))
    if starter.corpus:
        console.say(starter.corpus)
    if starter.utterances:
        _show_counts(console, starter.utterances)
    for reason, count in Counter(reason for _, reason in starter.excluded).most_common():
        console.say(f"Left out {count}: {reason}")
    for doubt in starter.doubts:
        console.say(f"To check: {doubt}")
    first = "keep one line under `pattern` in it, and then " * starter.is_undecided
    console.say(f"Wrote {starter.path}. Next: {first}htkwrap check {shlex.quote(str(starter.path))}")


def _ask(console: Console, candidates: list["Candidate"]) -> "Candidate | None":
    if not (sys.stdin and sys.stdin.isatty() and console.stream.isatty()):
        return None
    from rich.prompt import IntPrompt

    console.say("Which part of the files' names is the speaker? A wrong one makes the score too high.")
    rows = [[number, each.pattern, each.summary] for number, each in enumerate(candidates, 1)]
    console.table([*rows, [0, "", "choose later, or write another pattern, in the recipe"]], 3)
    number = IntPrompt.ask("Number", choices=list(map(str, range(len(candidates) + 1))))
    return candidates[number - 1] if number else None


def _show_counts(console: Console, utterances: list["Utterance"]) -> None:
    counts = Counter(
        (each.speaker or "(unknown)", emotion) for each in utterances for emotion in each.emotions
    )
    speakers, totals = (
        sorted({speaker for speaker, _ in counts}),
        Counter(name for _, name in counts.elements()),
    )
    emotions = sorted(name for name, _ in totals.most_common(MOST_SPEAKERS))
    rows = [[speaker, *(counts[speaker, name] for name in emotions)] for speaker in speakers]
    whole = ["(all)", *(totals[name] for name in emotions)]
    console.table([["speaker", *emotions], *(rows if len(rows) <= MOST_SPEAKERS else []), whole], 1)
    known = len({each.speaker for each in utterances} - {""})
    console.say(f"{len(utterances)} items, {len(totals)} emotions, {known} speakers.")
