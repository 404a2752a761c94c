"""Reports truth against prediction: confusion matrices, scatter plots, and the worst errors to listen to."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from htkwrap.core.arrays import Floats, Ints
from htkwrap.evaluation.metrics import Classification, Regression, Sequences
from htkwrap.recipes.outcome import ResultKey
from htkwrap.report.blocks import Block, Plot, ReportContext, ReportSection, ReportTable, format_number
from htkwrap.report.canvas import LINE, PAD, Canvas
from htkwrap.report.palette import BLUE, GREY, INK

MOST_FIGURES = 24  # with more results than this, only those under the main protocol are drawn
MOST_WITH_ZEROS = 8  # classes; a larger matrix is easier to read without
MOST_POINTS = 3000

SHOWN = 10  # errors of each task
MOST_CLIPS, MOST_LABELS = 6, 6  # of one item


def report_confusions(context: ReportContext) -> ReportSection:
    """Make the section with each result's confusion matrix and its scores by class."""
    results = context.outcome.results
    plots: list[Block] = []
    tables: list[Block] = []
    for key in sorted(context.quotable, key=partial(_is_aside, context)):
        statistics, title = results[key].statistics, context.name_result(key)
        if isinstance(statistics, Classification):
            rows = columns = list(statistics.labels)
            tables += [
                _tabulate_classes(context, key, statistics),
                *_tabulate_emotions(context, key, statistics),
            ]
        elif isinstance(statistics, Sequences):
            rows, columns = [*statistics.labels, "(inserted)"], [*statistics.labels, "(deleted)"]
            tables.append(_tabulate_edits(context, key, statistics))
        else:
            continue
        if _is_drawn(context, key):
            draw = partial(_draw_confusions, statistics.confusions, rows, columns)
            plots.append(
                Plot("_".join(["confusions", *key]), f"Confusions of {title}.", draw, _is_aside(context, key))
            )
    words = (
        "A row is the truth and a column the prediction. The numbers are counts over all folds, "
        "and the shade is their share of the row."
    )
    return ReportSection("Confusions", [words, *plots, *tables] if tables else [])


def _is_drawn(context: ReportContext, key: ResultKey) -> bool:
    return not context.is_at_chance(key) and (
        len(context.scores) <= MOST_FIGURES or not _is_aside(context, key)
    )


def _is_aside(context: ReportContext, key: ResultKey) -> bool:
    return bool(key.protocol != context.plan.recipe.main_protocol)


def _tabulate_classes(context: ReportContext, key: ResultKey, statistics: Classification) -> ReportTable:
    scores = statistics.score_classes()
    rows = [
        [
            label,
            *map(str, counts),
            *(format_number(scores[name][index]) for name in ("recall", "precision", "f1")),
        ]
        for index, (label, counts) in enumerate(zip(statistics.labels, statistics.confusions, strict=True))
    ]
    header = ["truth", *statistics.labels, "recall", "precision", "F1"]
    caption = f"Counts, and recall, precision and F1 by class in percent: {context.name_result(key)}."
    return ReportTable("_".join(["classes", *key]), caption, header, rows, folded=key not in context.leading)


def _tabulate_emotions(context: ReportContext, key: ResultKey, statistics: Classification) -> list[Block]:
    """Make Table 2 of Busso et al., if a class holds several emotions or there are published figures."""
    spoken, published = context.outcome.results[key].column("emotion"), context.get_published(key)
    class_of = dict(
        sorted(set(zip(spoken, statistics.truth.tolist(), strict=True)), key=lambda pair: pair[::-1])
    )
    has_figures = bool(published.keys() & class_of.keys())
    if len(class_of) == len(set(class_of.values())) and not has_figures:
        return []
    width = len(statistics.labels)
    counts = np.column_stack(
        [np.bincount(statistics.predicted[spoken == emotion], minlength=width) for emotion in class_of]
    )
    shares = 100 * counts / counts.sum(axis=0)
    rows = [
        [f"called {label}", *map(format_number, row)]
        for label, row in zip(statistics.labels, shares, strict=True)
    ]
    if has_figures:
        rows.append(
            ["right, here", *map(format_number, shares[list(class_of.values()), range(len(class_of))])]
        )
        rows.append(["right, published", *(format_number(published.get(emotion)) for emotion in class_of)])
    caption = f"The percentage of each emotion that was given each class: {context.name_result(key)}."
    return [ReportTable("_".join(["emotions", *key]), caption, ["", *class_of], rows, folded=not has_figures)]


