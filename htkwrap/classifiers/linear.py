"""Fits our own linear classifiers: shrinkage LDA, the fused ridge, and two for pooled corpora."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve
from scipy.linalg.blas import ssyrk
from scipy.linalg.lapack import strtri
from sklearn.linear_model import Ridge

from htkwrap.classifiers.examples import Examples, Pool
from htkwrap.classifiers.predictors import Linear, Predictor, Standardised, standardise
from htkwrap.classifiers.standard import standardised
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.measures.table import compute_moments

SINGLE_PRECISION_FROM = 0.1  # shrinkage, which bounds the condition number
LEAST_VARIANCE = 1e-2  # of a fold's measure beside the pool's; subtraction would lose a smaller one
NO_VARIANCE = 1e-8  # along an axis of standardised measures
MOST_SUMS = 1 << 27  # numbers
ROWS_AT_ONCE = 1024

ENCODER_SHARE = 0.9  # of the variance, when pooled encoder frames stand beside other measures
LEAST_PENALTY = 1e-5  # of the total sum of squares; a smaller one would be lost in single precision
LEAST_LEFT = 0.01  # of a measure's sum of squares, after other folds' have been subtracted
SHRINKAGE = 1e-3  # of the discriminant

ORDINARY_SHARE = 2 / 3  # of the weight, for the corpora that have a single class or value
RANK = 1e-6  # of the largest variance of the targets: less is none

# For `fit_corpus_ridge`: of a class's weight, the share for the corpora that have only that class.
ORDINARY_SHARE_OF_CLASS = 1 / 3


def fit_lda(examples: Examples, seed: int, shrinkage: float | str | None = None) -> Predictor | None:
    """Fit a linear discriminant analysis with equal priors. Return None if nothing varies within classes.

    `shrinkage`, from 0 to 1 or "auto", draws the covariance towards the identity. The numbers are
    scikit-learn's. The code is ours so that a fold costs only the speakers whom it leaves out.

    >>> values, truth = np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([0, 0, 1, 1])
    >>> examples = Examples.from_arrays(values, truth, ["calm", "sad"])
    >>> fit_lda(examples, seed=0).compute_scores(np.array([[2.0], [3.0]])).argmax(axis=1).tolist()
    [0, 1]
    """
    single = isinstance(shrinkage, float) and SINGLE_PRECISION_FROM <= shrinkage < 1
    if single and _is_worth_summing(examples):
        pool = examples.pool
        if "sums" not in pool.shared:
            pool.shared["sums"] = ClassSums.from_pool(pool)
        if fitted := pool.shared["sums"].fit_lda(examples, shrinkage):
            return fitted  # type: ignore[no-any-return]
    return _fit_lda_to_values(examples, seed, np.float32 if single else float, shrinkage=shrinkage)


@standardised
def _fit_lda_to_values(values: Floats, truth: Ints, seed: int, shrinkage: float | str | None) -> Predictor:
    members, counts = np.eye(truth.max() + 1, dtype=values.dtype)[truth], np.bincount(truth)
    if isinstance(shrinkage, str) or shrinkage in (0, 1):
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        priors = np.full(len(counts), 1 / len(counts))
        return Linear.from_estimator(LinearDiscriminantAnalysis("lsqr", shrinkage, priors).fit(values, truth))
    means = members.T @ values / counts[:, None].astype(values.dtype)
    residuals = np.subtract(values, means[truth], out=values)
    if shrinkage is None:
        spread = np.sqrt(np.mean(residuals**2, axis=0))
        spread[spread == 0] = 1
        residuals /= spread * np.sqrt(len(truth))
        return _make_nearest_mean(means, _solve_least_norm(residuals, (means / spread).T) / spread[:, None])
    residuals /= np.sqrt(len(counts) * counts, dtype=values.dtype)[truth, None]
    ridge = shrinkage / (1 - shrinkage) * np.vecdot(residuals, residuals).sum(dtype=float) / values.shape[1]
    if len(values) < values.shape[1]:  # Woodbury's identity gives the smaller system
        dual = _solve_with_ridge(residuals @ residuals.T, ridge, residuals @ means.T)
        weights = (means.T - residuals.T @ dual.astype(values.dtype)) / ridge
    else:
        weights = _solve_with_ridge(residuals.T @ residuals, ridge, means.T)
    return _make_nearest_mean(means, weights.astype(float) / (1 - shrinkage))


@dataclass(frozen=True, eq=False)
class ClassSums:
    """Holds each class's sum, sum of squares and sum of outer products, over a whole standardised pool."""

    rows: Mask  # of the pool: those that have a class and all measures
    mean: Floats
    scale: Floats
    sums: Floats  # (classes, measures)
    squares: Floats
    products: Floats  # (classes, measures, measures): the upper triangles

    @classmethod
    def from_pool(cls, pool: Pool) -> Self:
        """Add up each class's rows, over the whole pool."""
        rows, width = _mark_summable(pool), len(pool.table.columns)
        values = pool.table.values
        mean, scale = (
            moment.astype(values.dtype) for moment in compute_moments(values, np.flatnonzero(rows))
        )
        sums, squares = np.zeros((2, pool.classes, width))
        summed = cls(rows, mean, scale, sums, squares, np.zeros((pool.classes, width, width), np.float32))
        for label, block in summed._standardise_by_class(pool, rows):
            sums[label] += block.sum(axis=0, dtype=float)
            squares[label] += np.square(block).sum(axis=0, dtype=float)
            _add_products(summed.products[label], 1, block)
        return summed

    def fit_lda(self, examples: Examples, shrinkage: float) -> Predictor | None:
        """Fit by subtracting the rest of the pool from the sums. Return None if that would be inexact."""
        pool, counts = examples.pool, np.bincount(examples.truth, minlength=examples.classes)
        absent, shares = self.rows.copy(), 1 / (pool.classes * counts)
        absent[examples.rows] = False
        sums, squares = self.sums.copy(), self.squares.sum(axis=0)
        varies = squares > 1
        covariance = np.tensordot(shares.astype(np.float32), self.products, 1)
        for label, block in self._standardise_by_class(pool, absent):
            sums[label] -= block.sum(axis=0, dtype=float)
            squares -= np.square(block).sum(axis=0, dtype=float)
            _add_products(covariance, -shares[label], block)
        means = sums / counts[:, None]
        _add_products(covariance, -1 / pool.classes, means.astype(np.float32))

        centre = counts @ means / len(examples)
        variance = squares / len(examples) - centre**2
        if (variance[varies] < LEAST_VARIANCE).any():
            return None
        spread = np.sqrt(np.where(varies, variance, 1))
        within = np.mean(covariance.diagonal() / spread**2)
        if within < LEAST_VARIANCE:
            return None
        # A ridge on standardised measures is one in proportion to each measure's variance.
        weights = _solve_with_ridge(
            covariance, shrinkage / (1 - shrinkage) * within * spread**2, (means - centre).T
        )
        inner = _make_nearest_mean((means - centre) / spread, weights * spread[:, None] / (1 - shrinkage))
        return Standardised(self.mean + centre * self.scale, spread * self.scale, inner)

    def _standardise_by_class(self, pool: Pool, chosen: Mask) -> Iterator[tuple[int, Floats]]:
        """Yield the `chosen` rows in single precision, in blocks of one class."""
        for label in range(pool.classes):
            rows = np.flatnonzero(chosen & (pool.truth == label))
            for first in range(0, len(rows), ROWS_AT_ONCE):
                block = pool.table.values[rows[first : first + ROWS_AT_ONCE]]
                block -= self.mean
                block /= self.scale
                yield label, block.astype(np.float32, copy=False)


