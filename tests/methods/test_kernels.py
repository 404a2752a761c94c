"""The kernels against brute force over every path of tiny cases."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from recording import left_to_right
from scipy.special import logsumexp
from scipy.stats import norm

from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames, split_into_shards
from htkwrap.core.hmms import LOG_ZERO, Models, Network, Segments
from htkwrap.hmm.builtin.coding import Coder, make_mel_filters
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.kernels import neural
from htkwrap.kernels.elementary import exp, log
from htkwrap.kernels.search import search_lattice
from htkwrap.kernels.spectra import compute_periodograms, compute_powers, plan_fft
from htkwrap.kernels.vectors import LANES, load, store
from htkwrap.runtime.workers import Workers

engine = BuiltinEngine(Workers())
seeds = st.integers(0, 10_000)


def random_models(random, states, components, spread=1.0):
    shape = (2, states, components, 2)
    weights = random.dirichlet(np.ones(components) * 3, shape[:2])
    means, variances = spread * random.normal(size=shape), random.uniform(0.5, 2, shape)
    return Models(
        ("a", "b"),
        "USER",
        weights,
        means,
        variances,
        left_to_right(random.uniform(0.1, 0.9, shape[:2])),
        np.zeros(2),
    )


def paths(models, rows, labels):
    """The score of each way through the labels' states."""
    densities = norm.logpdf(rows[:, None, None, None], models.means, np.sqrt(models.variances)).sum(axis=-1)
    emissions = logsumexp(densities + np.log(models.weights), axis=-1)
    chain = [(label, state) for label in labels for state in range(models.states)]
    exits = models.transitions[:, 1:].diagonal(2, 1, 2)
    for cuts in combinations(range(1, len(rows)), len(chain) - 1):
        yield sum(
            emissions[a:b, *link].sum() + (b - a - 1) * np.log1p(-exits[link]) + np.log(exits[link])
            for link, (a, b) in zip(chain, pairwise([0, *cuts, len(rows)]), strict=True)
        )


@numba.njit
def exp_and_log(negative, positive):
    for at in range(0, len(negative), LANES):
        store(negative, at, exp(load(negative, at)))
        store(positive, at, log(load(positive, at)))
    return negative, positive


def test_exp_and_log():
    negative, positive = np.linspace(-60, 0, 992, dtype="f4"), np.geomspace(1, 1e30, 992, dtype="f4")
    powers, logarithms = exp_and_log(negative.copy(), positive.copy())
    np.testing.assert_allclose(powers, np.exp(negative.astype(float)), rtol=5e-6)
    np.testing.assert_allclose(logarithms, np.log(positive.astype(float)), rtol=3e-7, atol=1e-7)


# With a spread of 40, paths differ by thousands in log likelihood, far past any beam or scaling.
@given(seeds, st.integers(1, 2), st.integers(1, 3), st.sampled_from([1, 40]))
def test_training_sums_every_path_and_alignment_takes_the_best(seed, states, components, spread):
    random = np.random.default_rng(seed)
    models, labels = random_models(random, states, components, spread), random.integers(2, size=3)
    rows = (spread * random.normal(size=(random.integers(6, 10), 2))).astype(np.float32)
    frames, transcript = (
        Frames.from_arrays([rows], "USER"),
        Segments.from_rows([(0, 0, 0, label) for label in labels]),
    )
    scores = list(paths(models, rows.astype(float), labels))
    assert engine.reestimate(models, frames, transcript)[1] * len(rows) == pytest.approx(
        logsumexp(scores), rel=1e-5
    )
    assert engine.align(models, frames, transcript).score.sum() == pytest.approx(max(scores), rel=1e-5)


@given(seeds)
def test_decoding_finds_the_best_sequence(seed):
    random = np.random.default_rng(seed)
    models, rows = random_models(random, 2, 2), random.normal(size=(7, 2)).astype(np.float32)
    network = Network(
        np.where(random.random((3, 2)) < [[0], [0.3], [0.3]], LOG_ZERO, -random.random((3, 2))), 2, 1.5
    )

    def arcs(labels):
        return sum(network.costs()[a + 1, b] for a, b in pairwise([-1, *labels]))

    sequences = [labels for length in (1, 2, 3) for labels in product(range(2), repeat=length)]
    found = engine.decode(models, Frames.from_arrays([rows], "USER"), network)
    best = max(max(paths(models, rows.astype(float), labels)) + arcs(labels) for labels in sequences)
    assert found.score.sum() + arcs(found.label) == pytest.approx(best, abs=1e-4)


