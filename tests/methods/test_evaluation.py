import numpy as np
import pytest
import recording
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from htkwrap.evaluation.metrics import (
    Classification,
    Regression,
    Sequences,
    compute_cramers_v,
    compute_speaker_share,
)
from htkwrap.evaluation.results import correct_by_holm, run_paired_test
from htkwrap.htk.mlf import read_mlf


@pytest.mark.parametrize(
    ("result", "diagonal", "deleted", "inserted", "correct", "accuracy"),
    [
        ("loop", [21, 25, 12, 34], [1, 0, 0, 0], [2, 3, 0, 2], 98.92, 91.40),
        ("penalty_normalised", [20, 25, 12, 34], [2, 0, 0, 0], [0, 0, 0, 1], 97.85, 96.77),
    ],
)
def test_as_hresults_printed(result, diagonal, deleted, inserted, correct, accuracy):
    files = [read_mlf(recording.FOLDER / name) for name in ("untimed.mlf", f"rec/{result}.mlf")]
    truth, found = ([[label.name for label in file[name]] for name in recording.TEST] for file in files)
    tally = Sequences.from_labels(recording.TEST, truth, found, recording.NAMES)
    np.testing.assert_array_equal(
        tally.confusions, np.block([[np.diag(diagonal), np.c_[deleted]], [*inserted, 0]])
    )
    scores = tally.compute_scores(0)
    assert (scores["correct"].value, scores["accuracy"].value) == pytest.approx(
        (correct, accuracy), abs=0.005
    )


def cheapest(truth, found):
    if not truth or not found:
        return 7 * len(truth + found)
    paired = cheapest(truth[1:], found[1:]) + 10 * (truth[0] != found[0])
    return min(paired, 7 + cheapest(truth[1:], found), 7 + cheapest(truth, found[1:]))


@given(st.text("abc", max_size=5), st.text("abc", max_size=5))
def test_alignment_is_the_cheapest_and_counts_every_label(truth, found):
    counts = Sequences.from_labels(["s"], [truth], [found], "abc").confusions
    assert (counts[:-1].sum(), counts[:, :-1].sum()) == (len(truth), len(found))
    substituted = counts[:-1, :-1].sum() - counts.trace()
    assert 10 * substituted + 7 * (counts[-1].sum() + counts[:, -1].sum()) == cheapest(truth, found)


def values(statistics):
    return {name: score.value for name, score in statistics.compute_scores().items()}


def test_the_diarisation_errors_add_up():
    seconds = np.array([[6, 10, 8, 1, 2, 0.5, 4], [9, 10, 12, 0, 1, 1.5, 16]])
    scores = values(Sequences.from_labels(["a", "b"], "xx", "xx", "x", seconds))
    expected = {
        "time_accuracy": 75,
        "missed": 5,
        "confusion": 15,
        "invented": 10,
        "eder": 30,
        "pause_error": 10,
    }
    assert scores == pytest.approx({"accuracy": 100, "correct": 100} | expected)
    assert "eder" not in values(Sequences.from_labels(["a", "b"], "xx", "xx", "x", seconds[:, :2]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(*map(st.sampled_from, ["123", "abc", "abcd"])), min_size=1, max_size=30))
def test_classes_against_scikit_learn(rows):
    speakers, truth, found = zip(*rows, strict=True)
    ours = Classification.from_labels(speakers, truth, found)
    theirs = {
        "uar": metrics.balanced_accuracy_score(truth, found),
        "accuracy": metrics.accuracy_score(truth, found),
        "f1": metrics.f1_score(truth, found, average="macro"),
        "chance": metrics.balanced_accuracy_score(truth, [truth[0]] * len(truth)),
    }
    assert values(ours) == pytest.approx({name: 100 * share for name, share in theirs.items()})
    np.testing.assert_array_equal(ours.confusions, metrics.confusion_matrix(truth, found))
    *shares, items = metrics.precision_recall_fscore_support(truth, found, zero_division=np.nan)
    np.testing.assert_allclose(list(ours.score_classes().values()), [items, *(100 * each for each in shares)])


def classified(speakers, skill, seed):
    truth, random = np.tile(list("aaabbc"), 5 * speakers), np.random.default_rng(seed)
    found = np.where(random.random(len(truth)) < skill, truth, random.choice(list("abc"), len(truth)))
    return Classification.from_labels(np.repeat(np.arange(speakers), 30), truth, found)


def rated(speakers, noise, seed, origin=0.0):
    truth = np.random.default_rng(99).normal(3, 1, 10 * speakers)
    found = 0.7 * truth + 0.5 + np.random.default_rng(seed).normal(0, noise, len(truth))
    return Regression.from_values(np.repeat(np.arange(speakers), 10), origin + truth, origin + found)


def lins_ccc(x, y):
    """As one less the squared error over that of unrelated pairs, which is Lin's own definition."""
    return 1 - np.mean((x - y) ** 2) / np.mean(np.subtract.outer(x, y) ** 2)