def _add_products(matrix: Floats, factor: float, rows: Floats) -> None:
    """Add `factor * rows.T @ rows` to the upper triangle of a matrix, in place."""
    ssyrk(factor, rows.T, 1, matrix.T, lower=True, overwrite_c=True)


def _mark_summable(pool: Pool) -> Mask:
    return np.asarray((pool.truth >= 0) & (pool.table.missing == 0))


def _is_worth_summing(examples: Examples) -> bool:
    summable, width = _mark_summable(examples.pool), len(examples.table.columns)
    fewer_left_out_than_kept = 2 * len(examples) > max(int(summable.sum()), width)
    sums_fit_in_memory = examples.classes * width**2 <= MOST_SUMS
    return fewer_left_out_than_kept and sums_fit_in_memory and bool(summable[examples.rows].all())


def _solve_least_norm(rows: Floats, right: Floats) -> Floats:
    """Multiply `right` by the pseudo-inverse of `rows.T @ rows`, through the smaller of the two products."""
    wide = len(rows) < rows.shape[1]
    variances, axes = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    variances, axes = variances[variances > NO_VARIANCE], axes[:, variances > NO_VARIANCE]
    if wide:
        axes = rows.T @ axes / np.sqrt(variances)
    return np.asarray(axes @ (axes.T @ right / variances[:, None]))


