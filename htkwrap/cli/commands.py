"""Defines the commands. Each imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from htkwrap.cli.console import Console
from htkwrap.core.errors import Findings, HtkwrapError, InputError, group_reasons

if TYPE_CHECKING:
    from htkwrap.data.utterance import Utterance
    from htkwrap.recipes.guessing.corpus import Candidate
    from htkwrap.runtime.workers import Workers

MOST_SPEAKERS = 30  # with more, only the totals are shown

app = typer.Typer(
    help="HMM experiments on emotional speech, from a YAML recipe to a report. Try: htkwrap run demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def new(
    name: Annotated[str, Argument(help="The recipe is written to NAME.yaml.")],
    parent: Annotated[
        str | None,
        Option(
            "--from",
            metavar="RECIPE",
            help="The recipe to start from, or a model to adapt.  [default: best_emodb; "
            "for checked predictions, their model]",
        ),
    ] = None,
    corpus: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="Your table of labels or of checks, or your folder of audio or of timelines."
        ),
    ] = None,
) -> None:
    """Write a short recipe of your own, with a guess at how your corpus is laid out."""
    from htkwrap.recipes.starter import start_recipe

    console = Console(sys.stdout)
    starter = start_recipe(name, parent, corpus, partial(_ask_for_speaker, console))
    if starter.corpus:
        console.say(starter.corpus)
    if starter.utterances:
        _show_counts(console, starter.utterances)
    for reason, count in group_reasons(reason for _, reason in starter.excluded):
        console.say(f"Left out {count}: {reason}")
    for doubt in starter.doubts:
        console.say(f"To check: {doubt}")
    first = "keep one line under `pattern` in it, and then " if starter.is_undecided else ""
    console.say(f"Wrote {starter.path}. Next: {first}htkwrap check {shlex.quote(str(starter.path))}")


def _ask_for_speaker(console: Console, candidates: list["Candidate"]) -> "Candidate | None":
    if not (sys.stdin and sys.stdin.isatty() and console.stream.isatty()):
        return None
    from rich.prompt import IntPrompt

    console.say("Which part of the files' names is the speaker? A wrong one makes the score too high.")
    rows = [[number, candidate.pattern, candidate.summary] for number, candidate in enumerate(candidates, 1)]
    console.show_table([*rows, [0, "", "choose later, or write another pattern, in the recipe"]], 3)
    number = IntPrompt.ask("Number", choices=list(map(str, range(len(candidates) + 1))))
    return candidates[number - 1] if number else None


def _show_counts(console: Console, utterances: list["Utterance"]) -> None:
    counts = Counter(
        (utterance.speaker or "(unknown)", emotion)
        for utterance in utterances
        for emotion in utterance.emotions
    )
    speakers, totals = (
        sorted({speaker for speaker, _ in counts}),
        Counter(name for _, name in counts.elements()),
    )
    emotions = sorted(name for name, _ in totals.most_common(MOST_SPEAKERS))
    rows = [[speaker, *(counts[speaker, name] for name in emotions)] for speaker in speakers]
    whole = ["(all)", *(totals[name] for name in emotions)]
    console.show_table([["speaker", *emotions], *(rows if len(rows) <= MOST_SPEAKERS else []), whole], 1)
    known = len({utterance.speaker for utterance in utterances} - {""})
    console.say(f"{len(utterances)} items, {len(totals)} emotions, {known} speakers.")


class EngineName(StrEnum):
    auto = "auto"
    htk = "htk"
    builtin = "builtin"


class Format(StrEnum):
    csv = "csv"
    textgrid = "textgrid"
    elan = "elan"
    audacity = "audacity"
    html = "html"


RecipeName = Annotated[str, Argument(metavar="RECIPE", help="A shipped name, or a YAML file.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
ModelFolder = Annotated[
    Path, Argument(metavar="MODEL", help="A run folder, or a model's, such as models/general.")
]
Data = Annotated[
    Path | None, Option(metavar="DIR", help="Where the corpora are.  [default: HTKWRAP_DATA, else data]")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run folder.  [default: runs/RECIPE]")]
Engine = Annotated[EngineName, Option(case_sensitive=False, help="auto takes HTK where it is installed.")]
Jobs = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="Cores to use.  [default: all]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share our folders.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key, as model.mixtures=8.")
]


@app.command()
def run(
    recipe: RecipeName,
    data: Data = None,
    out: Out = None,
    engine: Engine = EngineName.auto,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
) -> None:
    """Check a recipe, run it and write its report."""
    from htkwrap.cli.summaries import show_exclusions, show_results
    from htkwrap.recipes.loading import load_recipe
    from htkwrap.runs import folder, study

    console = Console(sys.stdout)
    with _set_up_runtime(console, jobs, scheduler, engine):
        examined = study.examine_recipe(load_recipe(recipe, settings or []), data)
        show_exclusions(console, examined)
        show_results(console, folder.run_study(examined, out), examined)


@app.command()
def check(
    recipe: RecipeName,
    data: Data = None,
    out: Out = None,
    engine: Engine = EngineName.auto,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
) -> None:
    """Examine a recipe, its corpora and the engine; train nothing."""
    from htkwrap.cli.summaries import show_counts, show_exclusions
    from htkwrap.recipes.loading import load_recipe
    from htkwrap.runs import folder, study

    console, loaded = Console(sys.stdout), load_recipe(recipe, settings or [])
    with _set_up_runtime(console, jobs, scheduler, engine):
        examined = study.examine_recipe(loaded, data, lambda plan: show_counts(console, plan))
    show_exclusions(console, examined)
    folder.choose_folder(examined, out)
    console.say("No faults.")


@app.command()
def predict(
    run: ModelFolder,
    audio: Annotated[
        list[Path], Argument(metavar="AUDIO...", help="Files, folders to search, or a table with `path`.")
    ],
    system: Annotated[
        str | None, Option(metavar="NAME", help="One of the run's systems.  [default: its first]")
    ] = None,
    scan: Annotated[bool, Option("--scan", help="Classify each stretch of speech, not each file.")] = False,
    turns: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Who speaks when: RTTM, ELAN, TextGrid, WebVTT, SRT or WhisperX; or a folder.",
        ),
    ] = None,
    tier: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A person's tier, or their name in subtitles; may be repeated."),
    ] = None,
    speakers: Annotated[
        int | None, Option(metavar="N", help="Find the turns of so many people in each recording.")
    ] = None,
    checked: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A listener's labels, as the page saves them; repeat it for a second coder."
        ),
    ] = None,
    agreement: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write a CSV file of agreement, kappa and corrected shares."),
    ] = None,
    normalise: Annotated[
        bool, Option("--normalise", help="Standardise within each speaker, who needs varied emotions.")
    ] = False,
    one_speaker: Annotated[
        bool, Option("--one-speaker", help="All of it is one person, in varied emotions: normalise to them.")
    ] = False,
    enrol: Annotated[
        list[Path] | None,
        Option(
            metavar="AUDIO",
            help="Neutral speech of the speaker, or a table of path and speaker; may be repeated.",
        ),
    ] = None,
    format: Annotated[Format, Option(case_sensitive=False, help="Of the predictions.")] = Format.csv,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="The CSV file, or the folder for the other formats.")
    ] = None,
    summary: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write a CSV file with a row for each file and speaker."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Split the summary's rows by this column too; may be repeated."),
    ] = None,
    jobs: Jobs = None,
    device: Annotated[
        str,
        Option(metavar="NAME", help="For an encoder: cpu, cuda, cuda:1 or mps. auto takes a GPU that works."),
    ] = "auto",
) -> None:
    """Apply a model to new audio."""
    from htkwrap.features.encoders.process import start_early

    start_early(run)
    from htkwrap.formats.results import write_csv
    from htkwrap.model.model import Model
    from htkwrap.report import exporting
    from htkwrap.report.timeline_page import PageContext

    if out:
        exporting.check_target(format, out)
    elif format != Format.csv:
        raise InputError(f"--format {format} writes files: give their folder with --out.")
    exporting.check_tables({"--summary": summary, "--agreement": agreement}, out, checked or [])
    if by and not summary:
        raise InputError("--by splits the rows of a summary: name its file with --summary.")
    if agreement and not checked:
        raise InputError("--agreement compares the model with a listener: give their labels with --checked.")
    options: dict[str, Any] = {
        "system": system,
        "scan": scan,
        "turns": turns,
        "tiers": tier or (),
        "speakers": speakers,
        "checked": checked or (),
        "enrol": enrol or None,
        "device": device,
        "normalise": normalise,
        "one_speaker": one_speaker,
    }
    with _set_up_runtime(Console(sys.stderr), jobs):
        model = Model.load(run)
        if summary or agreement or format == Format.html:
            table, people, agreed = model.analyse(audio, by=by or (), **options)
        else:
            table, people, agreed = model.predict(audio, **options), None, None
    for content, file in ((people, summary), (agreed, agreement)):
        if file and content is not None:
            exporting.export(content, "csv", file)
    if not out:
        write_csv(sys.stdout, table)
    else:
        exporting.export(table, format, out, PageContext(people, agreed, run.resolve()))
    if agreement and agreed is None:
        raise InputError(f"{agreement} was not written, since the checks are no fair sample of this audio.")
    if "problem" in table:
        findings = Findings()
        for row in table[table["problem"].notna()].to_dict("records"):
            is_timed = row.get("end", 0) > 0
            findings.add_fault(
                row["file"] + (f"@{row['start']:g}-{row['end']:g}" if is_timed else ""), row["problem"]
            )
        findings.stop_on_faults()


@app.command()
def compare(first: RunFolder, second: RunFolder) -> None:
    """Test, speaker by speaker, whether two runs differ."""
    from htkwrap.cli.summaries import show_comparison
    from htkwrap.runs import comparing

    show_comparison(Console(sys.stdout), comparing.compare_runs(first, second))


@app.command()
def replay(
    run: ModelFolder,
    audio: Annotated[list[Path], Argument(metavar="AUDIO...", help="As for predict.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the files.")],
    jobs: Jobs = None,
) -> None:
    """Write the files and commands with which plain HTK gives a model's scores for new audio."""
    from htkwrap.model.model import Model
    from htkwrap.model.replaying import write_replays

    console = Console(sys.stdout)
    with _set_up_runtime(console, jobs):
        scripts = write_replays(Model.load(run), audio, out)
    for script in scripts:
        console.say(f"Next: sh {shlex.quote(str(script))}")


