"""One system on the emotional corpus. Gain, adaptation and classifier are all fitted inside the fold."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from htkwrap.arrays import Arrays, Ints
from htkwrap.estimators.fitting import Examples, choices, fit, searched
from htkwrap.evaluation.folds import Fold
from htkwrap.experiments.neutral.front import Front
from htkwrap.experiments.neutral.given import NOT_FROM_AUDIO, Given
from htkwrap.experiments.neutral.plan import NeutralPlan, Task
from htkwrap.experiments.neutral.system import NeutralSystem
from htkwrap.frames import Frames
from htkwrap.hmm.training import adapt
from htkwrap.measures.importance import without_each
from htkwrap.measures.table import Table
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest


@dataclass(frozen=True, eq=False)
class Trial:
    plan: NeutralPlan
    frames: dict[str, Frames]
    unfitted: Front

    @cached_property
    def everyone(self) -> Ints:
        return np.flatnonzero(~self.plan.corpus.held_out)

    @cached_property
    def front(self) -> Front:
        """Fitted on the whole corpus."""
        return self._fitted(self.everyone, self.everyone)

    @cached_property
    def table(self) -> Table:
        return self._measure(self.front, self.plan.given)

    def decode_gains(self, protocol: str) -> None:
        """Folds with the same gain share a decoding, and would else wait while one of them makes it."""
        if not self.plan.recipe.adaptation:
            fronts = (self._front_of(protocol, fold) for fold in self.plan.folds[protocol])
            for front in {front.decibels: front for front in fronts}.values():
                for stream in front.models:
                    front.segments(stream, self.frames[stream])

    def test(self, protocol: str, fold: Fold) -> dict[str, Arrays]:
        """For each task: the utterances tested, the classes found, and what the report needs besides."""
        corpus, recipe = self.plan.corpus, self.plan.recipe
        settings, explain = recipe.protocols[protocol], protocol == recipe.main_protocol
        front = self._front_of(protocol, fold)
        unchanged = not recipe.adaptation and front.decibels == self.front.decibels
        table = self.table if unchanged else self._measure(front, self.plan.given)
        if settings.normalise:
            table = table.by_speaker(corpus.column("speaker"))

        def classify(task: Task) -> Arrays:
            training, tested = self._examples(table, task, fold.train), fold.test[task.truth[fold.test] >= 0]
            chosen, test = searched(recipe.classifier, training, recipe.seed), table.take(tested)
            classifier = fit(chosen, training, recipe.seed)
            result = {
                "tested": tested,
                "found": classifier.scores(test.values).argmax(axis=1),
                "blank": np.isnan(test.values).all(axis=1),
                "choices": np.array(json.dumps(choices(recipe.classifier, chosen, classifier, table))),
            }
            if explain:
                result["without"] = without_each(classifier.scores, training.table, test, recipe.seed)
            return result

        key = digest([recipe.classifier, recipe.seed, explain, table, corpus.column("speaker"), corpus.twins])
        return {
            name: current().cache.arrays("classify", [key, fold, task], partial(classify, task))
            for name, task in self.plan.tasks.items()
        }

    def final(self) -> tuple[NeutralSystem, Table] | None:
        """Trained on the whole corpus, with the measures that need nothing but audio; and those measures."""
        recipe, tasks = self.plan.recipe, self.plan.tasks
        front = replace(
            self.front, measures=[each for each in self.front.measures if each not in NOT_FROM_AUDIO]
        )
        if not front.measures:
            return None
        table = self.table if front.measures == self.front.measures else self._measure(front, Given())

        classifiers = {
            name: fit(
                recipe.classifier, self._examples(table, task, self.everyone), recipe.seed, calibrate=True
            )
            for name, task in tasks.items()
        }
        labels = {name: task.labels for name, task in tasks.items()}
        neutral = {name: task.neutral for name, task in tasks.items() if task.neutral}
        return NeutralSystem(front, labels, classifiers, neutral), table

    def _front_of(self, protocol: str, fold: Fold) -> Front:
        whole = self.plan.recipe.protocols[protocol].level_from == "corpus"
        return self._fitted(self.everyone if whole else fold.train, fold.train)

    def _fitted(self, levelled: Ints, training: Ints) -> Front:
        """With the gain from the neutral speech among `levelled`, and adapted to that among `training`."""
        recipe, corpus, reference = self.plan.recipe, self.plan.corpus, self.plan.reference
        front = self.unfitted
        neutral = corpus.column("emotion") == recipe.corpus.neutral
        if recipe.audio.level == "neutral_rms":
            gain = reference.rms[~reference.held_out].mean() / corpus.rms[levelled[neutral[levelled]]].mean()
            # In tenths of a decibel, so that folds of nearly the same speakers share one decoding.
            front = replace(front, decibels=round(float(20 * np.log10(gain)), 1))
        if recipe.adaptation:
            own, models = training[neutral[training]], {}
            for stream, unadapted in front.models.items():
                labels = front.segments(stream, self.frames[stream]).take(own)
                frames = front.amplified(stream, self.frames[stream]).take(own)
                models[stream] = adapt(unadapted, frames, labels, recipe.adaptation.tau)
            front = replace(front, models=models)
        return front

    def _measure(self, front: Front, given: Given) -> Table:
        return front.measure(self.plan.corpus.speech, self.frames, given)

    def _examples(self, table: Table, task: Task, utterances: Ints) -> Examples:
        corpus = self.plan.corpus
        examples = Examples(table, task.truth, corpus.column("speaker"), corpus.twins, len(task.labels))
        return examples.take(utterances[task.truth[utterances] >= 0])
