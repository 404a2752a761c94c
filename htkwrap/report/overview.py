"""Says in plain sentences what a run found, and what changes how its scores are to be read."""

import numpy as np
import pandas as pd

from htkwrap.core.words import format_count, join_with_and
from htkwrap.evaluation.metrics import (
    CONFOUNDED,
    METRICS,
    Classification,
    Regression,
    Score,
    Sequences,
    compute_cramers_v,
    compute_speaker_share,
    format_p,
)
from htkwrap.recipes.outcome import ResultKey
from htkwrap.report.blocks import Block, Caution, Points, ReportContext, ReportSection, format_score

CONSEQUENCE = (
    "A system can then score by recognising the voice. Trust only protocols that test new speakers, "
    "and read a single speaker's score with care."
)

SPLICED = (
    "The sequences are spliced from separate utterances, so their changes are artificial. Natural speech "
    "will be harder."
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


def warn_of_confounding(context: ReportContext) -> list[Caution]:
    """Warn where knowing the speaker tells much of the emotion, or of a target."""
    findings = [
        _describe_emotion_confounding(context),
        *(_describe_target_confounding(context, key) for key in context.leading),
    ]
    return [Caution(f"{finding} {CONSEQUENCE}") for finding in findings if finding]


def _describe_emotion_confounding(context: ReportContext) -> str:
    pairs = [
        (utterance.speaker, label)
        for utterance in context.plan.corpus.utterances
        for label in utterance.emotions
    ]
    known = pd.DataFrame([pair for pair in pairs if all(pair)], columns=["speaker", "emotion"])
    counts = known.value_counts().unstack(fill_value=0).to_numpy()
    if (strength := compute_cramers_v(counts)) <= CONFOUNDED:
        return ""
    by_speaker, overall = 100 * np.array([counts.max(axis=1).sum(), counts.sum(axis=0).max()]) / counts.sum()
    return (
        f"Speaker and emotion are confounded (Cramér's V {strength:.2f}): {by_speaker:.0f} % of the labels "
        f"are their speaker's commonest emotion, while the corpus's commonest has {overall:.0f} %."
    )


def _describe_target_confounding(context: ReportContext, key: ResultKey) -> str:
    statistics, tested = context.outcome.results[key].statistics, context.outcome.results[key]
    if not isinstance(statistics, Regression):
        return ""
    first_tests = np.unique(tested.items, return_index=True)[1]
    with_speaker = first_tests[tested.column("speaker")[first_tests] != ""]
    if (
        share := compute_speaker_share(statistics.people[with_speaker], statistics.truth[with_speaker])
    ) <= CONFOUNDED:
        return ""
    return f"Speaker and {key.task} are confounded: who speaks explains {100 * share:.0f} % of its variance."


def report_overview(context: ReportContext) -> ReportSection:
    """Make the section that opens the report, with a few sentences on each task."""
    blocks: list[Block] = []
    if any(source.sequences for source in context.plan.recipe.keyed_corpora.values()):
        blocks.append(Caution(SPLICED))
    topics = (
        _describe_headline,
        _describe_raters,
        _describe_rivals,
        _describe_protocols,
        _describe_classes,
        _describe_confusions,
        _describe_variants,
        _describe_speakers,
        _describe_groups,
    )
    for key in context.leading:
        if context.is_matrix(key):  # all else would pool its tests within corpora and across them
            sentences = [_describe_matrix(context, key), *_describe_protocols(context, key)]
        else:
            sentences = [sentence for topic in topics for sentence in topic(context, key)]
        blocks.append(Points(_describe_task(context, key), sentences))
    metrics = dict.fromkeys(map(context.get_metric, context.leading))
    blocks += [MEANINGS[name] for name in metrics]
    if any(map(context.is_at_chance, context.scores)):
        blocks.append("Where a system is not clearly better than guessing, its own figures are left out.")
    if left_out := len({item for item, _ in context.findings.excluded}):
        blocks.append(
            f"Left out: {format_count(left_out, 'item')}, which the section Data lists with the reasons."
        )
    return ReportSection("What this run found", [*blocks, *warn_of_confounding(context)])


def _format_amount(metric: str, value: float) -> str:
    return format_score(metric, value) + (" %" if METRICS[metric].percent else "")


def _format_with_interval(metric: str, score: Score) -> str:
    text = f"{METRICS[metric].title} {_format_amount(metric, score.value)}"
    if np.isnan(score.low):
        return text
    return f"{text} (95 % interval {format_score(metric, score.low)} to {format_score(metric, score.high)})"


def _describe_task(context: ReportContext, key: ResultKey) -> str:
    statistics, items = (
        context.outcome.results[key].statistics,
        set(context.outcome.results[key].items.tolist()),
    )
    classes = f"{len(statistics.labels)} classes, " if isinstance(statistics, Classification) else ""
    task = context.name_task(key.task)
    return f"{task[:1].upper()}{task[1:]}: {classes}{format_count(len(items), 'item')} tested"


def _describe_headline(context: ReportContext, key: ResultKey) -> list[str]:
    """Say in a paragraph what one system scored, on which speakers, and what guessing would score."""
    scores, metric = context.scores[key], context.get_metric(key)
    audience = AUDIENCES[context.was_trained_on_speakers(key)]
    sentences = [
        f"{context.quote_system(key.system)} reached {_format_with_interval(metric, scores[metric])} "
        f"{audience} (protocol: {context.name_protocol(key.protocol)})."
    ]
    sentences += [
        words.format(_format_amount(name, scores[name].value))
        for name, words in ALSO.items()
        if name in scores
    ]
    guessing = "Always guessing the commonest emotion scores" if metric == "accuracy" else "Guessing gives"
    doubt = ", and this is not clearly better" if context.is_at_chance(key) else ""
    sentences.append(f"{guessing} {_format_amount(metric, context.compute_chance(key))}{doubt}.")
    return [" ".join(sentences)]


def _describe_matrix(context: ReportContext, key: ResultKey) -> str:
    rows = context.select_rows("matrix", **key._asdict(), metric=(metric := context.get_metric(key)))
    scores = [
        f"{_format_amount(metric, row.value)} "
        f"from {context.display_name(row.train)} to {context.display_name(row.test)}"
        for row in rows[rows["train"] != rows["test"]].sort_values("value").itertuples()
    ]
    reached = join_with_and(scores) if len(scores) <= 2 else f"between {scores[0]} and {scores[-1]}"
    return (
        f"Trained on one corpus and tested on another, {context.quote_system(key.system)} reached {reached}."
    )


def _describe_raters(context: ReportContext, key: ResultKey) -> list[str]:
    rows = context.select_rows("raters", task=key.task, metric="ccc")
    if not len(rows):
        return []
    return [
        f"One rater agrees with the others at CCC {_format_amount('ccc', rows['value'].mean())}, on average."
    ]


def _describe_rivals(context: ReportContext, key: ResultKey) -> list[str]:
    sentences, metric = list[str](), context.get_metric(key)
    for pair in context.select_rows("paired", task=key.task, protocol=key.protocol).itertuples():
        scores = {pair.first_system: pair.first, pair.second_system: pair.second}
        if key.system in scores:
            ours, (other, theirs) = scores.pop(key.system), scores.popitem()
            is_partial = pair.speakers < len(context.outcome.results[key].statistics.speakers)
            against = (
                f" on its {format_count(pair.speakers, 'speaker')}, against {_format_amount(metric, ours)}"
                if is_partial
                else ""
            )
            verdict = "is significant" if pair.p_holm < SIGNIFICANT else "is not significant"
            useless = (
                ", which is not clearly better than guessing"
                if context.is_at_chance(key._replace(system=other))
                else ""
            )
            sentences.append(
                f"{context.quote_system(other)} reached {_format_amount(metric, theirs)}{against}{useless}. "
                f"The difference from {context.quote_system(key.system)} {verdict} "
                f"(p {format_p(pair.p_holm, '= ')})."
            )
    return sentences


def _describe_protocols(context: ReportContext, key: ResultKey) -> list[str]:
    remarks = {True: ", which shares speakers between training and test", False: "", None: ""}
    others = [
        f"{_format_amount(context.get_metric(other), context.get_headline(other).value)} under "
        f"{context.name_protocol(other.protocol)}{remarks[context.was_trained_on_speakers(other)]}"
        for other in context.scores
        if other[:2] == key[:2] and other != key and not context.is_matrix(other)
    ]
    matrices = [
        score
        for score in context.scores
        if score[:2] == key[:2] and score != key and context.is_matrix(score)
    ]
    also = [f"{context.quote_system(key.system)} also reached {'; '.join(others)}."] if others else []
    return also + [_describe_matrix(context, matrix) for matrix in matrices]


def _describe_classes(context: ReportContext, key: ResultKey) -> list[str]:
    statistics = context.outcome.results[key].statistics
    if not isinstance(statistics, Classification):
        return []
    recalls, labels = statistics.score_classes()["recall"], statistics.labels
    worst, best = int(np.nanargmin(recalls)), int(np.nanargmax(recalls))
    if recalls[worst] == recalls[best]:
        return []
    mistaken = np.where(np.arange(len(labels)) == worst, -1, statistics.confusions[worst]).argmax()
    mistake = f", most often taken for {labels[int(mistaken)]}" if len(labels) > 2 else ""
    return [
        f"The easiest class was {labels[best]} ({_format_amount('uar', recalls[best])} recognised), "
        f"and the hardest {labels[worst]} ({_format_amount('uar', recalls[worst])}{mistake})."
    ]


def _describe_confusions(context: ReportContext, key: ResultKey) -> list[str]:
    """Name the two classes that are most often taken for each other, as shares of each."""
    statistics = context.outcome.results[key].statistics
    if not isinstance(statistics, Classification | Sequences) or len(labels := statistics.labels) < 3:
        return []
    counts = statistics.confusions[: len(labels)]
    shares = (100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[:, : len(labels)]
    both_ways = np.triu(shares + shares.T, 1)
    if not both_ways.any():
        return []
    one, other = map(int, np.unravel_index(both_ways.argmax(), both_ways.shape))
    return [
        f"The most confused pair was {labels[one]} and {labels[other]}: "
        f"{_format_amount('uar', shares[one, other])} of {labels[one]} was taken for {labels[other]}, and "
        f"{_format_amount('uar', shares[other, one])} the other way round."
    ]


def _describe_variants(context: ReportContext, key: ResultKey) -> list[str]:
    rows = context.select_rows("variants", against=key.system, task=key.task, protocol=key.protocol)
    if not len(rows) or not len(rows := rows.dropna(subset="p")):
        return []
    differing = [
        f"{context.quote_system(row.variant)} ({_format_amount(row.metric, row.value)})"
        for row in rows[rows["p"] < SIGNIFICANT].itertuples()
    ]
    which = join_with_and(differing) if differing else "none"
    return [f"Of {format_count(len(rows), 'variant')}, {which} differed significantly from the recipe."]


def _describe_speakers(context: ReportContext, key: ResultKey) -> list[str]:
    rows, metric = context.select_rows("speakers", **key._asdict()), context.get_metric(key)
    if len(rows) < 2 or rows[metric].nunique() < 2:
        return []
    worst, best = (rows.loc[index] for index in (rows[metric].idxmin(), rows[metric].idxmax()))
    return [
        f"Speakers range from {_format_amount(metric, worst[metric])} ({worst['speaker']}) "
        f"to {_format_amount(metric, best[metric])} ({best['speaker']})."
    ]


def _describe_groups(context: ReportContext, key: ResultKey) -> list[str]:
    metric, sentences = context.get_metric(key), []
    rows = context.select_rows("groups", **key._asdict(), metric=metric)
    for column, groups in rows.groupby("by", sort=False) if len(rows) else []:
        if len(groups) <= MOST_GROUPS:
            scores = [
                f"{context.display_name(row.group)} {_format_amount(metric, row.value)}"
                for row in groups.itertuples()
            ]
            sentences.append(f"By {column}: {join_with_and(scores)}.")
    return sentences