@app.command()
def doctor(jobs: Jobs = None) -> None:
    """Take a tiny case through every operation of each engine."""
    from htkwrap.runs.doctor import examine_engines

    examine_engines(_make_workers(jobs), Console(sys.stdout))


@app.command("list")
def list_recipes(data: Data = None) -> None:
    """Show the shipped recipes, and whether their data is there."""
    from htkwrap.cli.summaries import show_recipes
    from htkwrap.runs.study import choose_data_folder

    show_recipes(Console(sys.stdout), choose_data_folder(data))


app.command()(new)


@app.command()
def schema() -> None:
    """Print the JSON Schema of recipes, for editors."""
    from htkwrap.recipes.loading import make_json_schema

    print(make_json_schema())


@app.command(hidden=True, context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def extras(recipe: RecipeName, settings: Settings = None) -> None:
    """Print the extras that a recipe needs, for the Makefile."""
    from htkwrap.recipes.loading import load_recipe
    from htkwrap.runs import study

    print(*study.list_extras(load_recipe(recipe, settings or [])))


@app.command()
def cache(
    prune: Annotated[
        float | None, Option(min=0, metavar="DAYS", help="Remove what was not used for so long.")
    ] = None,
) -> None:
    """Show what the cache holds, or prune it."""
    from htkwrap.cli.summaries import show_cache
    from htkwrap.runtime.cache import Cache

    console, store = Console(sys.stdout), Cache.default()
    console.say(f"Cache: {store.folder}")
    if prune is not None:
        console.say(f"Removed {len(store.prune(prune))} entries.")
    show_cache(console, store.list_entries())


def _make_workers(jobs: int | None, scheduler: str | None = None) -> "Workers":
    from htkwrap.runtime.workers import Workers, count_cores

    return Workers(jobs or count_cores(), scheduler, may_fork=True)


@contextmanager
def _set_up_runtime(
    console: Console, jobs: int | None, scheduler: str | None = None, engine: str = "builtin"
) -> Iterator[None]:
    from htkwrap.runtime.context import using
    from htkwrap.runtime.workers import single_threaded

    with (
        using(workers=_make_workers(jobs, scheduler), progress=console, engine=str(engine)),
        single_threaded(),
    ):
        yield


def _never_lose_ctrl_c(lost: "sys.UnraisableHookArgs") -> None:
    """Exit on an interrupt that lands in a finaliser or a callback, which Python would ignore."""
    if lost.exc_type is KeyboardInterrupt:
        os._exit(130)
    sys.__unraisablehook__(lost)


def main() -> None:
    """Run the command line, and turn our errors into a message and an exit status."""
    sys.unraisablehook = _never_lose_ctrl_c
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Most objects here are imported modules and records that live to the end; looking them over is wasted.
    gc.set_threshold(200_000)
    try:
        app()
    except (HtkwrapError, OSError, MemoryError) as error:
        Console(sys.stderr).say(f"Error: {str(error) or 'out of memory'}")
        sys.exit(1)
    finally:
        gc.freeze()
