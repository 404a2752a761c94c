"""Each operation through the driver, against the recording and the built-in engine.

Each test runs on real HTK where that is installed, and on a stand-in, which is not HTK, to prove its logic.
"""

from dataclasses import replace

import driving
import numpy as np
import pytest
import recording
import soundfile
from driving import acoustic, frames, speech, transcripts
from recording import FOLDER, TEST, TRAIN, assert_same_models, assert_same_segments
from transcript import SHAPES, shape

from htkwrap import audio
from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Network
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.htk.parameters import read_parameters
from htkwrap.runtime.workers import Workers

builtin = BuiltinEngine(Workers())


@pytest.fixture(params=driving.REAL_AND_STAND_IN)
def installed(request, monkeypatch, tmp_path):
    driving.use(request.param, monkeypatch, tmp_path)


@pytest.fixture(params=[1, 2], ids=["1 job", "2 jobs"])
def htk(request, installed, tmp_path):
    yield driving.driver(tmp_path / 'it\'s a "földer"', request.param)
    assert set(map(shape, driving.commands(tmp_path))) <= SHAPES


def assert_alike(ours, theirs):
    """Where nothing is on record, a near tie may move a boundary by a frame."""
    labels = [np.repeat(each.label, each.lengths) for each in (ours, theirs)]
    assert np.mean(labels[0] == labels[1]) > 0.995
    assert ours.score.sum() == pytest.approx(theirs.score.sum(), abs=0.005 * len(labels[0]))


def test_code(htk):
    coded = htk.code(speech(*(f"wav/{name}.wav" for name in TEST)), recording.coding("mfb.cfg"))
    for ours, theirs in zip(coded, frames(TEST), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "wave"),
    [
        *[(name, "wav/u01.wav") for name in ["mfcc_0_d_a_z", "mfcc_e_d_a_z", "mfcc_e_raw", "power_zmean"]],
        ("band_8k", "coding/u01_8k.wav"),
        ("mfb_44k", "coding/u01_44k.wav"),
    ],
)
def test_recorded_codings(installed, tmp_path, name, wave):
    [ours] = driving.driver(tmp_path).code(speech(wave), recording.coding(f"coding/{name}.cfg"))
    np.testing.assert_allclose(ours, read_parameters(FOLDER / f"coding/{name}.fea").frames, atol=1e-3)


@pytest.mark.parametrize(
    ("rate", "settings"),
    [
        (22050, {"kind": "MFCC_0_D_A"}),
        (48000, {"kind": "MFCC_0_D_A"}),
        (48000, {"kind": "FBANK", "window": 0.03, "hop": 0.021}),
        (16000, {"kind": "FBANK_E_D_Z", "channels": 8}),
        (16000, {"kind": "MFCC", "lifter": 0, "preemphasis": 0, "window": 0.032, "hop": 0.016}),
    ],
)
def test_unrecorded_codings(installed, tmp_path, rate, settings):
    given = speech("wav/u01.wav")
    given = replace(given, rate=rate, samples=np.array([len(audio.load(given.clips[0], rate))]))
    [ours], [theirs] = (each.code(given, Coding(**settings)) for each in (driving.driver(tmp_path), builtin))
    # Above the source's band there is only rounding noise, in which single precision shows.
    np.testing.assert_allclose(ours, theirs, atol=0.05)


