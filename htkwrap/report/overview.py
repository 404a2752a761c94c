"""What a run found, in plain sentences, and what changes how its scores are to be read."""

import numpy as np
import pandas as pd

from htkwrap.evaluation.metrics import (
    CONFOUNDED,
    METRICS,
    Classification,
    Regression,
    Score,
    cramers_v,
    p_text,
    speaker_share,
)
from htkwrap.recipes.outcome import Cell
from htkwrap.report.blocks import (
    Block,
    Caution,
    Context,
    Points,
    ReportSection,
    format_count,
    listed,
    score_text,
)

CONSEQUENCE = (
    "A system can then score by recognising the voice. Trust only protocols that test new speakers, "
    "and read a single speaker's score with care."
)

SIGNIFICANT = 0.05
MOST_GROUPS = 4  # in a sentence
AUDIENCES = {
    False: "on speakers that it had never heard",
    True: "on speakers that it had also heard in training",
    None: "on speakers that it may have heard in training",
}
MEANINGS = {
    "uar": "UAR, unweighted average recall, is the share of each class that was recognised, averaged over "
    "the classes, so a rare class counts as much as a common one.",
    "ccc": "CCC, Lin's concordance correlation coefficient, is 1 where predictions equal the true values.",
    "accuracy": "Accuracy counts the emotions of a sequence that were found, less those that were inserted, "
    "as a share of the true ones.",
}
ALSO = {
    "time_accuracy": "It gave {} of the labelled time the right emotion.",
    "eder": "Its emotion diarisation error rate was {}.",
    "mae": "The mean absolute error was {}.",
}


def confounding(context: Context) -> list[Caution]:
    findings = [_of_emotions(context), *(_of_target(context, cell) for cell in context.leading)]
    return [Caution(f"{finding} {CONSEQUENCE}") for finding in findings if finding]


def _of_emotions(context: Context) -> str:
    pairs = [
        (utterance.speaker, label)
        for utterance in context.plan.corpus.utterances
        for label in utterance.emotions
    ]
    known = pd.DataFrame([pair for pair in pairs if all(pair)], columns=["speaker", "emotion"])
    counts = known.value_counts().unstack(fill_value=0).to_numpy()
    if (strength := cramers_v(counts)) <= CONFOUNDED:
        return ""
    own, overall = 100 * np.array([counts.max(axis=1).sum(), counts.sum(axis=0).max()]) / counts.sum()
    return (
        f"Speaker and emotion are confounded (Cramér's V {strength:.2f}): {own:.0f} % of the labels are "
        f"their speaker's commonest emotion, while the corpus's commonest has {overall:.0f} %."
    )


def _of_target(context: Context, cell: Cell) -> str:
    statistics, tested = context.outcome.results[cell].statistics, context.outcome.results[cell]
    if not isinstance(statistics, Regression):
        return ""
    once = np.unique(tested.items, return_index=True)[1]
    known = once[tested.column("speaker")[once] != ""]
    if (share := speaker_share(statistics.people[known], statistics.truth[known])) <= CONFOUNDED:
        return ""
    return f"Speaker and {cell.task} are confounded: who speaks explains {100 * share:.0f} % of its variance."


def overview(context: Context) -> ReportSection:
    blocks: list[Block] = []
    topics = (_headline, _raters, _rivals, _protocols, _classes, _speakers, _groups)
    for cell in context.leading:
        if context.is_matrix(cell):  # all else would pool its tests within corpora and across them
            sentences = [_of_matrix(context, cell), *_protocols(context, cell)]
        else:
            sentences = [sentence for topic in topics for sentence in topic(context, cell)]
        blocks.append(Points(_task(context, cell), sentences))
    metrics = dict.fromkeys(map(context.metric, context.leading))
    blocks += [MEANINGS[name] for name in metrics]
    if any(map(context.at_chance, context.scores)):
        blocks.append("Where a system is not clearly better than guessing, its own figures are left out.")
    if left_out := len({item for item, _ in context.findings.excluded}):
        blocks.append(
            f"Left out: {format_count(left_out, 'item')}, which the section Data lists with the reasons."
        )
    return ReportSection("What this run found", [*blocks, *confounding(context)])


def _amount(metric: str, value: float) -> str:
    return score_text(metric, value) + " %" * METRICS[metric].percent


def _score(metric: str, score: Score) -> str:
    bounds = f" (95 % interval {score_text(metric, score.low)} to {score_text(metric, score.high)})"
    return f"{METRICS[metric].title} {_amount(metric, score.value)}{'' if np.isnan(score.low) else bounds}"


def _task(context: Context, cell: Cell) -> str:
    statistics, items = (
        context.outcome.results[cell].statistics,
        set(context.outcome.results[cell].items.tolist()),
    )
    classes = f"{len(statistics.labels)} classes, " if isinstance(statistics, Classification) else ""
    task = context.task(cell.task)
    return f"{task[:1].upper()}{task[1:]}: {classes}{format_count(len(items), 'item')} tested"


