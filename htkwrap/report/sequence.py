"""Reports the second paper's tables and figure, and one recording's way through the valence-arousal space."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from htkwrap.recipes.sequence.plan import SequenceRecipe
from htkwrap.report.blocks import Block, Plot, ReportContext, ReportSection, ReportTable
from htkwrap.report.canvas import PAGE, Canvas
from htkwrap.report.palette import GREY, INK, choose_looks

AROUSAL = {
    "speaking_rate": "Arousal here is only the speaking rate, as in the paper. It hardly tells an "
    "excited voice from a calm one. Valence averages the emotions' fixed points by how well each model fits.",
    "places": "Arousal and valence average the emotions' fixed places by how well each model fits. "
    "Neither is learned from ratings.",
}


def report_transitions(context: ReportContext) -> ReportSection:
    """Make the section that counts the corpus's changes of emotion."""
    items, pairs = context.select_rows("items"), context.select_rows("transitions")
    blocks: list[Block] = []
    if len(items):
        table = items.value_counts(["transitions", "gender"]).unstack(fill_value=0).sort_index()
        table = table.assign(all=table.sum(axis=1))
        table.loc["all"] = table.sum()
        blocks.append(
            ReportTable.from_frame(
                "items", "Items by their number of transitions and by gender.", table.reset_index()
            )
        )
    if len(pairs):
        labels = sorted({*pairs["from"], *pairs["to"]})
        matrix = (
            pairs.value_counts(["from", "to"])
            .unstack(fill_value=0)
            .reindex(labels, columns=labels, fill_value=0)
        )
        caption = "Transitions from the emotion of a row to that of a column."
        blocks.append(
            ReportTable.from_frame("transitions", caption, matrix.reset_index(allow_duplicates=True))
        )
    return ReportSection("Sequences in the corpus", blocks)


def report_space(context: ReportContext) -> ReportSection:
    """Make the section with the speaking rates, and one recording's valence and arousal over time."""
    recipe, (rates, example, path) = (
        context.plan.recipe,
        map(context.select_rows, ("rates", "example", "path")),
    )
    blocks: list[Block] = []
    if isinstance(recipe, SequenceRecipe) and (len(rates) or len(path)):
        blocks.append(AROUSAL[recipe.arousal])
    if len(rates) and isinstance(recipe, SequenceRecipe) and recipe.arousal == "speaking_rate":
        source = (
            "the transcripts" if rates["source"].iloc[0] == "transcripts" else "syllables found in the audio"
        )
        summary = rates.groupby("emotion")["rate"].agg(
            least="min", mean="mean", greatest="max", utterances="size"
        )
        caption = (
            f"The least, mean and greatest speaking rate of each emotion, from {source}, "
            "at its fixed valence. Arousal is words per second of speaking time, "
            f"divided by {recipe.full_arousal:g}."
        )
        blocks += [
            Plot("rates", caption, partial(_draw_rates, summary, recipe.valence, recipe.full_arousal)),
            ReportTable.from_frame(
                "rates", "Words per second.", summary.reset_index(), digits=2, folded=True
            ),
        ]
    if len(example) and len(path):
        caption = (
            f"The recording {example['id'].iloc[0]}, tested under "
            f"{context.name_protocol(recipe.main_protocol)}: its "
            "emotions, its valence from the models' likelihoods, its arousal, and its path through the space."
        )
        blocks.append(Plot("timeline", caption, partial(_draw_example, example, path)))
    return ReportSection("The valence-arousal space", blocks)


def _draw_rates(summary: pd.DataFrame, valence: Mapping[str, float], full: float, canvas: Canvas) -> None:
    placed = {
        name: look for name, look in choose_looks(summary.index, linestyle="").items() if name in valence
    }
    canvas.set_legend(placed)
    axes = canvas.add_axes(0.7, canvas.set_size(4.6, 2.8) + 0.5, 3.3, 2.2, "valence", "arousal")
    for emotion, look in placed.items():
        least, mean, greatest = summary.loc[emotion, ["least", "mean", "greatest"]] / full
        axes.errorbar(valence[emotion], mean, np.abs([[mean - least], [greatest - mean]]), capsize=4, **look)
    _set_up_emotion_axes(axes, max(1, summary["greatest"].max() / full))
    words = axes.secondary_yaxis(
        "right", functions=(lambda y: np.multiply(y, full), lambda y: np.divide(y, full))
    )
    words.set_ylabel("words per second")


def _draw_example(spans: pd.DataFrame, path: pd.DataFrame, canvas: Canvas) -> None:
    colours = {label: look["color"] for label, look in choose_looks(sorted(set(spans["label"]))).items()}
    curves: dict[str, dict[str, Any]] = {
        "valence": {"color": INK},
        "arousal": {"color": GREY, "linestyle": "--"},
    }
    canvas.set_legend(
        {label: {"color": colour, "linewidth": 7} for label, colour in colours.items()} | curves
    )
    foot, times = canvas.set_size(PAGE, 2.8), (spans["start"].min(), spans["end"].max())

    emotions = canvas.add_axes(0.9, foot + 2.1, 3.0, 0.6)
    for (row, label), of_label in spans.groupby(["row", "label"]):
        bars = list(zip(of_label["start"], of_label["end"] - of_label["start"], strict=True))
        emotions.broken_barh(
            bars, (0.6 if row == "labelled" else -0.4, 0.8), color=colours[label], linewidth=0
        )
    emotions.set_yticks([1, 0], ["labelled", "recognised"])
    emotions.set(xticks=[], xlim=times, ylim=(-0.5, 1.5), frame_on=False)
    emotions.tick_params(left=False)

    course, top = canvas.add_axes(0.9, foot + 0.5, 3.0, 1.5, "time (s)"), max(1, path["arousal"].max())
    for name, look in curves.items():
        course.plot(path["time"], path[name], **look)
    course.set(xlim=times, ylim=(-1.1, top + 0.1), yticks=[-1, 0, 1])
    course.grid(axis="y")

    space = canvas.add_axes(4.6, foot + 0.5, 1.9, 2.2, "valence", "arousal")
    space.plot(path["valence"], path["arousal"], color="#999999", linewidth=0.8, zorder=1)
    shades = np.full(len(path), GREY)  # where no emotion was recognised
    for span in spans[spans["row"] == "recognised"].itertuples():
        shades[path["time"].between(span.start, span.end)] = colours[span.label]
    space.scatter(path["valence"], path["arousal"], 14, shades.tolist(), zorder=2)
    points = path[["valence", "arousal"]].dropna().to_numpy()
    for word, point in zip(("start", "end"), [*points[:1], *points[-1:]], strict=False):
        space.annotate(word, point, (0, -13), textcoords="offset points", size=8, ha="center")
    _set_up_emotion_axes(space, top, -1.05 * bool(path["arousal"].min() < 0))


def _set_up_emotion_axes(axes: Axes, top: float, bottom: float = 0) -> None:
    axes.set(xlim=(-1.2, 1.2), ylim=(bottom, 1.05 * top), xticks=[-1, 0, 1])
    axes.grid()