def _solve_with_ridge(matrix: Floats, ridge: Floats | float, right: Floats) -> Floats:
    """Solve `(matrix + ridge) x = right`. This reads the upper triangle of `matrix`, and overwrites it."""
    matrix[np.diag_indices(len(matrix))] += ridge
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, right.astype(matrix.dtype), check_finite=False), float)


def _make_nearest_mean(means: Floats, weights: Floats) -> Linear:
    return Linear(weights, -np.einsum("kd,dk->k", means, weights) / 2)


def fit_fused(examples: Examples, seed: int, alpha: float | None = None) -> Predictor | None:
    """Fit a ridge regression on to the classes, and then a discriminant on to its scores.

    `alpha`, the ridge's penalty, is by default the number of measures. Return None if no measure varies.

    The discriminant is fitted to the scores that each example gets when it is left out of the regression.
    Those of the regression's own examples are too good, most of all for rare classes and small corpora.
    """
    values = examples.table.values[examples.rows]
    mean, deviation = compute_moments(values)
    scale = deviation / np.sqrt(_weigh_measures(examples))
    scaled = np.asarray((values - mean.astype(values.dtype)) / scale.astype(values.dtype), np.float32)
    scaled[np.isnan(scaled)] = 0
    if not scaled.any():
        return None
    count, width = scaled.shape
    penalty = max(alpha or width, LEAST_PENALTY * count * width)
    targets = np.eye(examples.classes, dtype=np.float32)[examples.truth]
    targets -= targets.mean(axis=0)

    weights: Floats
    if count <= width:
        dual, inverse_diagonal = _solve_with_inverse_diagonal(scaled @ scaled.T, penalty, targets)
        weights = scaled.T @ dual
        leverage = 1 + 1 / count - penalty * inverse_diagonal[:, None]
    else:
        products = _sum_products(examples, scaled, mean, scale)
        weights, inverse_diagonal = _solve_with_inverse_diagonal(products, penalty, scaled.T @ targets)
        # With this many examples their mean leverage will do, as in generalised cross-validation.
        leverage = np.full((count, 1), (1 + width - penalty * inverse_diagonal.sum()) / count)
    left_out = targets - (targets - scaled @ weights) / (1 - leverage).clip(min=1e-6)
    discriminant = _fit_discriminant(left_out.astype(float), examples.truth)
    return Standardised(mean, scale, Linear(weights @ discriminant.weights, discriminant.bias))