@pytest.mark.parametrize(
    ("rate", "settings"),
    [
        *[(rate, {}) for rate in (12000, 24000, 48000)],  # where the stock build loses a sample
        *[(rate, {"low_hz": low}) for rate in (16000, 44100, 48000) for low in (0, 300)],
        *[(rate, {"high_hz": rate / 2}) for rate in (16000, 24000, 48000)],
        (16000, {"preemphasis": 1e-5}),
    ],
)
def test_settings_that_hcopy_would_misread_or_refuse(installed, tmp_path, rate, settings):
    noise = np.random.default_rng(0).normal(0, 3000, rate // 2).astype(np.int16)
    soundfile.write(tmp_path / "noise.wav", noise, rate)
    given = speech(tmp_path / "noise.wav"), Coding(kind="FBANK", **settings)
    [ours], [theirs] = (each.code(*given) for each in (driving.driver(tmp_path), builtin))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize(
    ("folder", "result"), [("mfb", "hmm0"), ("user", "user/states1/hmm0"), ("user", "user/states5/hmm0")]
)
def test_initialise(htk, folder, result):
    features, theirs = frames(TRAIN, folder), recording.models(result)
    given = driving.prototypes(theirs), features, recording.examples(features)
    ours = htk.initialise(*given)
    assert_same_models(ours, theirs)
    assert_same_models(builtin.initialise(*given), ours)


@pytest.mark.parametrize(
    ("folder", "before", "after"),
    [
        ("mfb", "hmm0", "hmm1"),
        ("mfb", "hmm4", "hmm5"),
        ("user", "user/states1/hmm1", "user/states1/hmm2"),
        ("user", "user/states5/hmm1", "user/states5/hmm2"),
    ],
)
def test_reestimate(htk, folder, before, after):
    given = recording.models(before), frames(TRAIN, folder), transcripts(TRAIN)
    (ours, score), (theirs, their_score) = htk.reestimate(*given), builtin.reestimate(*given)
    assert_same_models(ours, recording.models(after))
    assert_same_models(theirs, ours)
    assert score == pytest.approx(their_score, abs=1e-3)


@pytest.mark.parametrize(("before", "components"), [("hmm1", 2), ("hmm5", 7), ("user/states1/hmm0", 2)])
def test_split(htk, before, components):
    models = recording.models(before)
    assert_same_models(htk.split(models, components), builtin.split(models, components))


def test_adapt(htk):
    given = recording.models("hmm5"), frames(TEST), transcripts(TEST), 10.0
    ours = htk.adapt(*given)
    assert_same_models(ours, recording.models("map"))
    assert_same_models(builtin.adapt(*given), ours)


def test_a_tiny_tau_is_not_read_as_one(htk):
    given = recording.models("hmm1"), frames(TEST), transcripts(TEST), 1e-5
    assert_same_models(htk.adapt(*given), builtin.adapt(*given))


def test_a_rare_model_is_not_adapted(htk):
    models = recording.models("hmm5")
    adapted = htk.adapt(models, frames(["u13"]), transcripts(["u13"]), 10.0)  # silence comes twice
    assert (adapted.means != models.means).any(axis=(1, 2, 3)).tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("lattice", "weight", "penalty"), [("loop", 1, 0), ("loop", 1, -60), ("bigram", 8, -20)]
)
def test_decode(htk, lattice, weight, penalty):
    given = recording.models("hmm5"), frames(TEST), recording.network(f"{lattice}.slf", weight, penalty)
    assert_same_segments(htk.decode(*given), builtin.decode(*given))


@pytest.mark.parametrize(("weight", "penalty"), [(8, 0), (0, -20), (100, -1000), (1, -2500), (2000, 0)])
def test_decode_at_and_past_the_range_of_hvites_options(htk, weight, penalty):
    given = recording.models("hmm5"), frames(TEST), recording.network("bigram.slf", weight, penalty)
    assert_alike(htk.decode(*given), builtin.decode(*given))


@pytest.mark.parametrize("folder", ["user/states1", "user/states5"])
def test_decode_other_shapes(htk, folder):
    ours = htk.decode(recording.models(f"{folder}/hmm2"), frames(TRAIN, "user"), Network.loop(4))
    assert_same_segments(ours, acoustic(f"{folder}/rec.mlf", TRAIN))


def test_decode_times_past_32_bits(installed, tmp_path):
    long = Frames.from_arrays([np.tile(frames(TEST).rows(), (25, 1))], "FBANK_D_A")
    given = recording.models("hmm1"), long, Network.loop(4, -20.0)
    assert_alike(driving.driver(tmp_path).decode(*given), builtin.decode(*given))


def test_align(htk):
    given = recording.models("hmm5"), frames(TEST), transcripts(TEST)
    ours = htk.align(*given)
    assert_same_segments(ours, acoustic("rec/aligned_normalised.mlf", TEST))
    assert_same_segments(builtin.align(*given), ours)


def test_a_dead_gaussian_is_skipped_and_then_refilled(htk):
    models = recording.models("hmm3")
    weights = models.weights.copy()
    weights[1, 1] = [0, 1]
    given = replace(models, weights=weights), frames(TRAIN), transcripts(TRAIN)
    trained = htk.reestimate(*given)[0]
    assert_same_models(builtin.reestimate(*given)[0], trained)
    ours, theirs = htk.split(trained, 4), builtin.split(trained, 4)
    np.testing.assert_allclose(np.sort(ours.weights), np.sort(theirs.weights), atol=1e-4)


@pytest.mark.parametrize("script", [{}, {"split.hed": "MU 8 {*.state[2-4].mix}"}], ids=["shipped", "own"])
def test_a_state_with_three_dead_gaussians_of_four_is_split(installed, tmp_path, script):
    models = recording.models("hmm5")
    weights = models.weights.copy()
    weights[1, 1] = [0, 0, 1, 0]
    models = replace(models, weights=weights)
    ours = driving.driver(tmp_path, **script).split(models, 8)
    np.testing.assert_allclose(ours.weights[1, 1], 1 / 8)
    assert_same_models(ours.take([0, 2, 3]), builtin.split(models, 8).take([0, 2, 3]))


@pytest.mark.parametrize(
    "names", [("1", "3:", "Ärger", 'a "b"'), ("proto", "a", "b", "c"), ("A", "a", "b", "c"), ("nan", *"abc")]
)
def test_any_label_comes_back(htk, names):
    features, theirs = frames(TRAIN, "user"), replace(recording.models("user/states1/hmm0"), names=names)
    ours = htk.initialise(driving.prototypes(theirs), features, recording.examples(features))
    assert_same_models(ours, theirs)
    assert_alike(*(each.decode(ours, features, Network.loop(4, -5.0)) for each in (htk, builtin)))
