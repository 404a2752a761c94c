"""The scores: how they were tested, whether systems differ, and for whom a system works."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.evaluation.metrics import LEAST_SPEAKERS, METRICS, RESAMPLES, p_text
from htkwrap.recipes.outcome import Cell
from htkwrap.report.blocks import (
    CELL,
    Best,
    Block,
    Context,
    Plot,
    ReportSection,
    ReportTable,
    format_count,
    listed,
    score_text,
)
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import GREY, system_looks

MOST_TESTS = 24  # in the figure
BOUNDS = ["value", "low", "high"]

WORTH = {
    False: "No tested speaker is heard in training, so the score holds for new speakers in such recordings.",
    True: "The same speakers are heard in training and test, so the score does not hold for new speakers.",
    None: "Some speakers are unknown, or cannot be told apart across recordings. They may be on both sides, "
    "so the score may not hold for new ones.",
}
BEFORE_SAVING = {
    False: "",
    True: " It was trained on some of the tested speakers, so its score does not hold for new ones.",
    None: " It may have been trained on some of the tested speakers, so its score may not hold for new ones.",
}

RATERS = (
    "Each rater is scored against the mean of the others. A system is scored against the mean of all, which "
    "is steadier, and so a little easier to match."
)

MOST_NAMED = 40  # speakers along a figure's axis
MOST_DRAWN = 500  # of more speakers, evenly spaced ones are drawn
MOST_COLUMNS = 4  # with more groups than this, each is a row


def figures(context: Context) -> list[Block]:
    """One for each metric on which systems meet."""
    rows = []
    is_named = len({cell.task for cell in context.scores}) > 1
    for cell in context.scores:
        task, metric = f"{context.task(cell.task)}, " * is_named, context.metric(cell)
        about = metric, context.shown(cell.system), context.chance(cell)
        if not context.is_matrix(cell):
            rows.append((*about, task + context.protocol(cell.protocol), *context.headline(cell)))
        for each in _cells(context, cell).itertuples() if context.is_matrix(cell) else ():
            rows.append((*about, f"{task}{each.train} to {each.test}", each.value, each.low, each.high))
    table = pd.DataFrame(rows, columns=["metric", "system", "chance", "test", *BOUNDS])
    caption = "The systems' {}, with 95 % intervals. Dashes mark the score of guessing."
    return [
        Plot(
            f"systems_{metric}",
            caption.format(METRICS[metric].title),
            partial(_draw, own, METRICS[metric].axis),
        )
        for metric, own in table.groupby("metric", sort=False)
        if own["system"].nunique() > 1 and own["test"].nunique() <= MOST_TESTS
    ]


def _draw(table: pd.DataFrame, axis: str, canvas: Canvas) -> None:
    looks, (places, tests) = system_looks(table["system"].unique(), linestyle=""), pd.factorize(table["test"])
    canvas.legend(looks)
    axes = canvas.categories(list(tests), "", axis)
    for number, (system, look) in enumerate(looks.items()):
        own = (table["system"] == system).to_numpy()
        x = places[own] + 0.6 * (number - (len(looks) - 1) / 2) / len(looks)
        axes.vlines(x, table["low"][own], table["high"][own], color=look["color"])
        axes.plot(x, table["value"][own], **look)
    chance, x = table.groupby(places)["chance"].mean(), np.arange(len(tests))
    axes.hlines(chance, x - 0.4, x + 0.4, color=GREY, linestyle="--", linewidth=0.8)


def across_corpora(context: Context) -> ReportSection:
    blocks: list[Block] = []
    cells = list(filter(context.is_matrix, context.scores))
    for task, protocol in dict.fromkeys(cell[1:] for cell in cells):
        rivals = [cell for cell in cells if cell[1:] == (task, protocol)]
        metric, rows = context.metric(rivals[0]), []
        scores = pd.concat([_cells(context, cell).assign(system=cell.system) for cell in rivals])
        for corpora, own in scores.groupby(["train", "test"]):
            is_best = (own["value"] == own["value"].max()) & (len(own) > 1)
            texts = {
                name: Best(text) if best else text
                for name, text, best in zip(own["system"], own["text"], is_best, strict=True)
            }
            rows.append([*corpora, *(texts.get(cell.system, "") for cell in rivals)])
        caption = f"{METRICS[metric].axis} within and across corpora (task: {context.task(task)})."
        header = ["trained on", "tested on", *(context.shown(cell.system) for cell in rivals)]
        blocks.append(ReportTable(f"corpora_{task}_{protocol}", caption, header, rows, 2).without_constant())
    for cell in cells:
        caption = (
            f"{METRICS[context.metric(cell)].title} of {context.title(cell)}. A row is the training corpus, "
            "and a column the test corpus."
        )
        matrix = _cells(context, cell).pivot(index="train", columns="test", values="text")
        table = matrix.reset_index(names="trained on", allow_duplicates=True)
        blocks.append(ReportTable.of("_".join(["matrix", *cell]), caption, table, folded=True))
    return ReportSection("Across corpora", blocks)


def _cells(context: Context, cell: Cell) -> pd.DataFrame:
    rows = context.rows("matrix", **cell._asdict(), metric=(metric := context.metric(cell)))
    texts = [score_text(metric, *score) for score in rows[BOUNDS].to_numpy()]
    return rows.assign(
        text=texts, train=rows["train"].map(context.shown), test=rows["test"].map(context.shown)
    )


def protocols_in_words(context: Context) -> list[str]:
    """A paragraph for each, and one on augmentation."""
    paragraphs = [
        f"Protocol {context.protocol(name)}: "
        + " ".join([_split(context, name), _worth(context, name), *_help_given(context, name)])
        for name in context.shared_speakers
    ]
    for name, keys in getattr(context.plan.recipe, "full_systems", {}).items():
        if keys.saved:
            use = (
                "adapted to each fold's training part"
                if keys.adapt
                else "scored as it is, among the task's classes"
            )
            caveat = BEFORE_SAVING[getattr(context.plan, "saved", {})[name].shares_speakers]
            paragraphs.append(
                f"{context.quoted(name)} is the saved model {Path(keys.saved).name}, {use}.{caveat}"
            )
    if any(corpus.format == "timelines" for corpus in context.plan.recipe.corpora) and getattr(
        context.plan, "saved", None
    ):
        paragraphs.append(
            "Where labels are corrected predictions, those that were left as they stood agree with the model "
            "that made them. That favours it, most of all if some were never checked."
        )
    if augment := context.plan.recipe.augment:
        kinds = listed([name for name, value in augment if value and name != "copies"])
        copies = format_count(augment.copies, "altered copy", "altered copies")
        paragraphs.append(f"Training was augmented with {copies} of each item ({kinds}). No copy is tested.")
    return paragraphs


def _worth(context: Context, protocol: str) -> str:
    shared = context.shared_speakers[protocol]
    if shared is False and any(
        context.has_heard_speakers(cell) is not False for cell in context.scores if cell.protocol == protocol
    ):
        return "No fold trains on a speaker whom it tests, but see below for the saved model."
    return WORTH[shared]


def _split(context: Context, name: str) -> str:
    protocol = context.plan.recipe.protocols[name]
    match protocol.split:
        case "random":
            splits = format_count(protocol.repeats, "seeded split")
            return f"{splits}, each testing {100 * protocol.test:g} % of the items."
        case "fixed":
            dev = ", with its dev part for tuning" * any(len(fold.dev) for fold in context.plan.folds[name])
            return f"the training and test parts that the column {protocol.column} names{dev}."
        case "corpus":
            return "trained on the corpus, and tested on the test corpus."
        case "matrix":
            return "trained on one corpus at a time. Its scores are in the section Across corpora."
    if protocol.folds:
        return f"the items are tested in folds by {protocol.column}, each by a system trained on the others."
    return f"each {protocol.column} in turn is tested by a system trained on the others."


def _help_given(context: Context, name: str) -> list[str]:
    """What a system knows of the tested speech, beyond the item itself."""
    protocol, sentences = context.plan.recipe.protocols[name], []
    if protocol.normalise:
        sentences.append(
            "Measures are standardised over all of each speaker's items, without their labels, "
            "so it takes many varied recordings of a new speaker to reach this score."
        )
    if protocol.enrol:
        sentences.append(
            f"Each speaker is enrolled with {format_count(protocol.enrol, 'neutral item')} of their own, "
            "which are not tested; a new speaker needs the same."
        )
    if context.plan.recipe.audio.level != "none" and protocol.level_from == "corpus":
        sentences.append("The gain comes from all of the corpus's neutral speech, test files included.")
    return sentences


class Layout(NamedTuple):
    """A table of the results that have all of its metrics."""

    name: str
    caption: str
    with_intervals: tuple[str, ...]
    others: tuple[str, ...]
    words: str

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.with_intervals + self.others


CORPORA = {"": "", "within": "within corpora", "across": "across corpora"}
SPEAKERS = {False: "new", True: "shared", None: "unknown"}
LAYOUTS = (
    Layout(
        "results",
        "Scores in percent",
        ("uar",),
        ("accuracy", "f1", "chance"),
        "Accuracy is the share of all items that got the right class. Macro F1 is the harmonic mean of "
        "precision and recall, averaged over the classes. Chance is the UAR of guessing.",
    ),
    Layout(
        "results_targets",
        "Scores of the numeric targets",
        ("ccc", "pearson", "mae"),
        (),
        "Unlike CCC, Pearson's r forgives a wrong offset and scale. "
        "MAE is the mean absolute error, in the target's own unit.",
    ),
    Layout(
        "results_sequences",
        "Scores in percent",
        ("accuracy", "time_accuracy"),
        ("correct",),
        "Correct is the share of the true emotions that were found; accuracy also takes off those that were "
        "inserted. Time accuracy is the share of the labelled time that got the right emotion. "
        "Guessing is the accuracy of giving every recording the commonest emotion.",
    ),
    Layout(
        "results_diarisation",
        "Errors in percent",
        ("eder",),
        ("missed", "invented", "confusion", "pause_error"),
        "EDER, the emotion diarisation error rate, is the sum of speech that got no emotion (missed), pause "
        "that got one (invented) and speech that got a wrong one (confusion), over the speech time. Pause "
        "error is the invented time over the pauses. All leave out a collar around each true edge.",
    ),
)


def results(context: Context) -> ReportSection:
    blocks: list[Block] = []
    for layout in LAYOUTS:
        if cells := [cell for cell in context.quotable if context.scores[cell].keys() >= set(layout.metrics)]:
            blocks += [_scores(context, layout, cells), layout.words]
            if "ccc" in layout.metrics and len(context.rows("raters")):
                blocks.append(RATERS)
    blocks += [*figures(context), _intervals_in_words(context), *protocols_in_words(context)]
    if published := context.plan.recipe.published:
        blocks.append(f"Published figures: {published.source}.")
    return ReportSection("Results", [*blocks, *dict.fromkeys(context.outcome.notes)])


def _scores(context: Context, layout: Layout, cells: list[Cell]) -> ReportTable:
    tasks, protocols, rows = [cell.task for cell in cells], [cell.protocol for cell in cells], []
    for cell in sorted(cells, key=lambda cell: (tasks.index(cell.task), protocols.index(cell.protocol))):
        scores, figures = context.scores[cell], context.published(cell)
        row = context.labels(cell)
        row["speakers"] = SPEAKERS[context.has_heard_speakers(cell)]
        row |= {METRICS[name].title: score_text(name, *scores[name]) for name in layout.with_intervals}
        row |= {METRICS[name].title: score_text(name, scores[name].value) for name in layout.others}
        if (title := METRICS[context.metric(cell)].title) in row and _is_best(context, cell):
            row[title] = Best(row[title])
        if layout.name == "results_sequences":
            row["guessing"] = score_text("accuracy", context.chance(cell))
        if known := [name for name in layout.metrics if name in figures]:
            row["published"] = ", ".join(f"{METRICS[name].title} {figures[name]:g}" for name in known)
        rows.append(row)
    rows += _raters(context) if "ccc" in layout.metrics else []
    caption = f"{layout.caption}, pooled over folds{', on synthetic speech' * context.synthetic}."
    return ReportTable.of(
        layout.name, caption, pd.DataFrame(rows, dtype=object), len(CELL) + 1
    ).without_constant("task", "protocol", "speakers", "chance", "guessing")


def _is_best(context: Context, cell: Cell) -> bool:
    """Among two or more systems that had the same test."""
    tested = {
        each: set(own.statistics.speakers)
        for each, own in context.outcome.results.items()
        if each[1:] == cell[1:]
    }
    rivals = [context.headline(each).value for each in tested if tested[each] == tested[cell]]
    return len(rivals) > 1 and context.headline(cell).value == max(rivals)


def _raters(context: Context) -> list[dict[str, str]]:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for each in context.rows("raters").itertuples():
        about = {
            "system": f"rater {each.rater}",
            "task": context.task(each.task),
            "protocol": "",
            "speakers": "",
        }
        row = rows.setdefault((each.task, each.rater), about)
        row[METRICS[each.metric].title] = score_text(each.metric, each.value, each.low, each.high)
    return list(rows.values())


def _intervals_in_words(context: Context) -> str:
    lacking, sentences = np.isnan([context.headline(cell).low for cell in context.scores]), []
    if not lacking.all():
        sentences.append(f"In brackets: 95 % intervals from {RESAMPLES:,} resamplings of the test speakers.")
        if "" in context.plan.corpus.column("speaker"):
            sentences.append(
                "Each item of an unknown speaker counts as a speaker, so they may be too narrow."
            )
    if lacking.any():
        sentences.append(f"A score without an interval has too few speakers: fewer than {LEAST_SPEAKERS}.")
    return " ".join(sentences)


def differences(context: Context) -> ReportSection:
    table = context.rows("paired")
    rows = [
        [
            context.task(pair.task),
            ", ".join(filter(None, [context.protocol(pair.protocol), CORPORA[getattr(pair, "corpora", "")]])),
            *map(context.shown, (pair.first_system, pair.second_system)),
            METRICS[pair.metric].title,
            score_text(pair.metric, pair.difference, pair.low, pair.high),
            *(p_text(pair.p), p_text(pair.p_holm), str(pair.speakers)),
        ]
        for pair in table.itertuples()
    ]
    if not rows:
        return ReportSection("", [])
    header = [
        "task",
        "protocol",
        "first",
        "second",
        "metric",
        "second less first",
        "p",
        "p (Holm)",
        "speakers",
    ]
    words = (
        "p is from a two-sided permutation test that swaps the two systems' results speaker by speaker, "
        "on the speakers that both tested. "
        "Holm's p allows for testing several pairs in one task and protocol."
        + " With fewer than six speakers no difference can reach p < 0.05."
        * bool(table["speakers"].min() < 6)
    )
    caption = "Paired differences between systems, with 95 % intervals."
    return ReportSection(
        "Do the systems differ?",
        [
            ReportTable("paired", caption, header, rows, 5).without_constant(
                "task", "protocol", "metric", "speakers"
            ),
            words,
        ],
    )


def groups(context: Context) -> ReportSection:
    texts: dict[str, dict[Cell, dict[str, str]]] = {}
    for row in context.rows("groups").itertuples():
        cell = Cell(row.system, row.task, row.protocol)
        if row.metric == context.metric(cell) and cell in context.quotable:
            scores = texts.setdefault(row.by, {}).setdefault(cell, {})
            scores[context.shown(row.group)] = score_text(row.metric, row.value, row.low, row.high)
    return ReportSection("Groups", [_by_group(context, column, cells) for column, cells in texts.items()])


def _by_group(context: Context, column: str, cells: dict[Cell, dict[str, str]]) -> ReportTable:
    def labels(cell: Cell) -> list[str]:
        return [*context.labels(cell).values(), METRICS[context.metric(cell)].title]

    names, header = sorted({name for own in cells.values() for name in own}), [*Cell._fields, "metric"]
    caption = f"Scores by {column}, with 95 % intervals given enough speakers. groups.csv has every metric."
    if len(names) <= MOST_COLUMNS:
        rows = [[*labels(cell), *(own.get(name, "") for name in names)] for cell, own in cells.items()]
        return ReportTable(f"by_{column}", caption, [*header, *names], rows, len(header)).without_constant(
            *header[1:]
        )
    rows = [[*labels(cell), name, text] for cell, own in cells.items() for name, text in own.items()]
    return ReportTable(
        f"by_{column}", caption, [*header, column, "score"], rows, len(header) + 1, len(rows) > 20
    ).without_constant(*header[1:])


def speakers(context: Context) -> ReportSection:
    plots: list[Block] = []
    tables: list[Block] = []
    for leader in context.leading:
        name = context.metric(leader)
        metric, rows = METRICS[name], context.rows("speakers", task=leader.task)
        if not len(rows) or rows["speaker"].nunique() < 2:
            continue
        wide = rows.pivot(index="speaker", columns=["protocol", "system"], values=name)
        if (leader.protocol, leader.system) not in wide:
            continue
        wide = wide.sort_values((leader.protocol, leader.system), kind="stable")
        system, protocol = context.quoted(leader.system), context.protocol(leader.protocol)
        order = f"from worst to best for {system} under {protocol}"
        caption = f"Each speaker's {metric.title} (task: {context.task(leader.task)}), {order}."
        useful = [
            each for each in wide[leader.protocol] if not context.at_chance(leader._replace(system=each))
        ]
        if len(drawn := wide[leader.protocol][useful].dropna(how="all").rename(columns=context.shown)):
            plots.append(
                Plot(f"speakers_{leader.task}", caption, partial(_draw_speakers, drawn, metric.axis))
            )
        wide.columns = [
            f"{context.shown(system)}, {context.protocol(protocol)}" for protocol, system in wide.columns
        ]
        tables.append(
            ReportTable.of(f"speakers_{leader.task}", caption, wide.reset_index(), 1, metric.digits, True)
        )
    return ReportSection("Speakers", [*plots, *tables])


def _draw_speakers(scores: pd.DataFrame, axis: str, canvas: Canvas) -> None:
    is_few = len(scores) <= MOST_NAMED
    looks = system_looks(scores.columns, linestyle="", markersize=5 if is_few else 2)
    if len(looks) > 1:
        canvas.legend(looks)
    if is_few:
        axes = canvas.categories(list(scores.index), "speaker", axis, 1.7)
    else:
        (axes,) = canvas.panels([""], "speakers, from worst to best", axis, 1.7)
        axes.grid(axis="y")
    ranks = np.unique(np.linspace(0, len(scores) - 1, MOST_DRAWN).round()).astype(int)
    for place, (system, look) in enumerate(looks.items()):
        shift = 0.4 * (place - (len(looks) - 1) / 2) / len(looks)
        axes.plot(ranks + shift + (not is_few), scores[system].iloc[ranks], **look)
