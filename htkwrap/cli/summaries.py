"""Prints results, counts and lists as lines of text."""

import csv
from collections import Counter
from itertools import groupby
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING

from htkwrap.cli.console import Console
from htkwrap.core.errors import group_reasons
from htkwrap.data.catalogue import CATALOGUE, is_present
from htkwrap.data.dataset import count_emotions
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.evaluation.metrics import METRICS, choose_headline, format_p
from htkwrap.recipes.loading import Plan, list_shipped_recipes, load_recipe
from htkwrap.report.naming import label_protocol
from htkwrap.runs.study import Study
from htkwrap.runtime.cache import Entry

if TYPE_CHECKING:
    import pandas as pd


def show_counts(console: Console, plan: Plan) -> None:
    """Print the number of items for each speaker and emotion."""
    table = count_emotions(plan.corpus)
    totals = sum(table.values(), Counter[str]())
    emotions = sorted(filter(None, totals))
    rows = [
        [name or "(unknown)", *(row[emotion] for emotion in emotions), row.total()]
        for name, row in [*table.items(), ("(all)", totals)]
    ]
    console.show_table([["speaker", *emotions, "(all)"], *rows], 1)


def show_exclusions(console: Console, study: Study) -> None:
    """Print how many items were left out for each reason."""
    for reason, count in group_reasons(reason for _, reason in study.findings.excluded):
        console.say(f"Left out {count}: {reason}")


def show_results(console: Console, folder: Path, study: Study) -> None:
    """Print a table for each kind of result: classes, numbers and sequences."""
    recipe, cells = study.plan.recipe, dict[tuple[str, str, str], dict[str, dict[str, str]]]()
    for row in _read_rows(folder / "results.csv"):
        if recipe.protocols[row["protocol"]].split != "matrix":
            protocol = label_protocol(row["protocol"], recipe.protocols[row["protocol"]])
            cells.setdefault((row["system"], row["task"], protocol), {})[row["metric"]] = row
    if any(protocol.split == "matrix" for protocol in recipe.protocols.values()):
        for row in _read_rows(folder / "matrix.csv"):
            protocol = label_protocol(row["protocol"], recipe.protocols[row["protocol"]])
            test = f"{protocol}: {row['train']} to {row['test']}"
            cells.setdefault((row["system"], row["task"], test), {})[row["metric"]] = row
    spliced = ", on spliced sequences" if any(corpus.sequences for corpus in recipe.corpora) else ""
    speech = ", on synthetic speech" if study.synthetic else spliced
    for main in dict.fromkeys(map(choose_headline, cells.values())):
        of_kind = {cell: scores for cell, scores in cells.items() if choose_headline(scores) == main}
        metrics = list(dict.fromkeys(name for scores in of_kind.values() for name in scores))
        rows = [["system", "task", "protocol", *metrics, f"95 % of {main}"]]
        for (system, task, protocol), scores in of_kind.items():
            values = [
                _format_score(name, scores[name]["value"] if name in scores else "") for name in metrics
            ]
            low, high = (scores[main][bound] for bound in ("low", "high"))
            interval = (
                f"{_format_score(main, low)} to {_format_score(main, high)}" if low else "too few speakers"
            )
            rows.append([system, task, protocol, *values, interval])
        console.say(
            f"\nScores {'in percent' if METRICS[main].percent else 'of the numeric targets'}{speech}:"
        )
        console.show_table(rows, 3)
    if study.variants:
        _show_variants(console, _read_rows(folder / "variants.csv"))
    console.say(f"Report: {folder / 'report.html'}")


def _show_variants(console: Console, variants: list[dict[str, str]]) -> None:
    rows = [["variant", "system", "task", "protocol", "score", "minus the recipe's", "p (Holm)"]]
    for row in variants:
        protocol = " ".join(filter(None, [row["protocol"], row.get("corpora")]))
        scores = [_format_score(row["metric"], row[column]) for column in ("value", "difference")]
        p = format_p(float(row["p"])) if row["p"] else "-"
        rows.append([row["variant"], row["system"], row["task"], protocol, *scores, p])
    console.say("\nVariants:")
    console.show_table(rows, 4)


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def show_comparison(console: Console, table: "pd.DataFrame") -> None:
    """Print the paired tests between two runs."""
    console.say(f"First: {table['first_run'].iloc[0]}\nSecond: {table['second_run'].iloc[0]}")
    shown = table.drop(columns=["first_run", "second_run"])
    for name in ("first", "second", "difference", "low", "high"):
        shown[name] = list(map(_format_score, table["metric"], table[name]))
    shown["p"] = table["p"].map(format_p)
    console.show_table([shown.columns, *shown.to_numpy()], 5)
    units = (
        ["UAR and accuracy are in percent."] if any(METRICS[name].percent for name in table["metric"]) else []
    )
    synthetic = ["The scores are on synthetic speech."] if table.attrs["synthetic"] else []
    words = (
        "The difference is the second minus the first; low and high bound its 95 % interval, "
        "unless there are too few speakers; p is from a two-sided paired permutation test by speaker."
    )
    console.say(" ".join([*units, *synthetic, words]))


def _format_score(metric: str, score: str | float) -> str:
    return "-" if score == "" or isnan(float(score)) else f"{float(score):z.{METRICS[metric].digits}f}"


def show_recipes(console: Console, data: Path) -> None:
    """Print the shipped recipes, and whether their corpora are there."""

    def describe_corpus(name: str) -> str:
        if name in SYNTHETIC:
            return "synthesised on the spot"
        absent = "will be downloaded" if CATALOGUE[name].download else "missing"
        return f"{name}: {'present' if is_present(data / name) else absent}"

    recipes = {name: load_recipe(name).recipe for name in list_shipped_recipes()}
    rows = [
        [
            name,
            recipe.experiment or "utterances",
            "; ".join(dict.fromkeys(describe_corpus(source.path) for source in recipe.sources.values())),
        ]
        for name, recipe in recipes.items()
    ]
    console.show_table([["recipe", "experiment", f"data in {data}"], *rows], 3)


def show_cache(console: Console, entries: list[Entry]) -> None:
    """Print how many entries the cache holds for each step, and their size."""
    steps = {step: list(of_step) for step, of_step in groupby(entries, key=lambda entry: entry.step)} | {
        "(all)": entries
    }
    rows = [
        [step, len(of_step), f"{sum(entry.size for entry in of_step) / 1e6:.1f}"]
        for step, of_step in steps.items()
    ]
    console.show_table([["step", "entries", "MB"], *rows], 1)
