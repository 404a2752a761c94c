"""HMMSet on plain arrays: against HTK's recording, on either engine, and with bad input."""

import pickle
import runpy
import sys
from pathlib import Path

import driving
import numpy as np
import pandas as pd
import pytest
import recording
import soundfile
from recording import FOLDER, NAMES, TEST, TRAIN, assert_same_models
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from htkwrap import htk
from htkwrap.core.errors import InputError
from htkwrap.core.hmms import Segments
from htkwrap.features.filter_banks import Fbank
from htkwrap.hmm import decoding
from htkwrap.hmm.hmm_set import HMMSet


def arrays(utterances, folder="mfb"):
    return [htk.read_parameters(FOLDER / f"{folder}/{name}.fea").frames for name in utterances]


def rows(file, utterances):
    entries = htk.read_mlf(FOLDER / file)
    return [htk.labels_to_segments(entries[name]) for name in utterances]


def sequences(utterances):
    return [[label for _, _, label in each] for each in rows("timed.mlf", utterances)]


def assert_recorded(found, file):
    assert [[segment[:3] for segment in each] for each in found] == rows(file, TEST)
    ours = [segment.score / (segment.stop - segment.start) for each in found for segment in each]
    np.testing.assert_allclose(ours, recording.segments(file, TEST).score, atol=1e-3)


def synthetic(count=12, seed=0):
    """Three well-separated labels in random order and of random length."""
    random, frames, truth = np.random.default_rng(seed), [], []
    for _ in range(count):
        labels, lengths = random.permutation(3), random.integers(5, 30, 3)
        frames.append(5 * np.eye(3)[np.repeat(labels, lengths)] + random.normal(size=(lengths.sum(), 3)))
        truth.append(list(zip(np.cumsum(lengths) - lengths, np.cumsum(lengths), labels, strict=True)))
    return frames, truth


@pytest.fixture(params=["builtin", *driving.REAL_AND_STAND_IN])
def engine(request, monkeypatch, tmp_path):
    if request.param == "builtin":
        return "builtin"
    driving.use(request.param, monkeypatch, tmp_path)
    return "htk"


@pytest.fixture(scope="module")
def hmms():
    return HMMSet.load(FOLDER / "hmm5/models")


@pytest.mark.parametrize("form", ["text", "binary"])
def test_shared_states_decode_as_in_htk(engine, form):
    tied = HMMSet.load(str(FOLDER / f"tied/{form}/models"), engine=engine)
    assert_recorded(tied.decode(arrays(TEST)), "tied/rec.mlf")


def test_align_and_adapt_as_in_htk(engine):
    hmms = HMMSet.load(FOLDER / "hmm5/models", engine=engine)
    assert_recorded(hmms.align(arrays(TEST), sequences(TEST)), "rec/aligned_normalised.mlf")
    assert_same_models(hmms.adapt(arrays(TEST), sequences(TEST)).models_, recording.models("map"))
    assert_same_models(hmms.models_, recording.models("hmm5"))


@pytest.mark.parametrize("timed", [True, False])
def test_user_features_of_any_width_train_on_either_engine(engine, timed):
    frames, truth = synthetic()
    labels = truth if timed else [[label for *_, label in each] for each in truth]
    hmms = HMMSet(1, 2, passes=2, kind="MFCC_D", engine=engine).fit(frames, labels)
    assert_same_models(hmms.models_, HMMSet(1, 2, passes=2).fit(frames, labels).models_)
    frames, truth = synthetic(seed=1)
    assert [[segment[:3] for segment in each] for each in hmms.decode(frames, penalty=-10)] == truth


def test_wide_user_features_as_an_encoders(engine):
    frames, truth = synthetic(6)
    frames = [np.tile(each, 100) for each in frames]
    ours, theirs = (HMMSet(1, 1, passes=1, engine=each).fit(frames, truth) for each in (engine, "builtin"))
    assert_same_models(ours.models_, theirs.models_)
    assert [segment[:3] for segment in ours.decode(frames[0])] == truth[0]


def test_from_samples_to_a_file_and_back_without_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HTKWRAP_CACHE", str(tmp_path / "cache"))
    hmms = HMMSet(states=3, mixtures=2).fit(arrays(TRAIN), rows("timed.mlf", TRAIN))
    frames = Fbank(channels=13)(soundfile.read(FOLDER / "wav/u13.wav")[0], rate=16000)
    found = hmms.decode(frames)
    said, heard = (
        {t: row[2] for row in each for t in range(*row[:2])} for each in (*rows("timed.mlf", ["u13"]), found)
    )
    assert np.mean([said[t] == heard[t] for t in heard]) > 0.8
    hmms.save(str(tmp_path / "models.mmf"))
    assert HMMSet.load(tmp_path / "models.mmf").decode(frames) == found
    assert pickle.loads(pickle.dumps(hmms)).decode([frames]) == [found]
    assert [path.name for path in tmp_path.iterdir()] == ["models.mmf"]


def test_frames_outside_the_segments_take_no_part():
    frames, truth = synthetic()
    kept = [pd.DataFrame([each[0], each[2]], columns=["start", "stop", "label"]) for each in truth]
    before = HMMSet(1, 1).fit(frames, kept).models_
    for own, (_, (start, stop, _), _) in zip(frames, truth, strict=True):
        own[start:stop] = 1000
    np.testing.assert_equal(HMMSet(1, 1).fit(frames, kept).models_.arrays(), before.arrays())


