"""Reports how the systems came about: their data, a sweep, what folds chose, and the HMMs' training."""

from collections import Counter
from functools import partial
from itertools import groupby
from pathlib import Path

import pandas as pd

from htkwrap.data.catalogue import CATALOGUE
from htkwrap.data.dataset import count_emotions
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.evaluation.metrics import METRICS, choose_headline
from htkwrap.evaluation.results import UNKNOWN
from htkwrap.recipes.outcome import ResultKey
from htkwrap.report.blocks import (
    CELL,
    Block,
    Plot,
    ReportContext,
    ReportSection,
    ReportTable,
    format_count,
    format_score,
)
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import BLUE, GREY, choose_system_looks


def report_sweep(context: ReportContext) -> ReportSection:
    """Make the section with the score at each point of a sweep."""
    table, keys = context.select_rows("sweep"), list(context.plan.recipe.sweep)
    if not len(table):
        return ReportSection("", [])
    blocks: list[Block] = ["Every point is scored on the test data, so the best of them flatters."]
    headlines = table[
        table["metric"]
        == table.groupby(CELL)["metric"].transform(lambda metrics: choose_headline(set(metrics)))
    ]
    for name, rows in headlines.groupby("metric", sort=False):
        caption = f"{METRICS[name].axis} at each point of the sweep, with 95 % intervals."
        scores = [format_score(name, *score) for score in rows[["value", "low", "high"]].to_numpy()]
        shown = rows[[*keys, *CELL]].assign(**{METRICS[name].title: scores})
        blocks += [
            Plot("sweep", caption, partial(_draw_sweep, rows, keys, METRICS[name].axis)),
            ReportTable.from_frame("sweep", caption, shown, len(keys) + len(CELL)),
        ]
    return ReportSection("Sweep", blocks)


def _draw_sweep(table: pd.DataFrame, keys: list[str], axis: str, canvas: Canvas) -> None:
    points = table[keys].astype(str).agg(", ".join, axis=1)
    positions = {point: position for position, point in enumerate(points.unique())}
    lines = dict(iter(table.groupby(table[CELL].agg(", ".join, axis=1), sort=False)))
    canvas.set_legend(looks := choose_system_looks(lines))
    axes = canvas.add_categories(list(positions), ", ".join(map(canvas.prepare_label, keys)), axis, 2.4)
    for index, (name, rows) in enumerate(lines.items()):
        x = points[rows.index].map(positions) + 0.2 * (index - (len(lines) - 1) / 2) / len(lines)
        axes.plot(x, rows["value"], **looks[name])
        axes.vlines(x, rows["low"], rows["high"], color=looks[name]["color"], linewidth=0.7)


def report_tuning(context: ReportContext) -> ReportSection:
    """Make the section with what the folds chose."""
    table = context.select_rows("choices")
    if not len(table):
        return ReportSection("", [])
    keys = [key for key in ResultKey._fields if key in table]
    usual = table.drop(columns="fold").groupby(keys, sort=False).agg(_format_typical).reset_index()
    caption = (
        "What the recipe leaves open, each fold chooses without its test part. This is the median over folds."
    )
    return ReportSection("Tuning", [ReportTable.from_frame("choices", caption, usual, len(keys))])


def _format_typical(values: pd.Series) -> str:
    if not len(known := values.dropna()):
        return ""
    return (
        f"{known.median():.4g}" if pd.api.types.is_numeric_dtype(known) else str(known.astype(str).mode()[0])
    )


def report_curves(context: ReportContext) -> ReportSection:
    """Make the section with the HMMs' learning curves."""
    by_name = {name: setup.curve for name, setup in context.outcome.setups.items() if setup.curve}
    caption = (
        "The HMMs' fit to their training data at each Baum-Welch pass. On top: the Gaussians in each state."
    )
    return ReportSection(
        "Training", [Plot("training", caption, partial(_draw_curves, by_name))] if by_name else []
    )


def _draw_curves(curves: dict[str, list[tuple[int, float]]], canvas: Canvas) -> None:
    panels = canvas.add_panels(
        list(curves), "pass", "log likelihood per frame", 1.5, 2 + (len(curves) % 3 == 0)
    )
    for axes, curve in zip(panels, curves.values(), strict=True):
        for size, stage in groupby(enumerate(curve, 1), key=lambda step: step[1][0]):
            passes, scores = zip(*((number, score) for number, (_, score) in stage), strict=True)
            axes.plot(passes, scores, color=BLUE, marker="o", markersize=2.5)
            middle = (passes[0] + passes[-1]) / 2
            axes.text(
                middle, 1.02, str(size), transform=axes.get_xaxis_transform(), ha="center", size=8, color=GREY
            )
        axes.locator_params("x", integer=True)
        axes.grid(axis="y")


def report_data(context: ReportContext) -> ReportSection:
    """Make the section on the corpus, its sources, and what was left out."""
    corpus, findings, by_speaker = context.plan.corpus, context.findings, count_emotions(context.plan.corpus)
    totals = Counter(label for utterance in corpus.utterances for label in utterance.emotions if label)
    emotions, speakers = sorted(totals), corpus.column("speaker")
    people = format_count(len(set(speakers) - {""}), "known speaker" if "" in speakers else "speaker")
    sizes = ", ".join(f"{name} {totals[name]}" for name in emotions)
    blocks: list[Block] = [
        f"{format_count(len(corpus), 'item')} by {people}, "
        f"{corpus.samples.sum() / corpus.rate / 60:.1f} minutes, "
        f"analysed at {corpus.rate} Hz{': ' if sizes else ''}{sizes}."
    ]
    if emotions:
        rows = [
            [name or UNKNOWN, *(str(counts[label]) for label in emotions)]
            for name, counts in by_speaker.items()
        ]
        blocks.append(
            ReportTable("corpus", "Emotions by speaker.", ["speaker", *emotions], rows, folded=True)
        )
    for key, source in context.plan.recipe.sources.items():
        entry = CATALOGUE.get(Path(source.path).name) or CATALOGUE.get(source.format)
        if entry and source.path not in SYNTHETIC:
            role = key.partition(".")[0].replace("_", " ").capitalize()
            blocks.append(f"{role}: {entry.title} ({entry.licence}). {entry.citation}.")
    blocks += [f"Notice: {notice}" for notice in dict.fromkeys(findings.notices)]
    if findings.excluded:
        commonest = Counter(reason for _, reason in findings.excluded).most_common(12)
        blocks += [
            f"Left out: {'; '.join(f'{reason} ({count})' for reason, count in commonest)}.",
            ReportTable(
                "excluded", "Each item that was left out.", ["item", "reason"], findings.excluded, 2, True
            ),
        ]
    return ReportSection("Data", blocks)