@given(seeds)
def test_the_lattice_search_finds_the_best_labelling(seed):
    random = np.random.default_rng(seed)
    edges = np.array([(a, b) for a in range(5) for b in range(a + 1, min(a + 3, 5))])
    scores = random.normal(size=(len(edges), 2))
    entry = random.normal(size=5)
    costs = random.normal(size=(3, 2)) - 4
    costs[1:][np.eye(2, dtype=bool)] = LOG_ZERO

    def total(steps):
        score = costs[0, steps[0][1]] + sum(scores[step] for step in steps)
        for (before, a), (after, b) in pairwise(steps):
            continued = a == b and np.diff(edges[before])[0] == 2
            score += 0 if continued else costs[1 + a, b] + entry[edges[after, 0]]
        return score

    def ways(node):
        if node == 4:
            return [[]]
        leaving = np.flatnonzero(edges[:, 0] == node)
        return [
            [(edge, label), *rest] for edge in leaving for label in (0, 1) for rest in ways(edges[edge, 1])
        ]

    chosen = search_lattice(edges, scores, entry, costs, np.diff(edges)[:, 0] == 2)
    assert total([(edge, label) for edge, label in enumerate(chosen) if label >= 0]) == pytest.approx(
        max(map(total, ways(0)))
    )


def textbook_viterbi(emissions, models, costs):
    """The best path's score, with the network's part."""
    stay, leave = (np.log(models.transitions[:, 1:-1].diagonal(on, 1, 2)) for on in (1, 2))
    scores, entries = np.full(stay.shape, LOG_ZERO), costs[0]
    for frame in emissions:
        scores = np.maximum(scores + stay, np.c_[entries, (scores + leave)[:, :-1]]) + frame
        entries = ((scores + leave)[:, -1:] + costs[1:]).max(axis=0)
    return (scores + leave)[:, -1].max()


# Around the sizes of vectors, blocks and tiles, where the kernels' padding begins and ends.
EDGES = st.sampled_from([1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33])


