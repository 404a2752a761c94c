"""The sections that both experiments have."""

from collections import Counter
from functools import partial
from itertools import groupby
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from htkwrap.data.catalogue import CATALOGUE
from htkwrap.data.checks import counts
from htkwrap.data.synthesis import SYNTHETIC
from htkwrap.evaluation import metrics
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.statistics import LEAST_SPEAKERS, RESAMPLES
from htkwrap.experiments.outcome import Cell, Setup
from htkwrap.report.blocks import Block, Context, Grid, Plot, Section, grid_of, number
from htkwrap.report.style import COLOURS, looks, short

METRICS = {name: metric.title for name, metric in metrics.METRICS.items()}
CELL = list(Cell._fields)


def results(context: Context) -> Section:
    recipe, table = context.plan.recipe, context.outcome.table("results")
    rows = []
    for key, scores in table.groupby(CELL, sort=False):
        published = [
            f"{METRICS[name]} {value:g}"
            for name, value in context.published(Cell(*key)).items()
            if name in METRICS
        ]
        cells = [
            number(value) + (f" ({number(low)} to {number(high)})" if pd.notna(low) else "")
            for value, low, high in scores[["value", "low", "high"]].to_numpy()
        ]
        rows.append([*key, *cells, ", ".join(published)])
    header = [*CELL, *(METRICS[name] for name in table["metric"].unique()), "published"]
    width = len(header) if any(row[-1] for row in rows) else -1
    caption = "Scores in percent, pooled over folds" + (
        ", on synthetic speech." if context.synthetic else "."
    )
    blocks: list[Block] = [
        Grid(caption, header[:width], [row[:width] for row in sorted(rows, key=lambda row: row[1:3])], 3)
    ]
    if table["low"].notna().any():
        blocks.append(f"In brackets: 95 % intervals from {RESAMPLES:,} resamplings of the test speakers.")
    if table["low"].isna().any():
        blocks.append(
            f"Where no interval is given, there are too few speakers for one: fewer than {LEAST_SPEAKERS}."
        )
    blocks += [
        f"{name}: {_in_words(protocol, recipe.audio.level != 'none')}"
        for name, protocol in recipe.protocols.items()
    ]
    if recipe.published:
        blocks.append(f"Published figures: {recipe.published.source}.")
    return Section("Results", [*blocks, *dict.fromkeys(context.outcome.notes)])


def _in_words(protocol: Protocol, levelled: bool) -> str:
    words = {
        "random": f"{protocol.repeats} seeded splits, each testing {100 * protocol.test:g} % of the items. "
        "The same speakers are heard in training and test, so these scores do not hold for new speakers.",
        "speaker": f"the speakers are tested in {protocol.folds} groups, "
        "each by a system trained on the others."
        if protocol.folds
        else "each speaker in turn is tested by a system trained on the others.",
        "corpus": "trained on the corpus, and tested on the test corpus.",
    }[protocol.split]
    if protocol.normalise:
        words += " Measures are standardised over all of each speaker's utterances, without their labels."
    if levelled and protocol.level_from == "corpus":
        words += " The gain comes from all of the corpus's neutral speech, test files included."
    return words


def sweep(context: Context) -> list[Section]:
    table, keys = context.outcome.table("sweep"), list(context.plan.recipe.sweep)
    if not keys:
        return []
    headline = table[table["metric"] == table["metric"].iloc[0]]
    caption = f"{METRICS[headline['metric'].iloc[0]]} in percent, with 95 % intervals."
    warning = "Every point is scored on the test data, so the best of them flatters."
    plot = Plot("sweep", caption, partial(_draw_sweep, headline, keys), (6.6, 3.6))
    return [
        Section("Sweep", [plot, warning, grid_of(caption, headline.drop(columns="metric"), len(keys) + 3)])
    ]


def _draw_sweep(table: pd.DataFrame, keys: list[str], figure: Figure) -> None:
    axes, points = figure.subplots(), table[keys].agg(", ".join, axis=1)
    places = {point: place for place, point in enumerate(points.unique())}
    lines = dict(iter(table.groupby(table[CELL].agg(", ".join, axis=1), sort=False)))
    for index, (look, rows) in enumerate(zip(looks(lines).values(), lines.values(), strict=True)):
        x = points[rows.index].map(places) + 0.2 * (index - (len(lines) - 1) / 2) / len(lines)
        axes.plot(x, rows["value"], **look)
        axes.vlines(x, rows["low"], rows["high"], color=look["color"], linewidth=0.7)
    axes.set_xticks(
        list(places.values()), list(map(short, places)), rotation=90 * (sum(map(len, places)) > 60)
    )
    axes.set(xlabel=", ".join(keys), ylabel=f"{METRICS[table['metric'].iloc[0]]} (%)")
    axes.grid(axis="y")
    figure.legend(axes.lines, list(lines), loc="outside upper center", ncols=min(3, len(lines)))