def _weigh_measures(examples: Examples) -> Floats:
    """Return the variance that each measure is given, which is 1 on average."""
    pooled = np.array([column.measure == "pooled" for column in examples.table.columns])
    if pooled.all() or not pooled.any():
        return np.ones(len(pooled))
    # A handful of other measures must not each count for hundreds.
    others = min(1.0, (1 - ENCODER_SHARE) / (1 - pooled.mean()))
    return np.where(pooled, (1 - others * (1 - pooled.mean())) / pooled.mean(), others)


def _solve_with_inverse_diagonal(products: Floats, penalty: float, right: Floats) -> tuple[Floats, Floats]:
    """Add the penalty to the diagonal of `products`. Return the solution and the diagonal of the inverse."""
    products[np.diag_indices(len(products))] += penalty
    factor = cholesky(products.T, lower=True, overwrite_a=True, check_finite=False)
    solution = cho_solve((factor, True), right, check_finite=False)
    inverse, _ = strtri(factor, lower=True, overwrite_c=True)
    return solution, np.einsum("ij,ij->j", inverse, inverse)


def _sum_products(examples: Examples, scaled: Floats, mean: Floats, scale: Floats) -> Floats:
    """Compute `scaled.T @ scaled`; if cheaper, as the whole pool's less what this fold leaves out."""
    pool = examples.pool
    absent = np.setdiff1d(np.arange(len(pool.truth)), examples.rows)
    if not pool.table.missing.any() and 0 < len(absent) < len(examples) / 2:
        if "products" not in pool.shared:
            centre = pool.table.values.mean(axis=0, dtype=float)
            centred = (pool.table.values - centre).astype(np.float32)
            pool.shared["products"] = centre, centred.T @ centred
        centre, total = pool.shared["products"]
        shift = np.sqrt(len(examples)) * (mean - centre)
        removed = np.vstack([pool.table.values[absent] - centre, shift], dtype=np.float32)
        products = total - removed.T @ removed
        if (products.diagonal() >= LEAST_LEFT * total.diagonal()).all():
            products /= scale.astype(np.float32)
            products /= scale.astype(np.float32)[:, None]
            return np.asarray(products)
    return scaled.T @ scaled


def _fit_discriminant(scores: Floats, truth: Ints) -> Linear:
    """Fit Gaussians with equal priors and one covariance, to which the classes contribute equally."""
    classes = scores.shape[1]
    means = np.array([scores[truth == label].mean(axis=0) for label in range(classes)])
    residuals = (scores - means[truth]) / np.sqrt(classes * np.bincount(truth))[truth, None]
    covariance = residuals.T @ residuals + np.eye(classes) * (SHRINKAGE * scores.var() + 1e-12)
    weights = np.linalg.solve(covariance, means.T)
    return Linear(weights, -np.einsum("kd,dk->k", means, weights) / 2)