@given(seeds, EDGES, EDGES, EDGES, EDGES, st.integers(1, 7))
def test_any_shape_gives_the_textbooks_scores(seed, count, dimensions, length, networks, components):
    random, shape = np.random.default_rng(seed), (count, 2, components, dimensions)
    weights, exits = random.dirichlet(np.ones(components), shape[:2]), random.uniform(0.1, 0.9, shape[:2])
    means, variances = random.normal(size=shape), random.uniform(0.5, 2, shape)
    models = Models(
        ("",) * count, "USER", weights, means, variances, left_to_right(exits), np.zeros(dimensions)
    )
    frames = Frames.from_arrays(
        [random.normal(size=(length + extra, dimensions)) for extra in (40, 1)], "USER"
    )
    tried = [Network(-3 * random.random((1 + count, count))) for _ in range(networks)]
    decoded = engine.decode_each(models, frames, tried)
    for index, (rows, ours) in enumerate(zip(frames, engine.score_frames(models, frames), strict=True)):
        densities = norm.logpdf(rows[:, None, None, None], means, np.sqrt(variances)).sum(axis=-1)
        emissions = logsumexp(densities + np.log(weights), axis=-1)
        np.testing.assert_allclose(ours, emissions, atol=1e-4)
        for n in {0, networks // 2, networks - 1}:
            found, costs = decoded[n].select_utterance(index), tried[n].costs()
            arcs = costs[np.r_[0, found.label[:-1] + 1], found.label].sum()
            assert found.score.sum() + arcs == pytest.approx(
                textbook_viterbi(emissions, models, costs), abs=2e-3
            )


@given(seeds, st.sampled_from([1000, 8000, 11025, 48000]), st.integers(10, 100), EDGES, st.booleans())
def test_any_window_gives_numpys_spectrum(seed, rate, milliseconds, count, power):
    coding = Coding(kind="FBANK", window=milliseconds / 1000, channels=5, power=power, preemphasis=0)
    grid = coding.grid(rate)
    samples = np.random.default_rng(seed).integers(
        -9999, 9999, grid.window + (count - 1) * grid.hop, np.int16
    )
    frames = sliding_window_view(samples, grid.window)[:: grid.hop] * np.hamming(grid.window)
    size = 1 << (grid.window - 1).bit_length()
    spectra = np.abs(np.fft.rfft(frames, size)[:, :-1]) ** (1 + power)
    expected = np.log(np.maximum(spectra @ make_mel_filters(coding, rate, size), 1))
    np.testing.assert_allclose(Coder(coding, rate)(samples), expected, atol=1e-4)


def test_a_dead_component_is_refilled_and_a_rare_model_is_kept():
    random = np.random.default_rng(0)
    models = random_models(random, 1, 2)
    models = replace(models, means=models.means + np.array([0, 100])[:, None])
    frames = Frames.from_arrays(random.normal(size=(4, 30, 2)), "USER")
    trained, _ = engine.reestimate(models, frames, Segments.from_rows([(n, 0, 0, n // 3) for n in range(4)]))
    np.testing.assert_array_equal(trained.weights[0, 0], [1, 0])
    np.testing.assert_array_equal(trained.means[1], models.means[1])
    np.testing.assert_array_equal(engine.split(trained, 2).weights[0, 0], [0.5, 0.5])


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=30), st.integers(1, 40))
def test_shards_hold_every_item_once(sizes, count):
    parts = [range(len(sizes))[part] for part in split_into_shards(np.array(sizes), count)]
    assert [index for part in parts for index in part] == list(range(len(sizes)))
    assert all(parts)
    assert len(parts) <= count


@pytest.mark.parametrize(("width", "size"), [(40, 64), (45, 54), (738, 1000), (509, 720), (50, 70)])
def test_periodograms_and_autocorrelations_are_numpys(width, size):
    samples = np.random.default_rng(size).integers(-9000, 20000, width + 20 * 7, np.int16)
    window, transform = np.hanning(width).astype(np.float32), plan_fft(size)
    frames = sliding_window_view(samples, width)[::7]
    tapered = (frames - frames.mean(axis=1, keepdims=True)) * window
    expected = np.abs(np.fft.rfft(tapered, size)) ** 2

    samples = samples.astype(np.float32)
    power, peaks = compute_periodograms(samples, 7, window, True, transform, size // 2 + 1, 0, transform)
    assert power == pytest.approx(expected, abs=1e-5 * expected.max())
    assert peaks == pytest.approx(np.abs(tapered[:, width // 3 : 2 * width // 3]).max(axis=1), rel=1e-5)
    correlations, _ = compute_periodograms(samples, 7, window, True, transform, 20, 33, plan_fft(128))
    inverse = np.fft.hfft(expected[:, :20], 128)[:, :33]
    assert correlations == pytest.approx(inverse, abs=1e-5 * inverse.max())


@pytest.mark.parametrize("width", [64, 88, 128, 176, 353, 1024, 1411])
def test_powers_are_numpys_for_any_window(width):
    wave = np.random.default_rng(width).integers(-9000, 20000, 3 * width, np.int16)
    window = np.blackman(width).astype(np.float32)
    expected = np.abs(np.fft.rfft(sliding_window_view(wave, width)[::11] * window)) ** 2
    assert compute_powers(wave, 11, window, width // 2) == pytest.approx(
        expected[:, : width // 2], abs=1e-5 * float(expected.max())
    )


@pytest.mark.parametrize("steps", [1, 7, 40])
def test_neural_layers_are_pytorchs(steps):
    torch = pytest.importorskip("torch")
    torch.manual_seed(steps)
    lstm, inputs = torch.nn.LSTM(21, 64).requires_grad_(False), 3 * torch.randn(steps, 25)
    entering, recurrent, *biases = (weights.numpy() for weights in lstm.parameters())
    gates = neural.apply_dense(inputs.numpy(), 4, neural.pack_weights(entering.T), sum(biases), -1e30)
    outputs = neural.run_lstm(gates, neural.pack_recurrent_weights(recurrent.T))
    assert outputs == pytest.approx(lstm(inputs[:, 4:])[0].numpy(), abs=2e-5)