def _tabulate_edits(context: ReportContext, key: ResultKey, statistics: Sequences) -> ReportTable:
    """Make Tables 4 to 7 of Hübner et al., with the deletions and insertions that they leave out."""
    counts, published = statistics.confusions, context.get_published(key)
    paired = counts[:-1, :-1]
    table = pd.DataFrame(paired, columns=statistics.labels)
    right = 100 * paired.diagonal() / np.where(paired.any(axis=1), paired.sum(axis=1), np.nan)
    more = {
        "sum": paired.sum(axis=1),
        "right (%)": right,
        "deleted": counts[:-1, -1],
        "inserted": counts[-1, :-1],
    }
    if published:
        more["published (%)"] = [published.get(label, np.nan) for label in statistics.labels]
    whole = pd.concat([pd.DataFrame({"truth": statistics.labels}), table, pd.DataFrame(more)], axis=1)
    result = context.name_result(key)
    caption = f"Counts, and the diagonal's share of the sum, which leaves out deletions: {result}."
    folded = key not in context.leading and not published
    return ReportTable.from_frame("_".join(["classes", *key]), caption, whole, folded=folded)


def _draw_confusions(counts: Ints, rows: Sequence[str], columns: Sequence[str], canvas: Canvas) -> None:
    """Draw a confusion matrix without axes, whose ticks would take most of the time."""
    rows, columns = ([canvas.prepare_label(name) for name in names] for names in (rows, columns))
    side = max(canvas.measure_width([str(counts.max())]) + PAD, float(np.clip(2.2 / len(rows), 0.26, 0.7)))
    upright = canvas.measure_width(columns) > side - PAD / 2
    left = LINE + canvas.measure_width(rows) + 2 * PAD
    below = LINE + 2 * PAD + (canvas.measure_width(columns) if upright else LINE / 1.5)
    across = side * len(columns)
    foot = canvas.set_size(left + across + PAD, below + across + PAD)
    xs, ys = (
        left + side * (np.arange(len(columns)) + 0.5),
        foot + below + across - side * (np.arange(len(rows)) + 0.5),
    )

    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    centres = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 1, 2)
    squares = centres + side / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    shades = 0.97 + shares.reshape(-1, 1) * (np.array(to_rgb(BLUE)) - 0.97)
    inches = canvas.figure.dpi_scale_trans
    canvas.figure.add_artist(
        PolyCollection(list(squares), facecolors=shades, edgecolors="white", transform=inches)
    )
    for row, column in np.argwhere((counts > 0) | (len(counts) <= MOST_WITH_ZEROS)):
        colour = "white" if shares[row, column] > 0.6 else INK if counts[row, column] else GREY
        canvas.add_text(xs[column], ys[row], str(counts[row, column]), ha="center", color=colour)

    for x, y, truth, prediction in zip(xs, ys, rows, columns, strict=True):
        canvas.add_text(left - PAD, y, truth, ha="right")
        turn = (
            {"rotation": 90, "rotation_mode": "anchor", "ha": "right"}
            if upright
            else {"ha": "center", "va": "top"}
        )
        canvas.add_text(x, foot + below - PAD, prediction, **turn)
    canvas.add_text(LINE / 2, ys.mean(), "truth", ha="center", rotation=90, color=GREY)
    canvas.add_text(xs.mean(), foot + LINE / 2, "predicted", ha="center", color=GREY)