def _headline(context: Context, cell: Cell) -> list[str]:
    """Say in a paragraph what one system scored, on which speakers, and what guessing would score."""
    scores, metric = context.scores[cell], context.metric(cell)
    audience = AUDIENCES[context.has_heard_speakers(cell)]
    sentences = [
        f"{context.quoted(cell.system)} reached {_score(metric, scores[metric])} {audience} "
        f"(protocol: {context.protocol(cell.protocol)})."
    ]
    sentences += [
        words.format(_amount(name, scores[name].value)) for name, words in ALSO.items() if name in scores
    ]
    guessing = "Always guessing the commonest emotion scores" if metric == "accuracy" else "Guessing gives"
    doubt = ", and this is not clearly better" if context.at_chance(cell) else ""
    sentences.append(f"{guessing} {_amount(metric, context.chance(cell))}{doubt}.")
    return [" ".join(sentences)]


def _of_matrix(context: Context, cell: Cell) -> str:
    rows = context.rows("matrix", **cell._asdict(), metric=(metric := context.metric(cell)))
    scores = [
        f"{_amount(metric, each.value)} from {context.shown(each.train)} to {context.shown(each.test)}"
        for each in rows[rows["train"] != rows["test"]].sort_values("value").itertuples()
    ]
    reached = listed(scores) if len(scores) <= 2 else f"between {scores[0]} and {scores[-1]}"
    return f"Trained on one corpus and tested on another, {context.quoted(cell.system)} reached {reached}."


def _raters(context: Context, cell: Cell) -> list[str]:
    rows = context.rows("raters", task=cell.task, metric="ccc")
    if not len(rows):
        return []
    return [f"One rater agrees with the others at CCC {_amount('ccc', rows['value'].mean())}, on average."]


def _rivals(context: Context, cell: Cell) -> list[str]:
    sentences, metric = list[str](), context.metric(cell)
    for pair in context.rows("paired", task=cell.task, protocol=cell.protocol).itertuples():
        scores = {pair.first_system: pair.first, pair.second_system: pair.second}
        if cell.system in scores:
            own, (other, theirs) = scores.pop(cell.system), scores.popitem()
            is_partial = pair.speakers < len(context.outcome.results[cell].statistics.speakers)
            against = (
                f" on its {format_count(pair.speakers, 'speaker')}, against {_amount(metric, own)}"
                * is_partial
            )
            verdict = "is significant" if pair.p_holm < SIGNIFICANT else "is not significant"
            useless = ", which is not clearly better than guessing" * context.at_chance(
                cell._replace(system=other)
            )
            sentences.append(
                f"{context.quoted(other)} reached {_amount(metric, theirs)}{against}{useless}. "
                f"The difference from {context.quoted(cell.system)} {verdict} "
                f"(p {p_text(pair.p_holm, '= ')})."
            )
    return sentences


def _protocols(context: Context, cell: Cell) -> list[str]:
    remarks = {True: ", which shares speakers between training and test", False: "", None: ""}
    others = [
        f"{_amount(context.metric(other), context.headline(other).value)} under "
        f"{context.protocol(other.protocol)}{remarks[context.has_heard_speakers(other)]}"
        for other in context.scores
        if other[:2] == cell[:2] and other != cell and not context.is_matrix(other)
    ]
    matrices = [
        score
        for score in context.scores
        if score[:2] == cell[:2] and score != cell and context.is_matrix(score)
    ]
    also = [f"{context.quoted(cell.system)} also reached {'; '.join(others)}."] if others else []
    return also + [_of_matrix(context, matrix) for matrix in matrices]


def _classes(context: Context, cell: Cell) -> list[str]:
    statistics = context.outcome.results[cell].statistics
    if not isinstance(statistics, Classification):
        return []
    recalls, labels = statistics.by_class()["recall"], statistics.labels
    worst, best = int(np.nanargmin(recalls)), int(np.nanargmax(recalls))
    if recalls[worst] == recalls[best]:
        return []
    mistaken = np.where(np.arange(len(labels)) == worst, -1, statistics.confusions[worst]).argmax()
    mistake = f", most often taken for {labels[int(mistaken)]}" * (len(labels) > 2)
    return [
        f"The easiest class was {labels[best]} ({_amount('uar', recalls[best])} recognised), "
        f"and the hardest {labels[worst]} ({_amount('uar', recalls[worst])}{mistake})."
    ]


def _speakers(context: Context, cell: Cell) -> list[str]:
    rows, metric = context.rows("speakers", **cell._asdict()), context.metric(cell)
    if len(rows) < 2 or rows[metric].nunique() < 2:
        return []
    worst, best = (rows.loc[index] for index in (rows[metric].idxmin(), rows[metric].idxmax()))
    return [
        f"Speakers range from {_amount(metric, worst[metric])} ({worst['speaker']}) "
        f"to {_amount(metric, best[metric])} ({best['speaker']})."
    ]


def _groups(context: Context, cell: Cell) -> list[str]:
    metric, sentences = context.metric(cell), []
    rows = context.rows("groups", **cell._asdict(), metric=metric)
    for column, own in rows.groupby("by", sort=False) if len(rows) else []:
        if len(own) <= MOST_GROUPS:
            scores = [f"{context.shown(row.group)} {_amount(metric, row.value)}" for row in own.itertuples()]
            sentences.append(f"By {column}: {listed(scores)}.")
    return sentences