def choices(context: Context) -> list[Section]:
    table = context.outcome.table("choices")
    if not len(table):
        return []
    keys = [key for key in CELL if key in table]
    usual = table.drop(columns="fold").groupby(keys, sort=False).agg(_usual).reset_index()
    caption = (
        "The median over folds. What the recipe leaves open, each fold chooses on its training speakers."
    )
    return [Section("Tuning", [grid_of(caption, usual, len(keys))])]


def _usual(values: pd.Series) -> str:
    if not pd.api.types.is_numeric_dtype(values):
        return str(values.astype(str).mode()[0])
    return f"{values.median():.4g}" if values.notna().any() else ""


def speakers(context: Context) -> Section:
    table = context.outcome.table("speakers")
    metric, grids = table.columns[4], []
    for protocol, rows in table.groupby("protocol", sort=False):
        wide = rows.assign(cell=rows["system"] + ", " + rows["task"]).pivot(
            index="speaker", columns="cell", values=metric
        )
        folded = protocol != context.plan.recipe.main_protocol or len(wide) > 12
        grids.append(
            grid_of(
                f"Each speaker's {METRICS[metric]} under {protocol}, in percent.",
                wide.reset_index(),
                folded=folded,
            )
        )
    return Section("Speakers", grids)


def training(context: Context) -> Section:
    caption = "The fit to the training data at each Baum-Welch pass. On top: the Gaussians in each state."
    return Section(
        "Training", [Plot("training", caption, partial(_draw_curves, context.outcome.setups), (6.6, 2.5))]
    )


def _draw_curves(setups: dict[str, Setup], figure: Figure) -> None:
    for axes, (name, setup) in zip(
        figure.subplots(1, len(setups), squeeze=False)[0], setups.items(), strict=True
    ):
        for size, stage in groupby(enumerate(setup.curve, 1), key=lambda step: step[1][0]):
            passes, scores = zip(*((number, score) for number, (_, score) in stage), strict=True)
            axes.plot(passes, scores, color=COLOURS[2], marker="o", markersize=2.5)
            middle = (passes[0] + passes[-1]) / 2
            axes.text(
                middle,
                1,
                str(size),
                transform=axes.get_xaxis_transform(),
                ha="center",
                size=8,
                color="#555555",
            )
        axes.set_title(name, pad=14)
        axes.set_xlabel("pass")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(axis="y")
    figure.axes[0].set_ylabel("log likelihood per frame")


def data(context: Context) -> Section:
    corpus, findings = context.plan.corpus, context.findings
    table = pd.DataFrame(counts(corpus)).T.fillna(0).astype(int).sort_index(axis=1)
    totals = ", ".join(f"{name} {count}" for name, count in table.sum().items())
    minutes = corpus.samples.sum() / corpus.rate / 60
    blocks: list[Block] = [
        f"{len(corpus)} items by {len(table)} speakers, {minutes:.1f} minutes, analysed at {corpus.rate} Hz: "
        f"{totals}.",
        grid_of(
            "Emotions by speaker.", table.reset_index(names="speaker", allow_duplicates=True), folded=True
        ),
    ]
    for key, source in context.plan.recipe.sources.items():
        entry = CATALOGUE.get(Path(source.path).name) or CATALOGUE.get(source.format)
        if entry and source.path not in SYNTHETIC:
            blocks.append(f"The {key.replace('_', ' ')}: {entry.title} ({entry.licence}). {entry.citation}.")
    blocks += [f"Notice: {notice}" for notice in dict.fromkeys(findings.notices)]
    if findings.excluded:
        reasons = "; ".join(
            f"{reason} ({count})"
            for reason, count in Counter(reason for _, reason in findings.excluded).most_common(12)
        )
        blocks += [
            f"{len(findings.excluded)} items were left out: {reasons}.",
            Grid("Each item that was left out.", ["id", "reason"], findings.excluded, 2, folded=True),
        ]
    return Section("Data", blocks)