@pytest.mark.parametrize(
    "changed",
    [np.asfortranarray, pd.DataFrame, np.ndarray.tolist, lambda x: x * 1e-6, lambda x: x * 1e6 + 1e8],
)
def test_any_layout_and_scale_gives_the_same_segments(changed):
    frames, truth = synthetic()
    frames = list(map(changed, frames))
    found = HMMSet(1, 1).fit(frames, truth).decode(frames[0], penalty=-10)
    assert [segment[:3] for segment in found] == truth[0]


def test_frame_likelihoods_are_the_mixtures_densities(hmms):
    frames, models = arrays(["u13"])[0][:70], hmms.models_
    densities = norm.logpdf(frames[:, None, None, None], models.means, np.sqrt(models.variances)).sum(axis=-1)
    expected = logsumexp(densities + np.log(models.weights), axis=-1)
    np.testing.assert_allclose(hmms.frame_likelihoods(frames), expected, rtol=1e-4, atol=2e-3)


def test_a_bigram_bars_what_it_gives_no_probability(hmms):
    found = hmms.decode(arrays(["u13"])[0], bigram=np.roll(np.eye(4), 1, axis=1))
    assert set(np.diff([NAMES.index(segment.label) for segment in found]) % 4) == {1}


def test_whole_utterances_are_classified_in_a_grid_search():
    ramp = np.linspace(-2, 2, 20)[:, None]  # only the order tells the classes apart
    noise = np.random.default_rng(0).normal(0, 0.3, (16, 20, 1))
    frames, labels = list(noise + np.array([ramp, -ramp] * 8)), ["up", "down"] * 8
    search = GridSearchCV(HMMSet(mixtures=1, passes=1), {"states": [1, 3]}, cv=2).fit(frames, labels)
    assert (search.best_params_, search.best_score_) == ({"states": 3}, 1)
    assert search.predict(-ramp) == "down"


GOOD = np.zeros((9, 39))


@pytest.mark.parametrize(
    ("frames", "labels", "reason"),
    [
        (GOOD[:2], "sil", "2 frames are too few"),
        (GOOD, ["sil"] * 4, "9 frames are too few for 4 labels"),
        (GOOD, ["sil", "vowel"], "no model has the label 'vowel'. Did you mean 'vow'"),
        (GOOD, [7], "no model has the label '7'"),
        (GOOD, [], "has no labels"),
        (GOOD, [np.nan], "text or a whole number"),
        (GOOD, [(0, 0.5, "sil")], "whole numbers of frames"),
        (GOOD, [(0, 90, "sil")], "not within its 9 frames"),
        (GOOD, [(0, 6, "sil"), (4, 9, "vow")], "starts before"),
        (GOOD, [(0, "sil")], r"is \(start, stop, label\)"),
        (GOOD, [htk.Label("sil", 0, 900000)], "labels_to_segments"),
        ([GOOD, GOOD], ["sil"], "2 utterances, and labels for 1"),
        (
            [GOOD, GOOD + np.where(np.arange(39) == 5, np.nan, 0)],
            [],
            "Utterance 1 has NaN in frame 0, dimension 5",
        ),
        (GOOD + 1e30, "sil", "must be finite"),
        (GOOD.T, "sil", "9 dimensions, and the models 39"),
        ([GOOD, GOOD[:, :13]], [], "Utterance 1 has 13 dimensions"),
        (GOOD[0], "sil", r"must be \(frames, dimensions\)"),
        (GOOD[:0], "sil", "not empty"),
        (GOOD.astype(str), "sil", "real numbers"),
        ([], [], "No frames"),
        ("u01.fea", "sil", "a list or an array"),
    ],
)
def test_bad_arrays(hmms, frames, labels, reason):
    for method in (hmms.align, hmms.adapt):
        with pytest.raises(InputError, match=reason):
            method(frames, labels)


def test_bad_settings():
    with pytest.raises(InputError, match="states: Input should be greater"):
        HMMSet(states=0).fit(*synthetic())
    with pytest.raises(InputError, match="'0' has 2 segments"):
        HMMSet().fit(*synthetic(2))
    with pytest.raises(InputError, match="'kaldi'"):
        HMMSet(engine="kaldi").fit(*synthetic())
    with pytest.raises(NotFittedError):
        HMMSet().decode(GOOD)


def test_alignment_passes_over_an_unlabelled_utterance_and_refuses_a_label_out_of_range(hmms):
    frames = recording.frames(TEST[:2])
    found = decoding.align(hmms.models_, frames, Segments.from_rows([(1, 0, 0, 2)]))
    assert (found.utterance.tolist(), found.stop.tolist()) == ([1], [frames.lengths[1]])
    with pytest.raises(InputError, match="label 4 is none of the 4 models"):
        decoding.align(hmms.models_, frames, Segments.from_rows([(1, 0, 0, 4)]))


def test_the_example(monkeypatch, capsys, tmp_path):
    given = [
        FOLDER / "hmm5/models",
        FOLDER / "untimed.mlf",
        tmp_path,
        *(FOLDER / f"mfb/{u}.fea" for u in TEST),
    ]
    monkeypatch.setattr(sys, "argv", ["htk_files.py", *map(str, given)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/htk_files.py"))
    before, after = (float(line.split()[2]) for line in capsys.readouterr().out.splitlines())
    assert after > before
    assert_same_models(htk.read_macros(tmp_path / "adapted.mmf"), recording.models("map"))
    assert list(htk.read_mlf(tmp_path / "recognised.mlf")) == TEST
