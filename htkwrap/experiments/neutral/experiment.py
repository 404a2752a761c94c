"""The first paper, from top to bottom."""

from functools import partial

import numpy as np

from htkwrap.experiments.neutral.front import Front
from htkwrap.experiments.neutral.phones import labelled_segments
from htkwrap.experiments.neutral.plan import NeutralPlan
from htkwrap.experiments.neutral.system import NeutralSystem
from htkwrap.experiments.neutral.tables import add_decisions, add_measures, add_notes, add_segments
from htkwrap.experiments.neutral.trial import Trial
from htkwrap.experiments.outcome import Cell, Outcome, Setup
from htkwrap.frames import Frames
from htkwrap.hmm.decoding import decode
from htkwrap.hmm.training import train
from htkwrap.models import Network
from htkwrap.runtime.context import each_of


def run(plan: NeutralPlan, outcome: Outcome) -> dict[str, NeutralSystem]:
    """Fills `outcome`, and returns the systems as trained on the whole corpus."""
    recipe, reference, systems = plan.recipe, plan.reference, {}
    codings = {name: recipe.features[name] for streams in recipe.streams.values() for name in streams}

    # Section 2: one HMM for each broad phonetic class of the neutral reference.
    neutral = {
        name: each.extract(reference.speech, f"Coding the reference's {name}")
        for name, each in codings.items()
    }
    outcome.setups = {stream: _train(plan, stream, frames) for stream, frames in neutral.items()}
    emotional = {name: each.extract(plan.corpus.speech, f"Coding {name}") for name, each in codings.items()}

    for system, streams in recipe.streams.items():
        unfitted = Front(
            codings={stream: codings[stream] for stream in streams},
            models={stream: outcome.setups[stream].models for stream in streams},
            decibels=0.0,
            measures=list(dict.fromkeys(recipe.measures)),
            silence=recipe.reference.silence,
            groups=recipe.reference.pooling,
        )
        trial = Trial(plan, emotional, unfitted)

        # Section 3: the scores of the emotional speech, at the reference's level, beside the reference's own.
        front = trial.front
        for stream, models in front.models.items():
            found, held_out = front.segments(stream, emotional[stream]), None
            if reference.held_out.any():
                frames = neutral[stream].take(np.flatnonzero(reference.held_out))
                held_out = decode(models, frames, Network.loop(len(models.names)))
            add_segments(outcome, system, stream, trial, found, held_out)
        add_measures(outcome, system, plan.corpus, trial.table)
        add_notes(outcome, recipe, front)

        # Section 4: the discriminant analysis. Folds come last, so that forked workers inherit all imports.
        if final := trial.final():
            systems[system], table = final
            outcome.add_fitted(system, plan.corpus, systems[system].classify(table))
        for protocol, folds in plan.folds.items():
            trial.decode_gains(protocol)
            results = each_of(f"Testing {system} under {protocol}", partial(trial.test, protocol), folds)
            for task in plan.tasks:
                add_decisions(outcome, Cell(system, task, protocol), trial, [each[task] for each in results])
    return systems


def _train(plan: NeutralPlan, stream: str, frames: Frames) -> Setup:
    recipe, reference, coding = plan.recipe, plan.reference, plan.recipe.features[stream]
    training, names = np.flatnonzero(~reference.held_out), list(recipe.reference.classes)
    phones = labelled_segments(recipe.reference, reference.take(training), coding.grid(reference.rate))
    frames = frames.take(training)
    models, curve = train(names, frames, phones, phones, recipe.model, f"Training {stream}")
    tau = recipe.adaptation.tau if recipe.adaptation else None
    return Setup(coding, models, phones, Network.loop(len(names)), curve, tau)
