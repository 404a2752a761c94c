import numpy as np
import pytest
import recording
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from htkwrap.evaluation.folds import inner_folds, make_folds
from htkwrap.evaluation.paired import paired_test
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.tally import Tally
from htkwrap.formats.mlf import read_mlf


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
    tally = Tally.of(np.array(recording.TEST), truth, found, recording.NAMES, sequences=True)
    np.testing.assert_array_equal(
        tally.confusions, np.block([[np.diag(diagonal), np.c_[deleted]], [*inserted, 0]])
    )
    scores = tally.scores(0)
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
    counts = Tally.of(np.array(["s"]), [truth], [found], "abc").confusions
    assert (counts[:-1].sum(), counts[:, :-1].sum()) == (len(truth), len(found))
    substituted = counts[:-1, :-1].sum() - counts.trace()
    assert 10 * substituted + 7 * (counts[-1].sum() + counts[:, -1].sum()) == cheapest(truth, found)


def classified(speakers, skill, seed):
    truth, random = np.tile(list("aaabbc"), 5 * speakers), np.random.default_rng(seed)
    found = np.where(random.random(len(truth)) < skill, truth, random.choice(list("abc"), len(truth)))
    return np.repeat(np.arange(speakers), 30), truth, found


def test_scores_and_intervals_against_scikit_learn_and_scipy():
    speakers, truth, found = classified(12, 0.5, 0)
    scores = Tally.of(speakers, truth, found, "abc").scores(0)
    assert scores["uar"].value == pytest.approx(100 * balanced_accuracy_score(truth, found))
    assert scores["accuracy"].value == pytest.approx(100 * accuracy_score(truth, found))
    each = 100 * (truth == found).reshape(12, 30).mean(axis=1)
    np.random.seed(0)  # noqa: NPY002
    interval = stats.bootstrap([each], np.mean, method="percentile").confidence_interval
    assert scores["accuracy"][1:] == pytest.approx(tuple(interval), abs=0.6)
    assert np.isnan(Tally.of(*classified(4, 0.5, 0), "abc").scores(0)["uar"].low)


@pytest.mark.parametrize(("speakers", "tolerance"), [(8, 1e-9), (16, 0.015)])
def test_the_paired_test_against_scipy(speakers, tolerance):
    tallies = [Tally.of(*classified(speakers, skill, seed), "abc") for seed, skill in enumerate([0.5, 0.56])]
    each = [np.array(tally.by_speaker()["uar"]) for tally in tallies]
    theirs = stats.permutation_test(
        each, lambda a, b, axis: np.mean(b - a, axis), permutation_type="samples", n_resamples=np.inf
    )
    ours = paired_test(*tallies)
    assert ours.difference == pytest.approx(theirs.statistic)
    assert ours.p == pytest.approx(theirs.pvalue, abs=tolerance)
    assert ours.low < ours.difference < ours.high
    assert paired_test(tallies[0], tallies[0]).p == 1


@given(
    st.integers(0, 1000),
    st.sampled_from(
        [
            {"split": "random", "repeats": 3},
            {"split": "speaker"},
            {"split": "speaker", "folds": 2},
            {"split": "corpus"},
        ]
    ),
)
def test_no_audio_lies_on_both_sides(seed, settings):
    random = np.random.default_rng(seed)
    speakers = random.integers(5, size=60).astype(str)
    strata = random.integers(3, size=60)
    twins = random.integers(50, size=60)
    held_out = np.arange(60) >= 50
    folds = make_folds(Protocol(**settings), speakers, strata, twins, held_out, seed)
    for fold in folds:
        assert not held_out[fold.train].any()
        assert (held_out[fold.test] == (settings["split"] == "corpus")).all()
    for fold in [*folds, *inner_folds(speakers, twins, 3)]:
        assert not set(twins[fold.train]) & set(twins[fold.test])
    if settings["split"] == "speaker":
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(50))
        assert not any(set(speakers[fold.train]) & set(speakers[fold.test]) for fold in folds)
