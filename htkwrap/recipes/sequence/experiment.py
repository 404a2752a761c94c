"""Runs the second paper from top to bottom, and gathers its tables for the report."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from htkwrap.core.hmms import Segments
from htkwrap.data.dataset import Dataset
from htkwrap.data.turns import (
    TurnBatch,
    detect_turn_times,
    find_labelled_times,
    has_pauses,
    list_emotions,
    make_timelines,
)
from htkwrap.evaluation.folds import select_final_items
from htkwrap.evaluation.results import CrossValidation
from htkwrap.hmm.engines import make_current_engine
from htkwrap.hmm.steps import Decoded, HmmHistory
from htkwrap.model.cross_validation import cross_validate
from htkwrap.model.model import Model
from htkwrap.recipes.outcome import Outcome, ResultKey, to_file_time
from htkwrap.recipes.sequence.plan import TASK, SequencePlan, SequenceRecipe
from htkwrap.sequence.frames import (
    USUAL_SYLLABLES_PER_WORD,
    CodedRecordings,
    find_phrases,
    measure_syllable_rate,
)
from htkwrap.sequence.recogniser import SequenceRecogniser, SequenceTraining
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet

PATH_SECONDS = 1.5  # each point of a path through the space sums up this much
MOST_POINTS = 400


def make_recogniser(recipe: SequenceRecipe) -> SequenceRecogniser:
    """Make the estimator that a recipe describes."""
    settings = {name: getattr(recipe, name) for name in RecogniserSettings.model_fields}
    return SequenceRecogniser(**settings, keep_apart=recipe.group_columns)


def run_sequences(plan: SequencePlan, outcome: Outcome, final: bool = True) -> dict[str, Model]:
    """Test each system, and put the results into `outcome`. With `final`, also return the models to save."""
    # Section 2: the data.
    add_corpus(outcome, plan.recipe, plan.corpus)
    gaps = find_items_with_gaps(plan.corpus) if final else set()
    recogniser, models = make_recogniser(plan.recipe), {}
    for name, (corpus, folds) in plan.groups.items():
        training = recogniser.training(corpus)
        if final:
            # Sections 3 and 4: train the combined, the female or the male models on all of their speakers.
            subset = select_final_items(plan.recipe.protocols, folds, corpus)
            title = f"Training {name} on all of its speakers"
            models[name] = Model(recogniser).fit(corpus, subset=subset, title=title, prepared=training)
            system, data, steps = training.train_once(subset)
            decoding = Decoded(system.models, system.network, [data.observations.take(data.items).frames])
            outcome.histories[name] = HmmHistory(system.coding, [*steps, decoding])
            add_fitted(outcome, name, corpus, data.recordings, system, gaps)
        _test_system(name, recogniser, training, plan, outcome)
    return models


def _test_system(
    name: str,
    recogniser: SequenceRecogniser,
    training: SequenceTraining,
    plan: SequencePlan,
    outcome: Outcome,
) -> None:
    """Section 5: the validation, in which each fold learns everything afresh."""
    recipe = plan.recipe
    corpus, folds_by_protocol = plan.groups[name]
    for protocol, folds in folds_by_protocol.items():
        keys = recipe.protocols[protocol].model_dump(exclude_defaults=True)
        title = f"Testing {name} under {protocol}"
        result = cross_validate(recogniser, corpus, cv=folds, title=title, prepared=training, **keys)
        add_result(outcome, ResultKey(name, TASK, protocol), result)
        if (name, protocol) == (next(iter(plan.groups)), recipe.main_protocol):
            add_example(outcome, training.data, result)
        # Beyond the paper: the same models on recordings with pauses and noise.
        for task, conditions in recipe.splicing.tests.items():
            harder = training.test_with_pauses(result, conditions, f"Testing {name} on {task}")
            add_result(outcome, ResultKey(name, task, protocol), harder)


def add_corpus(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    """Add to the outcome what the paper's Tables 2 and 3 and its Figure 2 are made from."""
    sequences = [list_emotions(item) for item in corpus.utterances]
    genders = [item.gender or "unknown" for item in corpus.utterances]
    outcome.add_rows(
        "items",
        pd.DataFrame({"transitions": [len(sequence) - 1 for sequence in sequences], "gender": genders}),
    )
    outcome.add_rows(
        "transitions",
        pd.DataFrame([pair for sequence in sequences for pair in pairwise(sequence)], columns=["from", "to"]),
    )
    _add_rates(outcome, recipe, corpus)
    _add_notes(outcome, recipe, corpus)


def find_items_with_gaps(corpus: Dataset) -> set[str]:
    """Find the ids of the wholly labelled items in which the detector finds time without speech."""
    wholes = [[[0, seconds]] for seconds in (corpus.samples / corpus.rate).tolist()]
    whole = np.flatnonzero(
        [
            times.tolist() == all_of_it
            for times, all_of_it in zip(find_labelled_times(corpus), wholes, strict=True)
        ]
    )
    detected = zip(whole.tolist(), detect_turn_times(corpus.take(whole).speech), strict=True)
    return {corpus.utterances[item].id for item, times in detected if times.tolist() != wholes[item]}


