"""Reports what neutral models make of emotional speech, and which measures matter.

The figures are those of Busso et al.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from htkwrap.measures.settings import BUSSO_BROAD, Reference
from htkwrap.report.blocks import Block, Plot, ReportContext, ReportSection, ReportTable
from htkwrap.report.canvas import LINE, PAD, PAGE, Canvas
from htkwrap.report.palette import INK, choose_looks, choose_system_looks

REFERENCE = {True: "reference (held out)", False: "reference"}
FIGURE_3 = ("B", "F", "N", "T")
CLASS_NAMES = {
    "F": "front vowels",
    "B": "mid/back vowels",
    "D": "diphthongs",
    "L": "liquids, glides",
    "N": "nasals",
    "T": "stops",
    "C": "fricatives",
    "S": "silence",
}
SCORE = "log likelihood per frame"
Series = dict[str, tuple[dict[str, Any], pd.DataFrame]]  # for each emotion: its look, and its segments


def _get_reference(context: ReportContext) -> Reference | None:
    return getattr(context.plan.recipe, "reference", None)


def _select_above_chance(context: ReportContext, table: str) -> pd.DataFrame:
    """Select the rows of the systems that beat guessing in some task, under the main protocol."""
    useful = {
        key.system
        for key in context.scores
        if key.protocol == context.plan.recipe.main_protocol and not context.is_at_chance(key)
    }
    return rows[rows["system"].isin(useful)] if len(rows := context.select_rows(table)) else rows


def _name_classes(reference: Reference | None) -> dict[str, str]:
    """Give names to the paper's letters, where they stand for the paper's phones. A user's own names stay."""
    return {
        name: CLASS_NAMES[name] if set(phones) == set(BUSSO_BROAD.get(name, "?").split()) else name
        for name, phones in (reference.classes if reference else {}).items()
    }


def report_likelihoods(context: ReportContext) -> ReportSection:
    """Make the section with the neutral models' scores, by emotion and by broad phonetic class."""
    reference, segments = _get_reference(context), _select_above_chance(context, "segments")
    if not reference or "stream" not in segments or not len(segments):
        return ReportSection("", [])
    classes = {
        letter: name for letter, name in _name_classes(reference).items() if letter != reference.silence
    }
    shown = {
        letter: classes[letter]
        for letter in [drawn for drawn in FIGURE_3 if drawn in classes] or [*classes][:4]
    }
    blocks: list[Block] = [
        "HMMs of neutral speech cut each item into broad phonetic classes. "
        "A segment's score is its log likelihood per frame: the lower it is, "
        "the less the segment sounds like the neutral reference."
    ]
    for stream, rows in segments.groupby("stream", sort=False):
        first_system = rows[rows["system"] == rows["system"].iloc[0]]
        emotions = {name or "unlabelled": of_emotion for name, of_emotion in first_system.groupby("emotion")}
        series: Series = {name: (look, emotions[name]) for name, look in choose_looks(emotions).items()}
        caveat = ""
        if len(own := context.select_rows("reference_segments", stream=stream)):
            is_held_out = bool(own["held_out"].iloc[0])
            series = {REFERENCE[is_held_out]: ({"color": INK, "marker": "d"}, own)} | series
            caveat = (
                ""
                if is_held_out
                else " The reference has no test part, so its scores are of training speech."
            )
        blocks += [
            Plot(
                f"scores_{stream}",
                f"Features {stream}: mean and standard deviation of the segments' scores.{caveat}",
                partial(_draw_error_bars, series, classes),
            ),
            Plot(
                f"histograms_{stream}",
                f"Features {stream}: distribution of the scores in {len(shown)} of the classes.{caveat}",
                partial(_draw_histograms, series, shown),
            ),
        ]
    legend = [[name, letter, " ".join(reference.classes[letter])] for letter, name in classes.items()]
    blocks.append(
        ReportTable(
            "phone_classes", "The phones of each class.", ["class", "in CSV files", "phones"], legend, 3, True
        )
    )
    return ReportSection("Likelihood scores", blocks)


