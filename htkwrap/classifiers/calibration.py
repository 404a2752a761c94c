"""A fitted classifier with calibrated probabilities, and how familiar its input is.

Its probabilities hold for new speakers, and fall as the input moves away from the training data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.predictors import Predictor, standardise
from htkwrap.core.arrays import Arrays, Floats, Ints, Mask
from htkwrap.core.stored import stored
from htkwrap.evaluation.tasks import name_classes
from htkwrap.measures.table import Table, compute_moments

MAX_EXAMPLES = 2000  # that describe the training data
MAX_AXES = 64
# In any direction, of standardised values: for many measures, and for so few that every axis is known.
LEAST_VARIANCE, LEAST_KNOWN_VARIANCE = 0.1, 0.01
FAMILIAR = 0.97  # the share of held-out speakers' utterances that lie within the limit

Folds = Sequence[tuple[Ints, Ints]]  # the training rows and the test rows of each

# Trust falls between these novelties: of the measures, and of the recording conditions.
DOUBTFUL, HOPELESS = 0.5, 10.0
OTHER_STUDIO = (0.25, 0.75)
LEAST_TRUST = 0.01  # so that the order of the classes still shows
MOST_LEFT_OUT = 0.2  # of the data: how far the learning curve is extrapolated
LOG_FACTORS = (-20.0, 20.0)  # the range searched

FEW = 15  # speakers; these get more inner folds, whose models are then nearly as good as the final one
HELD_OUT = 300  # examples; enough for one factor


@stored("spread", "mean scale axes variances rest")
@dataclass(frozen=True, eq=False)
class Spread:
    """Describes the training data by a Gaussian: their principal axes, and one variance for all others."""

    mean: Floats  # (measures,)
    scale: Floats
    axes: Floats  # (measures, axes), of standardised values
    variances: Floats  # (axes,)
    rest: float

    @classmethod
    def fit(cls, values: Floats, rows: Ints) -> Self:
        """Fit to a sample of the given rows of (examples, measures) `values`."""
        from sklearn.utils.extmath import randomized_svd

        values = values[np.random.default_rng(0).permutation(rows)[:MAX_EXAMPLES]]
        mean, scale = compute_moments(values)
        scaled = standardise(values, mean, scale, np.float32)
        count = max(1, min(MAX_AXES, len(values) // 4, values.shape[1]))
        if values.shape[1] > MAX_AXES:
            _, singular, axes = randomized_svd(scaled, count, n_iter=2, random_state=0)
        else:
            squares, vectors = np.linalg.eigh(scaled.T @ scaled)
            singular, axes = np.sqrt(squares[::-1][:count].clip(min=0)), vectors.T[::-1][:count]
        variances, total = singular**2 / len(values), np.vecdot(scaled, scaled).mean(dtype=float)
        least = LEAST_KNOWN_VARIANCE if count == len(mean) else LEAST_VARIANCE
        rest = max(least, float(total - variances.sum()) / max(1, len(mean) - count))
        return cls(mean, scale, axes.T, variances.clip(min=rest), rest)

    def compute_distances(self, values: Floats) -> Floats:
        """Compute the log of each row's mean squared Mahalanobis distance, over the measures that it has."""
        scaled = standardise(values, self.mean, self.scale).clip(-1e6, 1e6)
        along = (scaled @ self.axes) ** 2
        across = ((scaled**2).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        present = (~np.isnan(values)).sum(axis=1).clip(min=1)
        return np.asarray(np.log((along @ (1 / self.variances) + across / self.rest) / present + 1e-3))


@stored("familiarity", "spread typical limit")
@dataclass(frozen=True, eq=False)
class Familiarity:
    """Judges whether input lies as near the training data as held-out speakers did."""

    spread: Spread
    typical: float  # the median distance of held-out speakers
    limit: float  # of familiar distances

    @classmethod
    def fit(cls, table: Table, rows: Ints, folds: Folds) -> tuple[Self, Floats]:
        """Fit to those `rows` of a table.

        Also return the distance of each fold's test rows from its training rows, fold after fold.
        """
        spread = Spread.fit(table.values, rows)
        held_out = [
            table.map_rows(Spread.fit(table.values, train).compute_distances, test) for train, test in folds
        ]
        distances = np.concatenate(held_out or [table.map_rows(spread.compute_distances, rows)])
        typical, limit = np.quantile(distances, [0.5, FAMILIAR], method="higher").tolist()
        return cls(spread, typical, max(limit, typical + 0.1)), distances

    def compute_novelty(self, distances: Floats) -> Floats:
        """Rescale distances, so that up to the typical one they are 0, and at the limit 1."""
        return np.asarray((distances - self.typical).clip(min=0) / (self.limit - self.typical))

    def judge(self, table: Table, rows: Ints) -> tuple[Floats, Mask]:
        """Return each row's distance, and whether it is familiar. A row without any measure is not."""
        distances = table.map_rows(self.spread.compute_distances, rows)
        return distances, np.asarray((distances <= self.limit) & ~table.is_blank[rows])


@stored("confidence", "familiarity skill factor kept priors", version=3, added={"priors": None})
@dataclass(frozen=True, eq=False)
class Confidence:
    """Turns scores into probabilities: their softmax, flattened as far as the input is unfamiliar.

    For each utterance, `distances` says how far its measures lie from the training data, and
    `conditions_novelty` how new its recording conditions are.
    """

    familiarity: Familiarity | None  # of the measures
    skill: float  # on held-out speakers: 0 is chance, 1 is no error
    factor: float  # on the scores
    kept: float | None = None  # the trust that is left on another corpus; in version 1, half the skill
    priors: Floats | None = None  # the classes' shares in a random sample, to which doubt leads; else equal

    def calibrate(
        self, scores: Floats, truth: Ints, distances: Floats, conditions_novelty: Floats, left_out: float
    ) -> Self:
        """Return a copy whose mean probability for the predicted class is the held-out accuracy.

        `scores` and `truth` are of held-out speakers. `left_out` is the share of the data that the models
        behind the `scores` went without.
        """
        from scipy.optimize import brentq

        chance = 1 / scores.shape[1]
        # One more example, a guess, keeps a small sample without errors from claiming certainty.
        accuracy = float(np.sum(scores.argmax(axis=1) == truth) + chance) / (len(scores) + 1)
        unscaled = replace(self, skill=max(0.0, accuracy - chance) / (1 - chance), factor=1.0)
        # The final model also learns from what each fold left out. That gains most halfway to perfection.
        accuracy += min(left_out, MOST_LEFT_OUT) * unscaled.skill * (1 - accuracy)
        trust, growth = unscaled._compute_doubts(distances, conditions_novelty)
        by_default = chance if self.priors is None else self.priors[scores.argmax(axis=1), None]
        deficits = (scores - scores.max(axis=1, keepdims=True)) / growth

        def mean_probability(log_factor: float) -> float:
            highest = 1 / np.exp(deficits * np.exp(log_factor)).sum(axis=1, keepdims=True)
            return float(np.mean(trust * highest + (1 - trust) * by_default))

        lowest, highest = map(mean_probability, LOG_FACTORS)
        if not highest - lowest > 1e-6:  # the scores are all equal
            return unscaled
        # Near the upper end only an enormous factor gains anything, and every doubt would be lost.
        margin = 0.02 * (highest - lowest)
        target = np.clip(accuracy, lowest + margin, highest - margin)
        log_factor = brentq(lambda log_factor: mean_probability(log_factor) - target, *LOG_FACTORS)
        return replace(unscaled, factor=float(np.exp(log_factor)))

    def compute_probabilities(self, scores: Floats, distances: Floats, conditions_novelty: Floats) -> Floats:
        """Compute (utterances, classes) of probabilities. Without `priors` they rank as the `scores` do."""
        trust, growth = self._compute_doubts(distances, conditions_novelty)
        doubted = (1 - trust) / scores.shape[1] if self.priors is None else (1 - trust) * self.priors
        return np.asarray(trust * softmax(scores * self.factor / growth, axis=1) + doubted)

    def _compute_doubts(self, distances: Floats, conditions_novelty: Floats) -> tuple[Floats, Floats]:
        """Return two columns: the trust, and how much mere distance inflates linear scores."""
        kept = self.kept or max(LEAST_TRUST, self.skill / 2)
        trust, growth = (
            np.interp(conditions_novelty, OTHER_STUDIO, [1, kept]),
            np.ones(len(conditions_novelty)),
        )
        if self.familiarity:
            novelty = self.familiarity.compute_novelty(distances)
            trust = np.minimum(trust, np.interp(novelty, [DOUBTFUL, 1, HOPELESS], [1, kept, LEAST_TRUST]))
            growth = np.exp((distances - self.familiarity.typical).clip(min=0) / 2)
        return trust[:, None], growth[:, None]


@stored("decision", "predictor labels neutral confidence familiarity conditions", version=2)
@dataclass(frozen=True)
class CalibratedPredictor:
    """A fitted classifier or regressor, with what it needs to say how sure it is."""

    predictor: Predictor
    labels: Sequence[Any]  # none for a regression
    neutral: str | None = None
    confidence: Confidence | None = None
    familiarity: Familiarity | None = None  # of the measures, for a regression
    conditions: Familiarity | None = None  # of the recordings

    @classmethod
    def fit(
        cls,
        learn: Callable[[Examples], Predictor],
        examples: Examples,
        neutral: str | None,
        recorded: Floats | None,
        kept: float,
        final: bool,
    ) -> Self:
        """Have `learn` fit a predictor to the examples, and calibrate it on speakers held out from them.

        `recorded` has the pool's recording conditions, and `kept` is as for `Confidence`. One of many folds
        holds out only one part to calibrate on. The `final` model holds out each part in turn, and also
        learns which measures are familiar.
        """
        predictor, labels = learn(examples), list(examples.pool.labels)
        if not final and not labels:
            return cls(predictor, labels)
        if final or examples.by_corpus:  # one corpus alone may have a single class
            inner = list(examples.split_inner_folds(10 if len(set(examples.people)) < FEW else 5))
        else:
            inner = list(islice(examples.split_inner_folds(max(3, len(examples) // HELD_OUT)), 1))
        folds = [(train.rows, test.rows) for train, test in inner]
        familiarity = conditions = None
        distances: Floats = np.zeros(sum(len(test) for _, test in inner))
        conditions_novelty = distances
        if final and examples.table.columns:
            familiarity, distances = Familiarity.fit(examples.table, examples.rows, folds)
        if recorded is not None:
            conditions, conditions_novelty = Familiarity.fit(Table.of(recorded), examples.rows, folds)
            conditions_novelty = conditions.compute_novelty(conditions_novelty)
        if not labels:
            return cls(predictor, labels, familiarity=familiarity, conditions=conditions)
        confidence = Confidence(familiarity, skill=0.5, factor=1.0, kept=kept, priors=examples.priors)
        if inner:  # or else the scores stand as they are
            scores = np.vstack(
                [
                    test.compute_scores(predictor if len(train) == len(examples) else learn(train))
                    for train, test in inner
                ]
            )
            left_out = 1 - float(np.mean([len(train) for train, _ in inner])) / len(examples)
            truth = np.concatenate([test.truth for _, test in inner])
            confidence = confidence.calibrate(scores, truth, distances, conditions_novelty, left_out)
        return cls(predictor, labels, neutral, confidence, conditions=conditions)

    def predict(self, table: Table, rows: Ints, recorded: Floats | None) -> Arrays:
        """Predict for some `rows` of a table, and return named columns.

        `recorded` has the recording conditions of all of its rows.
        """
        scores = table.map_rows(self.predictor.compute_scores, rows)
        distances: Floats = np.zeros(len(scores))
        conditions_novelty = distances
        familiar: Arrays = {}
        if self.conditions and recorded is not None:
            conditions_novelty = self.conditions.compute_novelty(
                self.conditions.spread.compute_distances(recorded[rows])
            )
        if familiarity := self.confidence.familiarity if self.confidence else self.familiarity:
            distances, known = familiarity.judge(table, rows)
            familiar = {"familiar": known & (conditions_novelty <= OTHER_STUDIO[1])}
        if not self.labels:
            return {"predicted": scores[:, 0].round(6), "value": scores[:, 0], **familiar}
        probabilities = (
            self.confidence.compute_probabilities(scores, distances, conditions_novelty)
            if self.confidence
            else softmax(scores, axis=1)
        )
        has_priors = self.confidence is not None and self.confidence.priors is not None
        return {
            "predicted": name_classes(self.labels, (probabilities if has_priors else scores).argmax(axis=1)),
            "probability": probabilities.max(axis=1),
            **familiar,
            **{f"p_{label}": column for label, column in zip(self.labels, probabilities.T, strict=True)},
        }
