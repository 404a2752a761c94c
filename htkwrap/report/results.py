"""Reports the scores: how they were tested, whether systems differ, and for whom a system works."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.evaluation.metrics import LEAST_SPEAKERS, METRICS, RESAMPLES, format_p
from htkwrap.recipes.outcome import ResultKey
from htkwrap.recipes.utterance.plan import UtterancePlan
from htkwrap.report.blocks import (
    CELL,
    Best,
    Block,
    Plot,
    ReportContext,
    ReportSection,
    ReportTable,
    format_score,
)
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import GREY, choose_system_looks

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


def plot_systems(context: ReportContext) -> list[Block]:
    """Plot all systems side by side, once for each metric on which they meet."""
    rows = []
    is_named = len({key.task for key in context.scores}) > 1
    for key in context.scores:
        task, metric = (f"{context.name_task(key.task)}, " if is_named else ""), context.get_metric(key)
        about = metric, context.display_name(key.system), context.compute_chance(key)
        if not context.is_matrix(key):
            rows.append((*about, task + context.name_protocol(key.protocol), *context.get_headline(key)))
        for row in _select_matrix_rows(context, key).itertuples() if context.is_matrix(key) else ():
            rows.append((*about, f"{task}{row.train} to {row.test}", row.value, row.low, row.high))
    table = pd.DataFrame(rows, columns=["metric", "system", "chance", "test", *BOUNDS])
    caption = "The systems' {}, with 95 % intervals. Dashes mark the score of guessing."
    return [
        Plot(
            f"systems_{metric}",
            caption.format(METRICS[metric].title),
            partial(_draw_systems, of_metric, METRICS[metric].axis),
        )
        for metric, of_metric in table.groupby("metric", sort=False)
        if of_metric["system"].nunique() > 1 and of_metric["test"].nunique() <= MOST_TESTS
    ]


def _draw_systems(table: pd.DataFrame, axis: str, canvas: Canvas) -> None:
    looks, (positions, tests) = (
        choose_system_looks(table["system"].unique(), linestyle=""),
        pd.factorize(table["test"]),
    )
    canvas.set_legend(looks)
    axes = canvas.add_categories(list(tests), "", axis)
    for number, (system, look) in enumerate(looks.items()):
        is_system = (table["system"] == system).to_numpy()
        x = positions[is_system] + 0.6 * (number - (len(looks) - 1) / 2) / len(looks)
        axes.vlines(x, table["low"][is_system], table["high"][is_system], color=look["color"])
        axes.plot(x, table["value"][is_system], **look)
    chance, x = table.groupby(positions)["chance"].mean(), np.arange(len(tests))
    axes.hlines(chance, x - 0.4, x + 0.4, color=GREY, linestyle="--", linewidth=0.8)


def report_across_corpora(context: ReportContext) -> ReportSection:
    """Make the section with the scores of training on each corpus and testing on each."""
    blocks: list[Block] = []
    keys = list(filter(context.is_matrix, context.scores))
    for task, protocol in dict.fromkeys(key[1:] for key in keys):
        rivals = [key for key in keys if key[1:] == (task, protocol)]
        metric, rows = context.get_metric(rivals[0]), []
        scores = pd.concat([_select_matrix_rows(context, key).assign(system=key.system) for key in rivals])
        for corpora, of_pair in scores.groupby(["train", "test"]):
            is_best = (of_pair["value"] == of_pair["value"].max()) & (len(of_pair) > 1)
            texts = {
                name: Best(text) if best else text
                for name, text, best in zip(of_pair["system"], of_pair["text"], is_best, strict=True)
            }
            rows.append([*corpora, *(texts.get(key.system, "") for key in rivals)])
        caption = f"{METRICS[metric].axis} within and across corpora (task: {context.name_task(task)})."
        header = ["trained on", "tested on", *(context.display_name(key.system) for key in rivals)]
        blocks.append(
            ReportTable(f"corpora_{task}_{protocol}", caption, header, rows, 2).move_constants_to_caption()
        )
    for key in keys:
        caption = (
            f"{METRICS[context.get_metric(key)].title} of {context.name_result(key)}. "
            "A row is the training corpus, and a column the test corpus."
        )
        matrix = _select_matrix_rows(context, key).pivot(index="train", columns="test", values="text")
        table = matrix.reset_index(names="trained on", allow_duplicates=True)
        blocks.append(ReportTable.from_frame("_".join(["matrix", *key]), caption, table, folded=True))
    return ReportSection("Across corpora", blocks)


def _select_matrix_rows(context: ReportContext, key: ResultKey) -> pd.DataFrame:
    rows = context.select_rows("matrix", **key._asdict(), metric=(metric := context.get_metric(key)))
    texts = [format_score(metric, *score) for score in rows[BOUNDS].to_numpy()]
    return rows.assign(
        text=texts, train=rows["train"].map(context.display_name), test=rows["test"].map(context.display_name)
    )


def describe_protocols(context: ReportContext) -> list[str]:
    """Write a paragraph on each protocol, on each saved model, and on augmentation."""
    plan, paragraphs = context.plan, []
    for name, folds in plan.folds.items():
        split = plan.recipe.protocols[name].describe(folds, isinstance(plan, UtterancePlan), context.has_gain)
        paragraphs.append(
            f"Protocol {context.name_protocol(name)}: {split} {_describe_validity(context, name)}"
        )
    for name, keys in getattr(context.plan.recipe, "full_systems", {}).items():
        if keys.saved:
            use = (
                "adapted to each fold's training part"
                if keys.adapt
                else "scored as it is, among the task's classes"
            )
            caveat = BEFORE_SAVING[getattr(context.plan, "saved", {})[name].shares_speakers]
            paragraphs.append(
                f"{context.quote_system(name)} is the saved model {Path(keys.saved).name}, {use}.{caveat}"
            )
    if any(corpus.format == "timelines" for corpus in context.plan.recipe.corpora) and getattr(
        context.plan, "saved", None
    ):
        paragraphs.append(
            "Where labels are corrected predictions, those that were left as they stood agree with the model "
            "that made them. That favours it, most of all if some were never checked."
        )
    if augment := context.plan.recipe.augment:
        paragraphs.append(augment.describe())
    return paragraphs


def _describe_validity(context: ReportContext, protocol: str) -> str:
    shared = context.shared_speakers[protocol]
    if shared is False and any(
        context.was_trained_on_speakers(key) is not False
        for key in context.scores
        if key.protocol == protocol
    ):
        return "No fold trains on a speaker whom it tests, but see below for the saved model."
    return WORTH[shared]


class ScoreTable(NamedTuple):
    """The layout of one table of scores. It shows the results that have all of its metrics."""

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
    ScoreTable(
        "results",
        "Scores in percent",
        ("uar",),
        ("accuracy", "f1", "chance"),
        "Accuracy is the share of all items that got the right class. Macro F1 is the harmonic mean of "
        "precision and recall, averaged over the classes. Chance is the UAR of guessing.",
    ),
    ScoreTable(
        "results_targets",
        "Scores of the numeric targets",
        ("ccc", "pearson", "mae"),
        (),
        "Unlike CCC, Pearson's r forgives a wrong offset and scale. "
        "MAE is the mean absolute error, in the target's own unit.",
    ),
    ScoreTable(
        "results_sequences",
        "Scores in percent",
        ("accuracy", "time_accuracy"),
        ("correct",),
        "Correct is the share of the true emotions that were found; accuracy also takes off those that were "
        "inserted. Time accuracy is the share of the labelled time that got the right emotion. "
        "Guessing is the accuracy of giving every recording the commonest emotion.",
    ),
    ScoreTable(
        "results_diarisation",
        "Errors in percent",
        ("eder",),
        ("missed", "invented", "confusion", "pause_error"),
        "EDER, the emotion diarisation error rate, is the sum of speech that got no emotion (missed), pause "
        "that got one (invented) and speech that got a wrong one (confusion), over the speech time. Pause "
        "error is the invented time over the pauses. All leave out a collar around each true edge.",
    ),
)


def report_results(context: ReportContext) -> ReportSection:
    """Make the section with the scores, and the protocols under which they hold."""
    blocks: list[Block] = []
    for layout in LAYOUTS:
        if keys := [key for key in context.quotable if context.scores[key].keys() >= set(layout.metrics)]:
            blocks += [_tabulate_scores(context, layout, keys), layout.words]
            if "ccc" in layout.metrics and len(context.select_rows("raters")):
                blocks.append(RATERS)
    blocks += [*plot_systems(context), _describe_intervals(context), *describe_protocols(context)]
    if published := context.plan.recipe.published:
        blocks.append(f"Published figures: {published.source}.")
    return ReportSection("Results", [*blocks, *dict.fromkeys(context.outcome.notes)])


def _tabulate_scores(context: ReportContext, layout: ScoreTable, keys: list[ResultKey]) -> ReportTable:
    tasks, protocols, rows = [key.task for key in keys], [key.protocol for key in keys], []
    for key in sorted(keys, key=lambda key: (tasks.index(key.task), protocols.index(key.protocol))):
        scores, figures = context.scores[key], context.get_published(key)
        row = context.name_parts(key)
        row["speakers"] = SPEAKERS[context.was_trained_on_speakers(key)]
        row |= {METRICS[name].title: format_score(name, *scores[name]) for name in layout.with_intervals}
        row |= {METRICS[name].title: format_score(name, scores[name].value) for name in layout.others}
        if (title := METRICS[context.get_metric(key)].title) in row and _is_best(context, key):
            row[title] = Best(row[title])
        if layout.name == "results_sequences":
            row["guessing"] = format_score("accuracy", context.compute_chance(key))
        if known := [name for name in layout.metrics if name in figures]:
            row["published"] = ", ".join(f"{METRICS[name].title} {figures[name]:g}" for name in known)
        rows.append(row)
    rows += _tabulate_raters(context) if "ccc" in layout.metrics else []
    caption = f"{layout.caption}, pooled over folds{', on synthetic speech' if context.synthetic else ''}."
    return ReportTable.from_frame(
        layout.name, caption, pd.DataFrame(rows, dtype=object), len(CELL) + 1
    ).move_constants_to_caption("task", "protocol", "speakers", "chance", "guessing")


def _is_best(context: ReportContext, key: ResultKey) -> bool:
    """Tell whether a result is the best of two or more systems that had the same test."""
    tested = {
        rival: set(result.statistics.speakers)
        for rival, result in context.outcome.results.items()
        if rival[1:] == key[1:]
    }
    rivals = [context.get_headline(rival).value for rival in tested if tested[rival] == tested[key]]
    return len(rivals) > 1 and context.get_headline(key).value == max(rivals)


def _tabulate_raters(context: ReportContext) -> list[dict[str, str]]:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for rating in context.select_rows("raters").itertuples():
        about = {
            "system": f"rater {rating.rater}",
            "task": context.name_task(rating.task),
            "protocol": "",
            "speakers": "",
        }
        row = rows.setdefault((rating.task, rating.rater), about)
        row[METRICS[rating.metric].title] = format_score(rating.metric, rating.value, rating.low, rating.high)
    return list(rows.values())


def _describe_intervals(context: ReportContext) -> str:
    lacking, sentences = np.isnan([context.get_headline(key).low for key in context.scores]), []
    if not lacking.all():
        sentences.append(f"In brackets: 95 % intervals from {RESAMPLES:,} resamplings of the test speakers.")
        if "" in context.plan.corpus.column("speaker"):
            sentences.append(
                "Each item of an unknown speaker counts as a speaker, so they may be too narrow."
            )
    if lacking.any():
        sentences.append(f"A score without an interval has too few speakers: fewer than {LEAST_SPEAKERS}.")
    return " ".join(sentences)


def report_differences(context: ReportContext) -> ReportSection:
    """Make the section with the paired tests between systems."""
    table = context.select_rows("paired")
    rows = [
        [
            context.name_task(pair.task),
            ", ".join(
                filter(None, [context.name_protocol(pair.protocol), CORPORA[getattr(pair, "corpora", "")]])
            ),
            *map(context.display_name, (pair.first_system, pair.second_system)),
            METRICS[pair.metric].title,
            format_score(pair.metric, pair.difference, pair.low, pair.high),
            *(format_p(pair.p), format_p(pair.p_holm), str(pair.speakers)),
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
        "second minus first",
        "p",
        "p (Holm)",
        "speakers",
    ]
    words = (
        "p is from a two-sided permutation test that swaps the two systems' results speaker by speaker, "
        "on the speakers that both tested. "
        "Holm's p allows for testing several pairs in one task and protocol."
        + (
            " With fewer than six speakers no difference can reach p < 0.05."
            if table["speakers"].min() < 6
            else ""
        )
    )
    caption = "Paired differences between systems, with 95 % intervals."
    return ReportSection(
        "Do the systems differ?",
        [
            ReportTable("paired", caption, header, rows, 5).move_constants_to_caption(
                "task", "protocol", "metric", "speakers"
            ),
            words,
        ],
    )


def report_groups(context: ReportContext) -> ReportSection:
    """Make the section with the scores of each group, such as each gender."""
    texts: dict[str, dict[ResultKey, dict[str, str]]] = {}
    for row in context.select_rows("groups").itertuples():
        key = ResultKey(row.system, row.task, row.protocol)
        if row.metric == context.get_metric(key) and key in context.quotable:
            scores = texts.setdefault(row.by, {}).setdefault(key, {})
            scores[context.display_name(row.group)] = format_score(row.metric, row.value, row.low, row.high)
    return ReportSection(
        "Groups", [_tabulate_groups(context, column, cells) for column, cells in texts.items()]
    )


def _tabulate_groups(
    context: ReportContext, column: str, cells: dict[ResultKey, dict[str, str]]
) -> ReportTable:
    def label_row(key: ResultKey) -> list[str]:
        return [*context.name_parts(key).values(), METRICS[context.get_metric(key)].title]

    names, header = (
        sorted({name for scores in cells.values() for name in scores}),
        [*ResultKey._fields, "metric"],
    )
    caption = f"Scores by {column}, with 95 % intervals given enough speakers. groups.csv has every metric."
    if len(names) <= MOST_COLUMNS:
        rows = [[*label_row(key), *(scores.get(name, "") for name in names)] for key, scores in cells.items()]
        return ReportTable(
            f"by_{column}", caption, [*header, *names], rows, len(header)
        ).move_constants_to_caption(*header[1:])
    rows = [[*label_row(key), name, text] for key, scores in cells.items() for name, text in scores.items()]
    return ReportTable(
        f"by_{column}", caption, [*header, column, "score"], rows, len(header) + 1, len(rows) > 20
    ).move_constants_to_caption(*header[1:])


def report_speakers(context: ReportContext) -> ReportSection:
    """Make the section with each speaker's score."""
    plots: list[Block] = []
    tables: list[Block] = []
    for leader in context.leading:
        name = context.get_metric(leader)
        metric, rows = METRICS[name], context.select_rows("speakers", task=leader.task)
        if not len(rows) or rows["speaker"].nunique() < 2:
            continue
        wide = rows.pivot(index="speaker", columns=["protocol", "system"], values=name)
        if (leader.protocol, leader.system) not in wide:
            continue
        wide = wide.sort_values((leader.protocol, leader.system), kind="stable")
        system, protocol = context.quote_system(leader.system), context.name_protocol(leader.protocol)
        order = f"from worst to best for {system} under {protocol}"
        caption = f"Each speaker's {metric.title} (task: {context.name_task(leader.task)}), {order}."
        useful = [
            rival
            for rival in wide[leader.protocol]
            if not context.is_at_chance(leader._replace(system=rival))
        ]
        if len(drawn := wide[leader.protocol][useful].dropna(how="all").rename(columns=context.display_name)):
            plots.append(
                Plot(f"speakers_{leader.task}", caption, partial(_draw_speakers, drawn, metric.axis))
            )
        wide.columns = [
            f"{context.display_name(system)}, {context.name_protocol(protocol)}"
            for protocol, system in wide.columns
        ]
        tables.append(
            ReportTable.from_frame(
                f"speakers_{leader.task}", caption, wide.reset_index(), 1, metric.digits, True
            )
        )
    return ReportSection("Speakers", [*plots, *tables])


def _draw_speakers(scores: pd.DataFrame, axis: str, canvas: Canvas) -> None:
    is_few = len(scores) <= MOST_NAMED
    looks = choose_system_looks(scores.columns, linestyle="", markersize=5 if is_few else 2)
    if len(looks) > 1:
        canvas.set_legend(looks)
    if is_few:
        axes = canvas.add_categories(list(scores.index), "speaker", axis, 1.7)
    else:
        (axes,) = canvas.add_panels([""], "speakers, from worst to best", axis, 1.7)
        axes.grid(axis="y")
    ranks = np.unique(np.linspace(0, len(scores) - 1, MOST_DRAWN).round()).astype(int)
    for index, (system, look) in enumerate(looks.items()):
        shift = 0.4 * (index - (len(looks) - 1) / 2) / len(looks)
        axes.plot(ranks + shift + (not is_few), scores[system].iloc[ranks], **look)
