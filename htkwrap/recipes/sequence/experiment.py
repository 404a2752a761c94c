"""Runs the second paper from top to bottom, and gathers its tables for the report."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from htkwrap.core.hmms import Segments
from htkwrap.data.dataset import Dataset
from htkwrap.data.turns import Turns, emotions_of, has_pauses, labelled_times, speech_times, timelines
from htkwrap.evaluation.folds import final_items
from htkwrap.evaluation.results import CrossValidation
from htkwrap.hmm.engines import current_engine
from htkwrap.hmm.replay import write_replay
from htkwrap.hmm.training import Training
from htkwrap.model.cross_validation import cross_validate
from htkwrap.model.model import Model
from htkwrap.model.preparation import measuring_once, prepare_training
from htkwrap.recipes.outcome import Cell, Outcome, Setup, in_file_time
from htkwrap.recipes.sequence.plan import TASK, SequencePlan, SequenceRecipe
from htkwrap.sequence.recogniser import SequenceRecogniser
from htkwrap.sequence.recordings import USUAL_SYLLABLES_PER_WORD, Recordings, phrases_of, syllable_rate
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet

PATH_SECONDS = 1.5  # each point of a path through the space sums up this much
MOST_POINTS = 400


def make_recogniser(recipe: SequenceRecipe) -> SequenceRecogniser:
    """Make the estimator that a recipe describes."""
    settings = {name: getattr(recipe, name) for name in RecogniserSettings.model_fields}
    return SequenceRecogniser(**settings, keep_apart=recipe.apart)


def run(plan: SequencePlan, outcome: Outcome, final: bool = True) -> dict[str, Model]:
    """Test each system, and put the results into `outcome`. With `final`, also return the models to save."""
    # Section 2: the data.
    add_corpus(outcome, plan.recipe, plan.corpus)
    gaps = with_gaps(plan.corpus) if final else set()
    models = {}
    for name in plan.groups:
        with measuring_once():
            if final:
                models[name] = _fit_model(name, plan, outcome, gaps)
            _test_system(name, plan, outcome)
    return models


def _fit_model(name: str, plan: SequencePlan, outcome: Outcome, gaps: set[str]) -> Model:
    """Sections 3 and 4: train the combined, the female or the male models on all of their speakers."""
    recogniser = make_recogniser(plan.recipe)
    corpus, folds = plan.groups[name]
    subset = final_items(plan.recipe.protocols, folds, corpus)
    model = Model(recogniser).fit(corpus, subset=subset, title=f"Training {name} on all of its speakers")
    system, data, history = prepare_training(recogniser, corpus, None, plan.recipe.seed).system(subset)
    add_setup(outcome, name, data, system, history)
    add_fitted(outcome, name, corpus, data.recordings, system, gaps)
    return model


def _test_system(name: str, plan: SequencePlan, outcome: Outcome) -> None:
    """Section 5: the validation, in which each fold learns everything afresh."""
    recipe = plan.recipe
    recogniser = make_recogniser(recipe)
    corpus, folds_by_protocol = plan.groups[name]
    for protocol, folds in folds_by_protocol.items():
        keys = recipe.protocols[protocol].model_dump(exclude_defaults=True)
        result = cross_validate(
            recogniser, corpus, cv=folds, title=f"Testing {name} under {protocol}", **keys
        )
        add_result(outcome, Cell(name, TASK, protocol), result)
        training = prepare_training(recogniser, corpus, None, recipe.seed)
        if (name, protocol) == (next(iter(plan.groups)), recipe.main_protocol):
            add_example(outcome, training.data, result)
        # Beyond the paper: the same models on recordings with pauses and noise.
        for task, conditions in recipe.splicing.tests.items():
            harder = training.with_pauses(result, conditions, f"Testing {name} on {task}")
            add_result(outcome, Cell(name, task, protocol), harder)


def add_corpus(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    """What Tables 2 and 3 and Figure 2 are made from."""
    sequences = [emotions_of(item) for item in corpus.utterances]
    genders = [item.gender or "unknown" for item in corpus.utterances]
    outcome.add(
        "items",
        pd.DataFrame({"transitions": [len(sequence) - 1 for sequence in sequences], "gender": genders}),
    )
    outcome.add(
        "transitions",
        pd.DataFrame([pair for sequence in sequences for pair in pairwise(sequence)], columns=["from", "to"]),
    )
    _add_rates(outcome, recipe, corpus)
    _add_notes(outcome, recipe, corpus)


def add_setup(
    outcome: Outcome, name: str, data: TrainingSet, system: SequenceSystem, training: Training
) -> None:
    coding, hmms = next(iter(system.features.values())), data.for_hmms
    replay = partial(
        write_replay, models=system.models, network=system.network, training=hmms, test=hmms.frames
    )
    outcome.setups[name] = Setup(
        coding, system.models, hmms.transcripts, system.network, training.curve, replay=replay
    )


def with_gaps(corpus: Dataset) -> set[str]:
    """The ids of the wholly labelled items in which the detector finds time without speech."""
    wholes = [[[0, seconds]] for seconds in (corpus.samples / corpus.rate).tolist()]
    whole = np.flatnonzero(
        [times.tolist() == own for times, own in zip(labelled_times(corpus), wholes, strict=True)]
    )
    found = zip(whole.tolist(), speech_times(corpus.take(whole).speech), strict=True)
    return {corpus.utterances[item].id for item, times in found if times.tolist() != wholes[item]}


def add_fitted(
    outcome: Outcome,
    name: str,
    corpus: Dataset,
    recordings: Recordings,
    system: SequenceSystem,
    gaps: set[str],
) -> None:
    """As `predict` gives them. Only the items with `gaps` need to be measured again for that."""
    again = np.flatnonzero([item.id in gaps for item in corpus.utterances])
    rows = system.timelines(recordings, np.setdiff1d(np.arange(len(corpus)), again))
    if len(again):
        others = system.apply(corpus.take(again).speech)
        rows = pd.concat([rows, others.assign(utterance=again[others["utterance"]])])
    outcome.add_fitted(name, corpus, rows.sort_values("utterance", kind="stable", ignore_index=True))


def add_result(outcome: Outcome, cell: Cell, result: CrossValidation) -> None:
    outcome.add_result(cell, result)
    if cell.task == TASK:
        where = {"system": cell.system, "protocol": cell.protocol}
        rows = in_file_time(result.timelines.filter(regex="^(?!(id|familiar)$)"), result.data)
        outcome.add("segments", rows.filter(regex="^(?!score_)"), **where)
        outcome.add("scores", rows.drop(columns=["valence", "arousal"]), **where)
        outcome.add(
            "choices",
            pd.DataFrame([{"fold": trial.fold, **trial.choices} for trial in result.trials]),
            **where,
        )


def add_example(outcome: Outcome, data: TrainingSet, result: CrossValidation) -> None:
    """The first tested recording with the most emotions, however well it was recognised."""
    corpus, recordings = result.data, data.recordings
    lengths, period = recordings.frames.lengths, recordings.grid.period
    variety = [len(set(item.emotions)) * bool(lengths[n]) for n, item in enumerate(corpus.utterances)]
    trials = ((trial.details, item) for trial in result.trials for item in trial.items)
    (system, rows), item = max(trials, key=lambda trial: variety[trial[1]])
    if not (frames := int(lengths[item])):
        return
    centres = np.linspace(0, frames - 1, min(MOST_POINTS, 2 + int(4 * frames * period))).astype(int)
    reach = max(round(PATH_SECONDS / period / 2), frames // MOST_POINTS)
    windows = Segments.from_rows([(item, max(0, at - reach), min(frames, at + reach), 0) for at in centres])
    path = system.describe(recordings, windows, data.phrases)
    moments = recordings.seconds(replace(windows, start=centres, stop=centres + 1))[:, 0]

    offset, times = corpus.offsets[item], ["start", "end"]
    truth = pd.DataFrame(timelines(corpus)[item])
    found = rows.loc[rows["utterance"] == item, [*times, "label"]]
    for row, spans in (("labelled", truth), ("recognised", found)):
        outcome.add(
            "example", spans.assign(**(spans[times] + offset)), id=corpus.utterances[item].id, row=row
        )
    outcome.add("path", path[["valence", "arousal"]].assign(time=offset + moments))


def _add_rates(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    recordings = Recordings.of(Turns.of(corpus), corpus.speech.names, recipe.features, recipe.model.states)
    spans, source = timelines(corpus), "transcripts"
    rates = [
        (phrase.emotion, phrase.rate)
        for index, item in enumerate(corpus.utterances)
        for phrase in phrases_of(item, spans[index], recordings, index)
        if phrase.emotion
    ]
    if not rates:
        labels = sorted({span.label for each in spans for span in each})
        truth, source = recordings.labelled(spans, labels), "audio"
        rates = [
            (labels[label], syllable_rate(recordings.contours[item][start:stop]) / USUAL_SYLLABLES_PER_WORD)
            for item, start, stop, label in zip(
                truth.utterance, truth.start, truth.stop, truth.label, strict=True
            )
        ]
    outcome.add("rates", pd.DataFrame(rates, columns=["emotion", "rate"]), source=source)


def _add_notes(outcome: Outcome, recipe: SequenceRecipe, corpus: Dataset) -> None:
    if any(each.sequences for each in recipe.keyed_corpora.values()):
        outcome.notes.append(
            "The sequences are spliced from separate utterances, so their changes are artificial."
        )
    if recipe.splicing.tests:
        outcome.notes.append(
            f"For {', '.join(recipe.splicing.tests)}, the test speakers' utterances were spliced anew, with "
            "pauses and under synthetic noise, and the recogniser had to find the speech."
        )
    labelled = sum(end - start for timeline in timelines(corpus) for start, end, _ in timeline)
    unlabelled = 1 - labelled * corpus.rate / corpus.samples.sum()
    if unlabelled > 0.005 and not all(map(has_pauses, corpus.utterances)):
        outcome.notes.append(
            f"Time without a label, {100 * unlabelled:.1f} % of the audio, is neither heard nor scored. "
            "The recogniser is thus told where each turn starts and ends."
        )
    if current_engine().reads_templates:
        outcome.notes.append(
            "HTK trained and decoded; tuning, rescoring and valence use built-in likelihoods of its models."
        )
