"""The second paper's tables and figure, and one recording's way through the space."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from htkwrap.evaluation.sequences import Sequences
from htkwrap.experiments.outcome import Cell
from htkwrap.experiments.sequence.plan import SequencePlan
from htkwrap.experiments.sequence.settings import SequenceRecipe
from htkwrap.report.blocks import Block, Context, Grid, Plot, Section, grid_of, number
from htkwrap.report.style import legend, looks

SUM = "\N{GREEK CAPITAL LETTER SIGMA}"


def sections(context: Context, plan: SequencePlan) -> list[Section]:
    return [_confusions(context), _space(context, plan.recipe), _sequences(context)]


def _confusions(context: Context) -> Section:
    words = (
        "Accuracy counts insertions, deletions and substitutions; correct ignores insertions; "
        "time accuracy is the "
        "share of the labelled time, silence included, that has the right emotion. "
        "In these tables a row is the true "
        "emotion, and 'right' is the diagonal over the row's sum, as in the paper, "
        "which leaves out deletions too."
    )
    grids = [
        _confusion(cell, tally, context.published(cell)) for cell, tally in context.outcome.tallies.items()
    ]
    return Section("Confusions", [words, *grids])


def _confusion(cell: Cell, tally: Sequences, published: dict[str, float]) -> Grid:
    counts = tally.confusions.astype(int)
    sums = counts[:-1, :-1].sum(axis=1)
    shares = counts[:-1, :-1] / np.where(sums, sums, np.nan)[:, None]
    rows = [
        [
            label,
            *map(str, counts[n, :-1]),
            str(sums[n]),
            number(100 * shares[n, n]),
            str(counts[n, -1]),
            str(counts[-1, n]),
            number(published.get(label)),
        ]
        for n, label in enumerate(tally.labels)
    ]
    header = ["", *tally.labels, SUM, "right (%)", "deleted", "inserted", "published (%)"]
    width = None if published else -1
    return Grid(
        f"{cell.system}, {cell.protocol}",
        header[:width],
        [row[:width] for row in rows],
        shades=np.nan_to_num(shares).tolist(),
    )


def _sequences(context: Context) -> Section:
    items, pairs = context.outcome.table("items"), context.outcome.table("transitions")
    table = pd.crosstab(items["transitions"], items["gender"], margins=True, margins_name=SUM)
    blocks: list[Block] = [
        grid_of("Items by their number of transitions and by gender.", table.reset_index())
    ]
    if len(pairs):
        labels = sorted({*pairs["from"], *pairs["to"]})
        matrix = (
            pairs.groupby(["from", "to"])
            .size()
            .unstack(fill_value=0)
            .reindex(index=labels, columns=labels, fill_value=0)
        )
        blocks.append(
            grid_of(
                "Transitions from the emotion of a row to that of a column.",
                matrix.reset_index(names="", allow_duplicates=True),
            )
        )
    return Section("Sequences in the corpus", blocks)


def _space(context: Context, recipe: SequenceRecipe) -> Section:
    rates, example, path = map(context.outcome.table, ("rates", "example", "path"))
    source = "the transcripts" if rates["source"].iloc[0] == "transcripts" else "syllables found in the audio"
    summary = rates.groupby("emotion")["rate"].agg(
        least="min", mean="mean", greatest="max", utterances="size"
    )
    return Section(
        "The valence-arousal space",
        [
            Plot(
                "rates",
                f"The least, mean and greatest speaking rate of each emotion, from {source}, "
                "at its fixed valence. "
                f"Arousal is words per second of speaking time, over {recipe.full_arousal:g}.",
                partial(_draw_rates, summary, recipe),
                (4.6, 3.2),
            ),
            grid_of("Words per second.", summary.reset_index(), digits=2, folded=True),
            Plot(
                "timeline",
                f"The recording {example['id'].iloc[0]}, tested under {recipe.main_protocol}: its emotions, "
                "its valence "
                "from the models' likelihoods, its arousal, and its path through the space.",
                partial(_draw_example, example, path),
                (6.6, 3.1),
            ),
        ],
    )


def _draw_rates(summary: pd.DataFrame, recipe: SequenceRecipe, figure: Figure) -> None:
    axes, full, handles = figure.subplots(), recipe.full_arousal, {}
    for emotion, look in looks(summary.index).items():
        if emotion in recipe.valence:
            least, mean, greatest = summary.loc[emotion, ["least", "mean", "greatest"]] / full
            spread = np.abs([[mean - least], [greatest - mean]])
            handles[emotion] = axes.errorbar(
                recipe.valence[emotion], mean, spread, linestyle="", capsize=4, markersize=6, **look
            )[0]
    _as_space(axes, max(1, summary["greatest"].max() / full))
    axes.secondary_yaxis(
        "right", functions=(lambda y: np.multiply(y, full), lambda y: np.divide(y, full))
    ).set_ylabel("words per second")
    if handles:
        legend(figure, handles)


def _draw_example(spans: pd.DataFrame, path: pd.DataFrame, figure: Figure) -> None:
    panels = figure.subplot_mosaic("EP;CP", width_ratios=[3, 2], height_ratios=[1, 2.2])
    emotions, course, space, handles = panels["E"], panels["C"], panels["P"], {}
    colours = {label: look["color"] for label, look in looks(sorted(set(spans["label"]))).items()}
    for (row, label), own in spans.groupby(["row", "label"]):
        bars = list(zip(own["start"], own["end"] - own["start"], strict=True))
        handles[label] = emotions.broken_barh(
            bars, (0.6 if row == "labelled" else -0.4, 0.8), color=colours[label], linewidth=0
        )
    emotions.set_yticks([1, 0], ["labelled", "recognised"])
    emotions.sharex(course)
    emotions.tick_params(labelbottom=False, left=False)
    emotions.spines["left"].set_visible(False)

    top = max(1, path["arousal"].max())
    course.plot(path["time"], path["valence"], color="#222222", label="valence")
    course.plot(path["time"], path["arousal"], color="#888888", linestyle="--", label="arousal")
    course.set(
        xlabel="time (s)",
        ylim=(-1.1, top + 0.45),
        yticks=[-1, 0, 1],
        xlim=(spans["start"].min(), spans["end"].max()),
    )
    course.legend(loc="upper center", ncols=2, borderaxespad=0)
    course.grid(axis="y")

    found = spans[spans["row"] == "recognised"]
    labels = found["label"].to_numpy()[
        np.searchsorted(found["end"].to_numpy()[:-1], path["time"], side="right")
    ]
    space.plot(path["valence"], path["arousal"], color="#999999", linewidth=0.8, zorder=1)
    space.scatter(path["valence"], path["arousal"], 14, [colours[label] for label in labels], zorder=2)
    for word, (_, point) in zip(("start", "end"), path.iloc[[0, -1]].iterrows(), strict=True):
        space.annotate(
            word,
            (point["valence"], point["arousal"]),
            (5, -13),
            textcoords="offset points",
            size=8,
        )
    _as_space(space, top)
    legend(figure, handles)


def _as_space(axes: Axes, top: float) -> None:
    axes.set(
        xlabel="valence",
        ylabel="arousal",
        xlim=(-1.2, 1.2),
        ylim=(0, 1.05 * top),
        xticks=[-1, -0.5, 0, 0.5, 1],
    )
    axes.grid()
