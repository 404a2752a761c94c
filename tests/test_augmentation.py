"""Effects against SciPy's measurements of them, and copies against their originals."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import welch
from sklearn.dummy import DummyClassifier

import htkwrap
from htkwrap.core.errors import InputError
from htkwrap.core.timing import Span
from htkwrap.data.augmentation import Augment, add_augmented_copies
from htkwrap.data.dataset import load
from htkwrap.data.effects import (
    add_noise,
    change_speed,
    codec,
    coloured_noise,
    microphone,
    reverberate,
    telephone,
)
from htkwrap.recipes.loading import load_recipe

RATE = 16000
EVERYTHING = Augment(
    copies=2, noise=True, reverberation=True, telephone=True, speed=True, microphone=True, codec=True
)


@pytest.fixture(scope="module")
def data():
    return load("csv", "demo_emotions")[::15]


def noise(colour="white"):
    return coloured_noise(4 * RATE, RATE, colour, np.random.default_rng(0))


@pytest.mark.parametrize(("colour", "slope"), [("white", 0), ("pink", -3), ("brown", -6)])
def test_decibels_an_octave(colour, slope):
    hertz, power = welch(noise(colour), RATE, nperseg=1024)
    assert np.polyfit(np.log2(hertz[8:-8]), 10 * np.log10(power[8:-8]), 1)[0] == pytest.approx(slope, abs=0.2)


def test_the_ratio_of_signal_to_noise(data):
    clean = data.waveform(0)
    added = add_noise(clean, noise()[:1000], 7) - clean
    assert 10 * np.log10(np.sum(clean**2) / np.sum(added**2)) == pytest.approx(7, abs=0.01)


def test_the_reverberation_time_by_backward_integration():
    response = reverberate(np.eye(1, RATE)[0], RATE, 0.6, np.random.default_rng(0))
    decay = 10 * np.log10(np.cumsum(response[::-1] ** 2)[::-1] + 1e-30)
    assert 3 * (np.argmax(decay < -25) - np.argmax(decay < -5)) / RATE == pytest.approx(0.6, rel=0.1)


def test_the_telephone_band():
    (hertz, before), (_, after) = (
        welch(each, RATE, nperseg=1024, detrend=False) for each in (noise(), telephone(noise(), RATE))
    )
    gain = 10 * np.log10(after / before)
    assert np.abs(gain[(hertz > 330) & (hertz < 3370)]).max() < 0.5
    assert gain[(hertz < 150) | (hertz > 3800)].max() < -40


def test_a_microphone_colours_within_its_gain():
    heard = microphone(noise(), RATE, 6, np.random.default_rng(0))
    gain = 10 * np.log10(welch(heard, RATE, nperseg=1024)[1] / welch(noise(), RATE, nperseg=1024)[1])[2:-2]
    assert np.abs(gain).max() < 6.3 and np.ptp(gain) > 4


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
def test_a_codec_keeps_the_times_and_loses_more_at_fewer_bits(data, rate):
    clean = change_speed(data.waveform(0), RATE / rate)
    low, high = (np.sum((codec(clean, rate, kbits) - clean) ** 2) / np.sum(clean**2) for kbits in (8, 64))
    assert high < 0.1 and low > 2 * high


def test_speed_raises_the_pitch_and_shortens():
    fast = change_speed(np.sin(2 * np.pi * 400 * np.arange(RATE) / RATE), 1.25)
    assert (len(fast), np.abs(np.fft.rfft(fast, RATE)).argmax()) == (0.8 * RATE, 500)


def test_a_copy_depends_on_its_original_and_the_seed_alone(data):
    whole, originals = add_augmented_copies(data, EVERYTHING, 0)
    assert len(set(whole.contents)) == len(set(whole["id"])) == 3 * len(data)
    own = [whole.contents[item] for item in np.flatnonzero(originals == 5)]
    assert add_augmented_copies(data[5], EVERYTHING, 0)[0].contents == own
    assert not set(add_augmented_copies(data[5], EVERYTHING, 1)[0].contents[1:]) & set(own)


def test_only_the_training_part_gets_its_copies(data):
    whole, originals = add_augmented_copies(data, EVERYTHING, 0)
    assert (whole.related == data.related[originals]).all()
    seen = []

    class Witness(DummyClassifier):
        def fit(self, X, y):
            seen.append(X["id"].tolist())
            return super().fit(np.zeros(len(X)), y)

    result = htkwrap.cross_validate(Witness(), data, augment=EVERYTHING, split="random", repeats=1)
    tested, places = result.predictions["id"], dict(zip(whole["id"], originals, strict=True))
    trained = [data["id"][places[name]] for name in seen[0]]
    assert sorted(trained) == sorted(list(set(data["id"]) - set(tested)) * 3)
    assert set(tested) <= set(data["id"])


def test_label_times_follow_the_speed(data):
    timed = replace(data[0], utterances=[replace(data.utterances[0], timeline=(Span(0.5, 1, "joy"),))])
    (span,) = add_augmented_copies(timed, Augment(speed={"factor": 0.8}))[0].utterances[1].timeline
    assert (span.start, span.end) == pytest.approx((0.625, 1.25), abs=1e-3)


def test_a_folder_of_noises(data, tmp_path):
    augment = Augment(noises={"folder": str(tmp_path), "snr": 20})
    with pytest.raises(InputError, match="folder with audio files"):
        add_augmented_copies(data, augment)
    soundfile.write(tmp_path / "hum.flac", 0.1 * np.sin(2 * np.pi * 1000 * np.arange(4410) / 44100), 44100)
    both = add_augmented_copies(data[0], augment)[0]
    added = both.waveform(1) - both.waveform(0)
    assert np.abs(np.fft.rfft(added, RATE)).argmax() == 1000
    assert 20 * np.log10(both.waveform(0).std() / added.std()) == pytest.approx(20, abs=0.1)
    (tmp_path / "broken.wav").write_text("no audio")
    with pytest.raises(InputError, match=r"broken\.wav"):
        add_augmented_copies(data, augment)


def test_a_recipe_switches_alterations_on_and_off():
    augment = load_recipe(
        "demo", ["augment={noise: {snr: [25, 5]}, telephone: true, speed: no}"]
    ).recipe.augment
    assert (augment.noise.snr, augment.telephone.share, augment.speed) == ((5, 25), 0.5, None)
