"""Models of any shape, against every path written out."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Segments
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.runtime.workers import Workers

engine = BuiltinEngine(Workers())


def any_models(random):
    """Of three, two and one states. The last two may be passed over."""
    weights, transitions = np.zeros((3, 3, 1)), np.zeros((3, 5, 5))
    for model, size in enumerate((3, 2, 1)):
        weights[model, :size] = 1
        own = [*range(1, size + 1), 4]
        moves = random.random((size + 1, size + 1)) * (random.random((size + 1, size + 1)) < 0.6)
        moves += 0.1 * (np.eye(size + 1) + np.eye(size + 1, k=-1))
        moves[0, -1] = 0.3 * bool(model)
        transitions[model][np.ix_(range(size + 1), own)] = moves / moves.sum(axis=1, keepdims=True)
    means = random.normal(size=(3, 3, 1, 2))
    return Models(("a", "b", "c"), "USER", weights, means, np.ones_like(means), transitions, np.zeros(2))


def paths(models, rows, labels):
    """Each with its log likelihood."""
    emissions = norm.logpdf(rows[:, None, None], models.means[:, :, 0]).sum(axis=-1)
    links = [(node, state) for node, label in enumerate(labels) for state in range(models.sizes[label])]
    moves = models.transitions[labels].astype(float)

    def step(old, new):
        (a, i), (b, j) = old, new
        if a >= b:
            return moves[a, 1 + i, 1 + j] * (a == b)
        leaving, entering = moves[a, 1 + i, -1] if a >= 0 else 1, moves[b, 0, 1 + j] if b < len(labels) else 1
        return leaving * moves[a + 1 : b, 0, -1].prod() * entering

    for path in product(links, repeat=len(rows)):
        if chance := np.prod(list(map(step, [(-1, 0), *path], [*path, (len(labels), 0)]))):
            yield (
                path,
                np.log(chance)
                + sum(emissions[t, labels[node], state] for t, (node, state) in enumerate(path)),
            )


@given(st.integers(0, 10_000), st.sampled_from([[0], [0, 2], [2, 0, 1], [1, 2, 0], [0, 2, 2], [1, 1]]))
def test_forward_viterbi_and_posteriors(seed, labels):
    random = np.random.default_rng(seed)
    models, rows = any_models(random), random.normal(size=(4 if len(labels) < 3 else 3, 2)).astype(np.float32)
    frames, said = (
        Frames.from_arrays([rows], "USER"),
        Segments.from_rows([(0, 0, 0, label) for label in labels]),
    )
    every, scores = zip(*paths(models, rows, labels), strict=True)
    assert engine.forward(models, frames, said) == pytest.approx([logsumexp(scores)], abs=1e-4)
    assert engine.align(models, frames, said).score.sum() == pytest.approx(max(scores), abs=1e-4)
    expected = np.zeros((len(rows), 3, 3))
    for path, score in zip(every, scores, strict=True):
        for t, (node, state) in enumerate(path):
            expected[t, labels[node], state] += np.exp(score - logsumexp(scores))
    np.testing.assert_allclose(engine.compute_posteriors(models, frames, said)[0], expected, atol=1e-4)
