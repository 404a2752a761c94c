"""Reports how the systems came about: their data, what folds chose, and the HMMs' training."""

from collections import Counter
from functools import partial
from itertools import groupby

import pandas as pd

from htkwrap.core.errors import group_reasons
from htkwrap.core.words import format_count
from htkwrap.data.dataset import count_emotions
from htkwrap.evaluation.results import UNKNOWN
from htkwrap.hmm.steps import list_training_scores
from htkwrap.recipes.outcome import ResultKey
from htkwrap.report.blocks import Block, Plot, ReportContext, ReportSection, ReportTable
from htkwrap.report.canvas import Canvas
from htkwrap.report.palette import BLUE, GREY


def report_tuning(context: ReportContext) -> ReportSection:
    """Make the section with what the folds chose."""
    table = context.select_rows("choices")
    if not len(table):
        return ReportSection("", [])
    usual, keys = summarise_choices(table), [key for key in ResultKey._fields if key in table]
    caption = (
        "What the recipe leaves open, each fold chooses without its test part. This is the median over folds."
    )
    return ReportSection("Tuning", [ReportTable.from_frame("choices", caption, usual, len(keys))])


def summarise_choices(choices: pd.DataFrame) -> pd.DataFrame:
    """Give each result's median over its folds of whatever they chose, as text."""
    keys = [key for key in ResultKey._fields if key in choices]
    return choices.drop(columns="fold").groupby(keys, sort=False).agg(_format_typical).reset_index()


def _format_typical(values: pd.Series) -> str:
    if not len(known := values.dropna()):
        return ""
    return (
        f"{known.median():.4g}" if pd.api.types.is_numeric_dtype(known) else str(known.astype(str).mode()[0])
    )


def report_curves(context: ReportContext) -> ReportSection:
    """Make the section with the HMMs' learning curves."""
    histories = context.outcome.histories.items()
    by_name = {name: curve for name, history in histories if (curve := list_training_scores(history.steps))}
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
        if entry := source.known_corpus:
            role = key.partition(".")[0].replace("_", " ").capitalize()
            blocks.append(f"{role}: {entry.title} ({entry.licence}). {entry.citation}.")
    blocks += [f"Notice: {notice}" for notice in dict.fromkeys(findings.notices)]
    if findings.excluded:
        reasons = group_reasons(reason for _, reason in findings.excluded)
        blocks += [
            *(f"Left out {count:,}: {reason}." for reason, count in reasons),
            ReportTable(
                "excluded", "Each item that was left out.", ["item", "reason"], findings.excluded, 2, True
            ),
        ]
    return ReportSection("Data", blocks)