@pytest.mark.parametrize("origin", [0, 1e8])
def test_numbers_against_scipy_and_scikit_learn(origin):
    ours = rated(8, 0.5, 0, origin)
    x, y = ours.truth, ours.predicted
    theirs = {
        "ccc": lins_ccc(x, y),
        "pearson": stats.pearsonr(x, y)[0],
        "mae": metrics.mean_absolute_error(x, y),
    }
    assert values(ours) == pytest.approx(theirs)


def test_a_constant_prediction_has_no_correlation():
    scores = values(Regression.from_values(range(7), range(7), [0.1] * 7))
    assert scores["ccc"] == 0
    assert np.isnan(scores["pearson"])


def test_intervals_against_scipy():
    classes, numbers = classified(12, 0.5, 0), rated(12, 0.5, 0)
    right, errors = 100 * (classes.truth == classes.predicted), np.abs(numbers.truth - numbers.predicted)
    for score, each in [
        (classes.compute_scores()["accuracy"], right),
        (numbers.compute_scores()["mae"], errors),
    ]:
        np.random.seed(0)  # noqa: NPY002
        low, high = stats.bootstrap(
            [each.reshape(12, -1).mean(1)], np.mean, method="percentile"
        ).confidence_interval
        assert score[1:] == pytest.approx((low, high), abs=0.05 * (high - low))
    assert np.isnan(classified(4, 0.5, 0).compute_scores()["uar"].low)


def test_blocks_of_very_many_speakers_give_the_binomial_interval_and_mcnemars_p():
    count, random = 20_000, np.random.default_rng(0)
    first, second = (random.random(count) < skill for skill in (0.7, 0.707))
    one, other = (
        Classification.from_labels(range(count), np.ones(count), right) for right in (first, second)
    )
    low, high = 100 * np.array(stats.binomtest(first.sum(), count).proportion_ci())
    assert one.compute_scores()["uar"][1:] == pytest.approx((low, high), abs=0.05 * (high - low))
    mcnemar = stats.binomtest((first > second).sum(), (first != second).sum())
    assert run_paired_test(one, other).p == pytest.approx(mcnemar.pvalue, abs=0.03)


@pytest.mark.parametrize(("speakers", "tolerance"), [(8, 1e-9), (16, 0.015)])
def test_the_paired_test_against_scipy(speakers, tolerance):
    pair = [classified(speakers, skill, seed) for seed, skill in enumerate([0.5, 0.56])]
    each = [own.score_speakers()["uar"] for own in pair]
    theirs = stats.permutation_test(
        each, lambda a, b, axis: np.mean(b - a, axis), permutation_type="samples", n_resamples=np.inf
    )
    ours = run_paired_test(*pair)
    assert ours.difference == pytest.approx(theirs.statistic)
    assert ours.p == pytest.approx(theirs.pvalue, abs=tolerance)
    assert ours.low < ours.difference < ours.high
    assert run_paired_test(pair[0], pair[0]).p == 1


def test_the_paired_test_of_numbers_against_scipy():
    pair = [rated(7, noise, seed) for seed, noise in enumerate([0.5, 0.6])]
    rows = np.concatenate([own.predicted for own in pair]).reshape(14, 10)

    def difference(*sides):
        first, second = (lins_ccc(pair[0].truth, rows[side].ravel()) for side in sides)
        return second - first

    theirs = stats.permutation_test(np.arange(14).reshape(2, 7), difference, permutation_type="samples")
    ours = run_paired_test(*pair)
    assert (ours.metric, ours.difference, ours.p) == pytest.approx(("ccc", theirs.statistic, theirs.pvalue))


def test_holms_correction():
    np.testing.assert_allclose(correct_by_holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


def test_confounding_against_scipy():
    counts = np.array([[900, 50, 50], [100, 800, 100], [300, 300, 400], [0, 10, 990]])
    assert compute_cramers_v(counts) == pytest.approx(stats.contingency.association(counts), abs=0.001)
    random = np.random.default_rng(0)
    # With two items each, chance alone gives an uncorrected V above 0.7.
    assert compute_cramers_v(random.multinomial(2, [0.25] * 4, 500)) < 0.25
    assert compute_cramers_v(np.eye(3, dtype=int)[random.integers(3, size=50)]) == 0

    ratings = random.normal(size=(6, 10)) + np.arange(6)[:, None]
    f = stats.f_oneway(*ratings).statistic
    assert compute_speaker_share(np.repeat(np.arange(6), 10), ratings.ravel()) == pytest.approx(
        (f - 1) / (f + 54 / 5)
    )


def test_ccc_is_audmetrics():
    """The value is what audmetric 1.4.2's concordance_cc gives."""
    items = np.arange(40)
    truth = items % 7 * 0.5
    scores = Regression.from_values(
        (items % 5).astype(str), truth, 0.6 * truth + np.sin(items) + 1
    ).compute_scores(0)
    assert scores["ccc"].value == pytest.approx(0.57721224, abs=1e-8)