def fit_cross_corpus(examples: Examples, seed: int, shrinkage: float = 0.5) -> Predictor:
    """Fit a linear classifier or regressor that discounts what differs between corpora.

    Each example is taken for a base, plus its target's effect, plus Gaussian noise. `shrinkage` draws the
    noise's covariance towards the identity.

    A corpus of nothing but neutral talk differs from acted ones in its style, which is evidence of the class,
    and in its voices and rooms, which are not. So what a class does to the measures is taken half from
    differences within each corpus, and half from all differences; what a number does, only from the former.
    What is left between corpora counts as noise.
    """
    given, truth = examples.table.values[examples.rows], examples.truth
    mean, scale = compute_moments(given)
    values = standardise(given, mean, scale, np.float32)
    targets = np.eye(examples.classes)[truth] if examples.classes else truth[:, None]
    corpora = np.unique(examples.corpora, return_inverse=True)[1]
    weights = _weigh_examples(corpora, truth if examples.classes else None, targets)
    within, overall = (_centre_within_groups(targets, groups, weights) for groups in (corpora, 0 * corpora))
    if np.linalg.matrix_rank(within, rtol=RANK) < np.linalg.matrix_rank(overall, rtol=RANK):
        within = overall  # only the corpora tell some classes apart

    contrasts = (within, overall) if examples.classes else (within,)
    solvers = [
        np.linalg.pinv((design.T * weights) @ design, RANK) @ (design.T * weights) for design in contrasts
    ]
    effects = np.mean(solvers, axis=0, dtype=np.float32) @ values
    values -= targets.astype(np.float32) @ effects
    base = weights.astype(np.float32) @ values
    values -= base
    values *= np.sqrt(weights, dtype=np.float32)[:, None]
    share = max(shrinkage, 1e-4)
    noise = (1 - share) * (values.T @ values) + share * np.eye(len(base), dtype=np.float32)
    directions = solve(noise, effects.T, assume_a="pos").astype(float)
    if examples.classes:
        return Standardised(mean, scale, Linear(directions, -np.vecdot(base + effects / 2, directions.T)))
    # The expected value, given the measures. Shrinking the noise changes its size, so that is measured again.
    centre, precision = weights @ truth, float(effects[0] @ directions[:, 0])
    spread, variance = np.sum((values @ directions) ** 2), weights @ (truth - centre) ** 2
    directions *= variance * precision / (variance * precision**2 + spread + 1e-12)
    return Standardised(mean, scale, Linear(directions, centre - (base + centre * effects[0]) @ directions))


def _weigh_examples(corpora: Ints, classes: Ints | None, targets: Floats) -> Floats:
    """Return weights that add up to 1. Corpora of a kind count equally, and within each the classes do."""
    cells = np.unique(
        np.c_[corpora, 0 * corpora if classes is None else classes], axis=0, return_inverse=True
    )[1].ravel()
    weights = 1 / np.bincount(cells)[cells]
    is_ordinary = np.array(
        [not np.ptp(targets[corpora == corpus], axis=0).any() for corpus in range(corpora.max() + 1)]
    )
    shares = (
        np.where(is_ordinary, ORDINARY_SHARE, 1 - ORDINARY_SHARE)
        / np.bincount(is_ordinary)[is_ordinary.astype(int)]
    )
    return np.asarray(weights * (shares / shares.sum() / np.bincount(corpora, weights))[corpora])


def _centre_within_groups(targets: Floats, groups: Ints, weights: Floats) -> Floats:
    """Subtract from each target the weighted mean of its group."""
    members = np.eye(groups.max() + 1)[groups] * weights[:, None]
    return np.asarray(targets - (members.T @ targets / members.sum(axis=0)[:, None])[groups])


def fit_corpus_ridge(examples: Examples, seed: int, alpha: float) -> Predictor:
    """Fit a ridge regression on to the classes. They count equally, and within each class the corpora do.

    The weights add up to 1, so `alpha` is in units of a measure's variance, whatever the number of examples.
    A strong one keeps only the broad directions of the measures, which carry over to other kinds of speech.
    """
    given, truth = examples.table.values[examples.rows], examples.truth
    corpora = np.unique(examples.corpora, return_inverse=True)[1]
    counts = np.zeros((corpora.max() + 1, examples.classes))
    np.add.at(counts, (corpora, truth), 1)
    is_ordinary = np.count_nonzero(counts, axis=1) == 1
    shares = np.zeros(counts.shape)
    for kind, share in ((is_ordinary, ORDINARY_SHARE_OF_CLASS), (~is_ordinary, 1 - ORDINARY_SHARE_OF_CLASS)):
        has_class = counts[kind] > 0
        shares[kind] = share * has_class / has_class.sum(axis=0).clip(min=1)
    weights = (shares / shares.sum(axis=0) / counts.clip(min=1))[corpora, truth] / examples.classes

    mean, scale = compute_moments(given)
    ridge = Ridge(alpha).fit(
        standardise(given, mean, scale, np.float32), np.eye(examples.classes)[truth], weights
    )
    return Standardised(mean, scale, Linear.from_estimator(ridge, classifies=False))
