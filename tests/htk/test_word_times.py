"""Aligned words have their true times at any sample rate, and saving them destroys no correction."""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import recording
import soundfile
import soxr

from htkwrap import Fbank, HMMSet, HtkwrapError, Mfcc, htk
from htkwrap.formats.textgrid import read_textgrid

WORDS = "Clasp the screw in your left hand."


def words_in(textgrid):
    return [interval[:3] for interval in read_textgrid(textgrid)[0].intervals if interval[2]]


def edges(words):
    return np.array([word[:2] for word in words], float)


@pytest.fixture(scope="module")
def aligner(shared):
    """Models of speech at 16 kHz, whose config has no SOURCERATE."""
    return shared / "htk-reference/aligners/prosodylab"


@pytest.fixture(scope="module")
def sentence(shared):
    return soundfile.read(shared / "corpora/timit_sample/dr1-fvmh0/sx116.wav")[0]


def align_sentence(aligner, samples, rate):
    hmms = HMMSet.load(aligner / "macros", aligner / "hmmdefs")
    features = htk.read_config(aligner / "config")
    return hmms.align(features(samples, rate), WORDS, dictionary=aligner / "dict")


@pytest.mark.parametrize("rate", [22050, 44100, 48000])
def test_a_config_without_a_rate_gives_the_same_times_and_a_warning(aligner, sentence, tmp_path, rate):
    with warnings.catch_warnings(action="error", category=UserWarning):
        expected = align_sentence(aligner, sentence, 16000).word_times()
    resampled = soxr.resample(sentence, 16000, rate)
    with pytest.warns(UserWarning, match=f"no SOURCERATE.* from {rate} Hz to 16000 Hz"):
        align_sentence(aligner, resampled, rate).save_textgrid(tmp_path / "a.TextGrid")
    np.testing.assert_allclose(edges(words_in(tmp_path / "a.TextGrid")), edges(expected), atol=0.021)


def test_the_example_gives_the_same_times_at_44100_hz(aligner, sentence, tmp_path):
    soundfile.write(tmp_path / "a.wav", soxr.resample(sentence, 16000, 44100), 44100)
    script = Path(__file__).parents[2] / "examples/align_words.py"
    command = [sys.executable, script, aligner, aligner / "dict", tmp_path / "a.wav", WORDS]
    printed = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    expected = align_sentence(aligner, sentence, 16000).word_times()
    np.testing.assert_allclose(edges(printed), edges(expected), atol=0.021)


def test_a_stated_rate_is_used_without_a_warning(tmp_path):
    config = tmp_path / "config"
    config.write_text("TARGETKIND = MFCC_0\nTARGETRATE = 100000\n")
    noise = np.random.default_rng(0).normal(0, 0.1, 44100)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert htk.read_config(config, rate=8000)(noise, 44100).grid.rate == 8000
    config.write_text(config.read_text() + "SOURCERATE = 625\n")
    with pytest.raises(HtkwrapError, match="SOURCERATE is for 16000 Hz, and `rate` is 8000"):
        htk.read_config(config, rate=8000)


def hum_then_hiss(rate, hum_seconds):
    """A tone that gives way to a second of noise."""
    samples = np.random.default_rng(0).normal(0, 0.1, (hum_seconds + 1) * rate)
    times = np.arange(hum_seconds * rate) / rate
    samples[: len(times)] = 0.01 * samples[: len(times)] + 0.3 * np.sin(2 * np.pi * 200 * times)
    return samples


@pytest.mark.parametrize(("rate", "hop"), [(22050, 0.01), (11025, 0.01), (16000, 0.005)])
def test_times_do_not_drift_over_a_minute(tmp_path, rate, hop):
    """Frames that are taken to be 10 ms apart put the change 0.14 s late at 22,050 Hz."""
    features = Fbank(kind="FBANK", channels=8, hop=hop)
    short = features(hum_then_hiss(rate, 1), rate)
    labels = [(0, len(short) // 2, "m"), (len(short) // 2, len(short), "s")]
    hmms = HMMSet(states=1, mixtures=1, passes=1).fit([short] * 3, [labels] * 3)

    frames = features(hum_then_hiss(rate, 60), rate)
    [aligned] = hmms.align([frames], ["hum hiss"], dictionary={"hum": "m", "hiss": "s"})
    assert aligned.word_times()[1].start == pytest.approx(60, abs=features.window)
    aligned.save_textgrid(tmp_path / "default.TextGrid")
    aligned.save_textgrid(tmp_path / "stated.TextGrid", hop=features.hop)
    assert words_in(tmp_path / "default.TextGrid") == aligned.word_times()
    assert words_in(tmp_path / "stated.TextGrid") == aligned.word_times()


def test_an_extractors_frames_behave_as_an_array_and_keep_their_times():
    frames = Mfcc()(hum_then_hiss(22050, 1), 22050)
    assert type(frames.mean()) is np.float32
    assert type(frames.mean(axis=0)) is np.ndarray
    for derived in (frames[10:], frames - frames.mean(axis=0), pickle.loads(pickle.dumps(frames))):
        assert derived.grid.period == 220 / 22050


@pytest.fixture
def aligned():
    """Two words, in frames that come from a parameter file."""
    [frames] = recording.frames(["u01"])
    hmms = HMMSet.load(recording.FOLDER / "shapes/hmm3/models")
    return hmms.align(frames, "ab ba", dictionary={"ab": "vow obs", "ba": "obs vow"})


def test_other_frames_are_a_hop_apart(aligned):
    np.testing.assert_allclose(edges(aligned.word_times()), edges(aligned.words) * 0.01)
    np.testing.assert_allclose(edges(aligned.word_times(hop=0.02)), edges(aligned.words) * 0.02)
    with pytest.raises(HtkwrapError, match="hop must be a number of seconds"):
        aligned.word_times(hop=0)


def test_only_an_untouched_textgrid_is_replaced(aligned, tmp_path):
    path = tmp_path / "a.TextGrid"
    aligned.save_textgrid(path, hop=0.02)
    aligned.save_textgrid(path)
    assert words_in(path) == aligned.word_times()

    corrected = path.read_text().replace('"ab"', '"up"')
    path.write_text(corrected)
    with pytest.raises(HtkwrapError, match=r"not as save_textgrid left it.* another name with `path`"):
        aligned.save_textgrid(path)
    assert path.read_text() == corrected


def test_a_textgrid_from_elsewhere_or_a_folder_is_left_alone(aligned, tmp_path):
    (tmp_path / "a.TextGrid").write_text("from Praat")
    (tmp_path / "folder").mkdir()
    for name, cause in (("a.TextGrid", "may hold your work"), ("folder", "is a folder")):
        with pytest.raises(HtkwrapError, match=cause):
            aligned.save_textgrid(tmp_path / name)
    assert (tmp_path / "a.TextGrid").read_text() == "from Praat"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.TextGrid", "folder"]
