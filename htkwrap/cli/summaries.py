"""Results, counts and lists as lines of text."""

import csv
from collections import Counter
from itertools import groupby
from pathlib import Path

from htkwrap.cli.console import Console
from htkwrap.data.catalogue import CATALOGUE, is_present
from htkwrap.data.checks import counts
from htkwrap.data.synthesis import SYNTHETIC
from htkwrap.recipe.loading import load_recipe, shipped_names
from htkwrap.runs.study import Plan, Study
from htkwrap.runtime.cache import Entry


def show_counts(console: Console, plan: Plan) -> None:
    table = counts(plan.corpus)
    totals = sum(table.values(), Counter[str]())
    emotions = sorted(totals)
    rows = [
        [name, *(row[emotion] for emotion in emotions), row.total()]
        for name, row in [*table.items(), ("(all)", totals)]
    ]
    console.table([["speaker", *emotions, "(all)"], *rows], 1)


def show_exclusions(console: Console, study: Study) -> None:
    for reason, count in Counter(reason for _, reason in study.findings.excluded).most_common():
        console.say(f"Left out {count}: {reason}")


def show_results(console: Console, folder: Path, study: Study) -> None:
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        _, *results = csv.reader(file)
    cells = [(cell, list(scores)) for cell, scores in groupby(results, key=lambda row: row[:3])]
    rows = [["system", "task", "protocol", *(score[3] for score in cells[0][1]), f"95 % of {results[0][3]}"]]
    for cell, scores in cells:
        low, high = scores[0][5:]
        interval = f"{float(low):.1f} to {float(high):.1f}" if low else "too few speakers"
        rows.append([*cell, *(f"{float(score[4]):.1f}" for score in scores), interval])
    spliced = ", on spliced sequences" if study.plan.recipe.corpus.sequences else ""
    console.say(f"\nScores in percent{', on synthetic speech' if study.synthetic else spliced}:")
    console.table(rows, 3)
    if study.variants:
        console.say(f"Sweep: {folder / 'sweep.csv'}")
    console.say(f"Report: {folder / 'report.html'}")


def show_recipes(console: Console, data: Path) -> None:
    def state(name: str) -> str:
        if name in SYNTHETIC:
            return "synthesised on the spot"
        absent = "will be downloaded" if CATALOGUE[name].download else "missing"
        return f"{name}: {'present' if is_present(data / name) else absent}"

    recipes = {name: load_recipe(name).recipe for name in shipped_names()}
    rows = [
        [
            name,
            recipe.experiment,
            "; ".join(dict.fromkeys(state(source.path) for source in recipe.sources.values())),
        ]
        for name, recipe in recipes.items()
    ]
    console.table([["recipe", "experiment", f"data in {data}"], *rows], 3)


def show_cache(console: Console, entries: list[Entry]) -> None:
    steps = {step: list(own) for step, own in groupby(entries, key=lambda entry: entry.step)} | {
        "(all)": entries
    }
    rows = [[step, len(own), f"{sum(entry.size for entry in own) / 1e6:.1f}"] for step, own in steps.items()]
    console.table([["step", "entries", "MB"], *rows], 1)