def _draw_error_bars(series: Series, classes: Mapping[str, str], canvas: Canvas) -> None:
    canvas.set_legend({name: look | {"linestyle": ""} for name, (look, _) in series.items()})
    axes = canvas.add_categories(list(classes.values()), "broad phonetic class", SCORE)
    for index, (look, rows) in enumerate(series.values()):
        mean, spread = rows.groupby("label")["score"].agg(["mean", "std"]).reindex(classes).to_numpy().T
        x = np.arange(len(classes)) + 0.7 * (index - (len(series) - 1) / 2) / len(series)
        axes.vlines(x, mean - spread, mean + spread, color=look["color"], linewidth=1)
        axes.plot(x, mean, linestyle="", **look)


def _draw_histograms(series: Series, classes: Mapping[str, str], canvas: Canvas) -> None:
    canvas.set_legend({name: look for name, (look, _) in series.items()})
    panels = canvas.add_panels(list(classes.values()), SCORE, "segments (%)", 1.2)
    by_class = [dict(iter(rows.groupby("label")["score"])) for _, rows in series.values()]
    for axes, letter in zip(panels, classes, strict=True):
        scores = [np.asarray(of_series.get(letter, []), float) for of_series in by_class]
        pooled = np.concatenate(scores)
        low, high = np.percentile(pooled, [1, 99.9]) if len(pooled) else (0, 0)
        edges = np.linspace(low, high + 1e-3, int(np.clip(np.sqrt(len(pooled) / len(series)), 8, 30)) + 1)
        for (look, _), of_series in zip(series.values(), scores, strict=True):
            share = 100 * np.histogram(of_series, edges)[0] / max(len(of_series), 1)
            axes.plot((edges[1:] + edges[:-1]) / 2, share, markersize=3, linewidth=1.1, **look)
        axes.set_ylim(0, None)


def report_importance(context: ReportContext) -> ReportSection:
    """Make the section that shows how much each measure and each phonetic class matters."""
    table = _select_above_chance(context, "importance")
    if not len(table):
        return ReportSection("", [])
    names = table["name"].mask(
        table["kind"] == "class", table["name"].replace(_name_classes(_get_reference(context)))
    )
    bars = table.assign(
        name=names,
        key=table["system"].map(context.display_name) + ", " + table["task"].map(context.name_task),
    )
    caption = (
        f"Points of UAR lost under {context.name_protocol(table['protocol'].iloc[0])} when the values of one "
        "measure, or of one phonetic class, are replaced by those of random training items. "
        "Measures that say the same can stand in for each other."
    )
    if bars["key"].nunique() == 1:
        caption = f"{bars['key'].iloc[0]}: p{caption[1:]}"
    return ReportSection(
        "What carries the decision", [Plot("importance", caption, partial(_draw_importance, bars))]
    )


def _draw_importance(table: pd.DataFrame, canvas: Canvas) -> None:
    colours = {key: look["color"] for key, look in choose_system_looks(table["key"].unique()).items()}
    if len(colours) > 1:
        canvas.set_legend({key: {"color": colour, "linewidth": 7} for key, colour in colours.items()})
    kinds = {
        kind: rows.pivot_table("drop", "name", "key", sort=False) for kind, rows in table.groupby("kind")
    }
    height = max(0.8, max(map(len, kinds.values())) * max(LINE, 0.06 * len(colours)))
    below, width = 2 * LINE + 1.5 * PAD, PAGE / len(kinds)
    foot = canvas.set_size(PAGE, below + height + LINE + PAD)
    for panel, (kind, drops) in enumerate(kinds.items()):
        wide = drops.loc[drops.mean(axis=1).sort_values().index]
        labels = [canvas.prepare_label(name) for name in wide.index]
        left = min(canvas.measure_width(labels) + 2 * PAD, width - 0.8)
        axes = canvas.add_axes(
            panel * width + left, foot + below, width - left - 2 * PAD, height, "UAR lost (points)"
        )
        count = len(wide.columns)
        for index, key in enumerate(wide.columns):
            y = np.arange(len(wide)) - 0.8 * (index - (count - 1) / 2) / count
            thickness = 0.8 / count * 72 * height / len(wide)
            axes.hlines(y, 0, wide[key].fillna(0), color=colours[key], linewidth=min(thickness, 12))
        axes.set_yticks(range(len(wide)), labels)
        axes.set(title=f"by {kind}", ylim=(-0.5, len(wide) - 0.5))
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.grid(axis="x")