def add_fitted(
    outcome: Outcome,
    name: str,
    corpus: Dataset,
    recordings: CodedRecordings,
    system: SequenceSystem,
    gaps: set[str],
) -> None:
    """Add to the outcome what `predict` gives for the corpus.

    Only items with `gaps` are measured again for it.
    """
    again = np.flatnonzero([item.id in gaps for item in corpus.utterances])
    rows = system.predict_coded(recordings, np.setdiff1d(np.arange(len(corpus)), again))
    if len(again):
        others = system.predict(corpus.take(again).speech)
        rows = pd.concat([rows, others.assign(utterance=again[others["utterance"]])])
    outcome.add_fitted(name, corpus, rows.sort_values("utterance", kind="stable", ignore_index=True))


def add_result(outcome: Outcome, cell: ResultKey, result: CrossValidation) -> None:
    """Add to the outcome one test's scores, its timelines and what its folds tuned."""
    outcome.add_result(cell, result)
    if cell.task == TASK:
        where = {"system": cell.system, "protocol": cell.protocol}
        rows = to_file_time(result.timelines.filter(regex="^(?!(id|familiar)$)"), result.data)
        outcome.add_rows("segments", rows.filter(regex="^(?!score_)"), **where)
        outcome.add_rows("scores", rows.drop(columns=["valence", "arousal"]), **where)
        outcome.add_rows(
            "choices",
            pd.DataFrame([{"fold": fold.fold, **fold.choices} for fold in result.fold_results]),
            **where,
        )


def add_example(outcome: Outcome, data: TrainingSet, result: CrossValidation) -> None:
    """Add to the outcome the first tested recording with the most emotions, however it was recognised."""
    corpus, recordings = result.data, data.recordings
    lengths, period = recordings.frames.lengths, recordings.grid.period
    variety = [len(set(item.emotions)) * bool(lengths[n]) for n, item in enumerate(corpus.utterances)]
    tested = ((fold.details, item) for fold in result.fold_results for item in fold.items)
    (system, rows), item = max(tested, key=lambda pair: variety[pair[1]])
    if not (frames := int(lengths[item])):
        return
    centres = np.linspace(0, frames - 1, min(MOST_POINTS, 2 + int(4 * frames * period))).astype(int)
    reach = max(round(PATH_SECONDS / period / 2), frames // MOST_POINTS)
    windows = Segments.from_rows([(item, max(0, at - reach), min(frames, at + reach), 0) for at in centres])
    path = system.tabulate(recordings, windows, data.phrases)
    moments = recordings.segments_to_seconds(replace(windows, start=centres, stop=centres + 1))[:, 0]

    offset, times = corpus.offsets[item], ["start", "end"]
    truth = pd.DataFrame(make_timelines(corpus)[item])
    recognised = rows.loc[rows["utterance"] == item, [*times, "label"]]
    for row, spans in (("labelled", truth), ("recognised", recognised)):
        outcome.add_rows(
            "example", spans.assign(**(spans[times] + offset)), id=corpus.utterances[item].id, row=row
        )
    outcome.add_rows("path", path[["valence", "arousal"]].assign(time=offset + moments))


def _add_rates(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    recordings = CodedRecordings.from_turns(
        TurnBatch.from_dataset(corpus), corpus.speech.names, recipe.features, recipe.model.states
    )
    spans, source = make_timelines(corpus), "transcripts"
    rates = [
        (phrase.emotion, phrase.rate)
        for index, item in enumerate(corpus.utterances)
        for phrase in find_phrases(item, spans[index], recordings, index)
        if phrase.emotion
    ]
    if not rates:
        labels = sorted({span.label for timeline in spans for span in timeline})
        truth, source = recordings.timelines_to_segments(spans, labels), "audio"
        rates = [
            (
                labels[label],
                measure_syllable_rate(recordings.contours[item][start:stop]) / USUAL_SYLLABLES_PER_WORD,
            )
            for item, start, stop, label in zip(
                truth.utterance, truth.start, truth.stop, truth.label, strict=True
            )
        ]
    outcome.add_rows("rates", pd.DataFrame(rates, columns=["emotion", "rate"]), source=source)


def _add_notes(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    if recipe.splicing.tests:
        outcome.notes.append(
            f"For {', '.join(recipe.splicing.tests)}, the test speakers' utterances were spliced anew, with "
            "pauses and under synthetic noise, and the recogniser had to find the speech."
        )
    labelled = sum(end - start for timeline in make_timelines(corpus) for start, end, _ in timeline)
    unlabelled = 1 - labelled * corpus.rate / corpus.samples.sum()
    if unlabelled > 0.005 and not all(map(has_pauses, corpus.utterances)):
        outcome.notes.append(
            f"Time without a label, {100 * unlabelled:.1f} % of the audio, is neither heard nor scored. "
            "The recogniser is thus told where each turn starts and ends."
        )
    if make_current_engine().reads_templates:
        outcome.notes.append(
            "HTK trained and decoded; tuning, rescoring and valence use built-in likelihoods of its models."
        )