def report_targets(context: ReportContext) -> ReportSection:
    """Make the section that plots predicted against true values, for each numeric target."""
    plots: list[Block] = []
    for key, result in context.outcome.results.items():
        statistics = result.statistics
        if isinstance(statistics, Regression) and _is_drawn(context, key):
            count = len(statistics.truth)
            shown = np.random.default_rng(0).permutation(count)[:MOST_POINTS]
            result_name = context.name_result(key)
            caption = f"Predicted against true values of {result_name}. A perfect system lies on the line."
            caption += (
                f" {MOST_POINTS:,} of the {count:,} predictions, drawn at random."
                if count > MOST_POINTS
                else ""
            )
            draw = partial(_draw_scatter, statistics.truth[shown], statistics.predicted[shown], key.task)
            plots.append(Plot("_".join(["scatter", *key]), caption, draw, _is_aside(context, key)))
    return ReportSection("Numeric targets", plots)


def _draw_scatter(truth: Floats, predicted: Floats, target: str, canvas: Canvas) -> None:
    name = canvas.prepare_label(target)
    (axes,) = canvas.add_panels([""], f"true {name}", f"predicted {name}", height=2.35, width=3.2)
    ends = [min(truth.min(), predicted.min()), max(truth.max(), predicted.max())]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    opacity = float(np.clip(8 / np.sqrt(len(truth)), 0.15, 0.8))
    axes.plot(truth, predicted, "o", color=BLUE, alpha=opacity, markersize=3.5, markeredgewidth=0)


class Ranking(NamedTuple):
    """How badly each tested item was predicted, with the words for that measure."""

    title: str
    heading: str
    badness: Floats  # of each tested item; 0 where it is right


def report_errors(context: ReportContext) -> ReportSection:
    """Make the section with the worst errors, which the reader can play."""
    tables: list[Block] = [table for key in context.leading if (table := _tabulate_worst(context, key))]
    words = (
        "The buttons play the tested files from where they lay during the run. No audio is in this report, "
        "so it can be passed on; the buttons then show a cross."
    )
    return ReportSection("Errors to listen to", [words, *tables] if tables else [])


def _measure_errors(context: ReportContext, key: ResultKey) -> Ranking | None:
    result = context.outcome.results[key]
    if isinstance(statistics := result.statistics, Classification):
        confidence = result.predictions.filter(regex="^p_").max(axis=1).to_numpy()
        is_wrong = statistics.truth != statistics.predicted
        return Ranking("The most confident errors", "probability", confidence * is_wrong)
    if isinstance(statistics, Regression):
        return Ranking("The largest errors", "error", np.abs(statistics.truth - statistics.predicted))
    if isinstance(statistics, Sequences) and statistics.seconds is not None:
        right, labelled = statistics.seconds[:, :2].T
        return Ranking(
            "The recordings with the most time wrong", "seconds wrong", (labelled - right).round(2)
        )
    return None


def _tabulate_worst(context: ReportContext, key: ResultKey) -> ReportTable | None:
    if not (ranking := _measure_errors(context, key)) or not ranking.badness.any():
        return None
    tested = context.outcome.results[key]
    order = np.argsort(-ranking.badness, kind="stable")[: np.count_nonzero(ranking.badness)]
    firsts = np.unique(tested.items[order], return_index=True)[1]  # repeated splits test an item again
    worst = order[np.sort(firsts)[:SHOWN]]

    predictions = context.select_rows("predictions", **key._asdict()).iloc[worst]
    rows = [
        [
            _abridge_answer(row.truth),
            _abridge_answer(row.predicted),
            row.id,
            row.speaker,
            format_number(badness, 2),
        ]
        for row, badness in zip(predictions.itertuples(), ranking.badness[worst], strict=True)
    ]
    header = ["truth", "predicted", "item", "speaker", ranking.heading]  # a phone shows only the first few
    audio = [tested.data.utterances[item].clips[:MOST_CLIPS] for item in tested.items[worst]]
    return ReportTable(
        f"errors_{key.task}", f"{ranking.title}: {context.name_result(key)}.", header, rows, 4, audio=audio
    )


def _abridge_answer(value: str | float) -> str:
    if not isinstance(value, str):
        return format_number(value, 2)
    labels = value.split()
    return " ".join(labels[:MOST_LABELS]) + (" \N{HORIZONTAL ELLIPSIS}" if len(labels) > MOST_LABELS else "")
