"""The second paper, from top to bottom."""

from dataclasses import replace
from functools import partial

import numpy as np

from htkwrap.evaluation.folds import Fold
from htkwrap.experiments.outcome import Cell, Outcome, Setup
from htkwrap.experiments.sequence import tuning
from htkwrap.experiments.sequence.material import Material
from htkwrap.experiments.sequence.plan import SequencePlan
from htkwrap.experiments.sequence.rates import phrases_of, syllables_per_word
from htkwrap.experiments.sequence.system import SequenceSystem, Space
from htkwrap.experiments.sequence.tables import add_corpus_tables, add_example, add_notes
from htkwrap.experiments.sequence.training import TrainingSet
from htkwrap.experiments.sequence.truth import frame_mask, labelled_segments, timelines
from htkwrap.experiments.sequence.validation import Tested, add_validation
from htkwrap.hmm.engines import current_engine
from htkwrap.hmm.training import Training
from htkwrap.runtime.context import current, each_of


def run(plan: SequencePlan, outcome: Outcome) -> dict[str, SequenceSystem]:
    """Fills `outcome`, and returns the systems as trained on the whole corpus."""
    recipe, corpus, systems = plan.recipe, plan.corpus, {}

    # Section 2: the data.
    whole = Material.of(corpus.speech, recipe.features)
    grid, spans, voices = whole.grid, timelines(corpus), whole.contours(np.arange(len(corpus)))
    masks = [frame_mask(each, len(voice), grid) for each, voice in zip(spans, voices, strict=True)]
    labelled = replace(whole, eligible=masks)
    phrases = [phrases_of(*each, grid) for each in zip(corpus.utterances, spans, voices, strict=True)]
    add_corpus_tables(outcome, corpus, labelled, phrases)
    add_notes(outcome, recipe, labelled, current_engine().reads_templates)

    # Sections 3 and 4: the combined, female and male models.
    for system, (items, labels, protocols) in plan.groups.items():
        data = TrainingSet(
            recipe=recipe,
            material=labelled,
            labels=labels,
            truth=labelled_segments(corpus, grid, labels),
            speakers=corpus.column("speaker"),
            twins=corpus.twins,
            phrases=phrases,
            items=items[~corpus.held_out[items]],
        )
        with current().progress.task(f"Training {system} on all of its speakers", 1):
            final, (models, curve) = learn(data)
        systems[system], coding = final, next(iter(recipe.features.values()))
        outcome.setups[system] = Setup(coding, models, data.kept_truth(data.items), final.network, curve)
        outcome.add_fitted(system, corpus, final.timelines(whole, items))

        # Section 5: the validation, in which each fold learns everything afresh.
        for protocol, folds in protocols.items():
            tested = each_of(f"Testing {system} under {protocol}", partial(_test, data), folds)
            add_validation(outcome, Cell(system, "sequence", protocol), corpus, tested)
            if system == next(iter(plan.groups)) and protocol == recipe.main_protocol:
                add_example(outcome, corpus, data, tested)
    return systems


def learn(data: TrainingSet) -> tuple[SequenceSystem, Training]:
    recipe = data.recipe

    # Sections 3.1 and 3.2: one HMM for each emotion, on the frames that are louder than the threshold.
    threshold, training = data.threshold, data.train(data.items)

    # The outlook: a history model, and further evidence for or against the recogniser's hypothesis.
    rehearsals = tuning.rehearse(data, training.models)
    choice = tuning.best_network(data, rehearsals)
    network = data.networks(data.items)[choice]
    rescorer = tuning.best_rescorer(data, recipe.rescoring, rehearsals, choice) if recipe.rescoring else None

    # Section 4: valence from the likelihoods, and arousal from the speaking rate.
    space = Space(
        np.array([recipe.valence.get(label, np.nan) for label in data.labels], float),
        tuning.sharpness(data, rehearsals),
        syllables_per_word([phrase for item in data.items for phrase in data.phrases[item]]),
        recipe.full_arousal,
    )
    silence = recipe.silence.method
    return SequenceSystem(
        recipe.features, silence, threshold, training.models, network, rescorer, space
    ), training


def _test(data: TrainingSet, fold: Fold) -> Tested:
    system, _ = learn(replace(data, items=fold.train))
    return Tested(fold, system, system.timelines(data.material, fold.test, data.phrases))
