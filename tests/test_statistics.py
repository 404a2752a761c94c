from typing import get_args

import numpy as np
import pytest
from scipy.stats import skew

from htkwrap.core.timing import Grid
from htkwrap.features.voice.contours import Contours
from htkwrap.measures.settings import VoiceMeasure
from htkwrap.measures.voice import (
    FUNCTIONALS,
    compute_functionals,
    compute_statistics,
    correlate_contours,
    name_statistics,
)

RATE = 16000
MEASURES = get_args(VoiceMeasure)


def voice(f0, rolloff=1.0, rate=RATE):
    """Harmonics up to 3.6 kHz that fall by 6 dB times `rolloff` per octave. `f0` is in Hz per sample."""
    phase = 2 * np.pi * np.cumsum(f0) / rate
    return sum(3000 / k**rolloff * np.sin(k * phase) for k in range(1, int(3600 / max(f0))))


def steady(hz=150.0, **options):
    return voice(np.full(options.get("rate", RATE), hz), **options)


def noise(length, deviation):
    return np.random.default_rng(0).normal(0, deviation, length)


def trace(signal, rate=RATE):
    return Contours.trace(np.rint(signal).astype(np.int16), Grid(rate))


def named(contours):
    return {
        name: value
        for measure in MEASURES
        for name, value in zip(name_statistics(measure), compute_statistics(measure, contours), strict=True)
    }


def measured(signal, rate=RATE):
    padded = np.pad(signal, rate // 4)
    return named(trace(padded + noise(len(padded), 1), rate))


def test_functionals_equal_their_definitions():
    contour = np.random.default_rng(0).gamma(2, size=150)
    chosen = np.arange(150) % 50 < 37
    values, change = contour[chosen], np.gradient(contour)[chosen]
    time = (np.flatnonzero(chosen) - np.flatnonzero(chosen).mean()) / 150
    expected = {
        "mean": values.mean(),
        "deviation": np.log(values.std()),
        "skew": skew(values),
        "slope": np.cov(values, time, bias=True)[0, 1],
        "curvature": np.cov(values, time**2, bias=True)[0, 1],
        "speed": np.log(abs(change).mean()),
        "roughness": np.log(abs(np.gradient(np.gradient(contour))[chosen]).mean() / abs(change).mean()),
        **dict(zip(["low", "median", "high"], np.percentile(values, [20, 50, 80]), strict=True)),
        **dict(zip(["fall", "drift", "rise"], np.percentile(change, [10, 50, 90]), strict=True)),
    }
    found = dict(zip(FUNCTIONALS, compute_functionals(contour[None], chosen)[0], strict=True))
    assert found == pytest.approx(expected, abs=1e-3)


def test_correlations_are_pearsons_and_zero_with_a_constant():
    rows = np.random.default_rng(0).normal(size=(2, 50))
    assert correlate_contours(np.vstack([rows, np.ones(50)])) == pytest.approx(
        [np.corrcoef(rows)[0, 1], 0, 0]
    )


def test_prosody_of_a_swelling_glide_through_an_octave():
    values = measured(voice(np.geomspace(100, 200, RATE)) * np.geomspace(0.3, 1, RATE))
    assert values["prosodic.voiced.pitch.median"] == pytest.approx(6, abs=0.2)
    assert values["prosodic.voiced.pitch.drift"] == pytest.approx(0.12, abs=0.01)
    assert values["prosodic.voiced.pitch.slope"] == pytest.approx(
        1, abs=0.05
    )  # 12 times the variance of time
    assert values["prosodic.voiced.pitch.with_level"] > 0.8


def test_timing_of_four_syllables_a_second_with_a_pause():
    phrase = steady() * (1.2 - np.cos(2 * np.pi * 4 * np.arange(RATE) / RATE)) / 2
    values = measured(np.r_[phrase, np.zeros(RATE // 2), phrase])
    assert values["prosodic.timing.syllable_rate"] == pytest.approx(4, rel=0.05)
    assert values["prosodic.timing.speech_share"] == pytest.approx(0.8, abs=0.03)
    assert np.exp(values["prosodic.timing.pause.longest"]) == pytest.approx(0.5, abs=0.05)
    assert np.exp(values["prosodic.timing.voiced.mean"]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("rolloff", [0.5, 2])
def test_harmonic_differences_follow_the_rolloff(rate, rolloff):
    values = measured(steady(rolloff=rolloff, rate=rate), rate)
    for name in ("h1_h2", "h2_h4"):
        assert values[f"voice_quality.voiced.{name}.median"] == pytest.approx(rolloff * np.log(4), abs=0.25)


@pytest.mark.parametrize("decibels", [5, 15])
def test_noise_in_the_voice_is_measured(decibels):
    clean = steady(rate=8000)
    breathy = measured(clean + noise(8000, clean.std() / 10 ** (decibels / 20)), 8000)
    assert breathy["voice_quality.voiced.hnr.median"] == pytest.approx(decibels, abs=1.5)
    clear = measured(clean, 8000)
    for name in ("cepstral_peak", "harmonicity2000"):
        assert breathy[f"voice_quality.voiced.{name}.median"] < clear[f"voice_quality.voiced.{name}.median"]
    for name in ("voice_quality.voiced.jitter.median", "spectral.speech.flatness2000.median"):
        assert breathy[name] > clear[name]


def test_spectrum_of_white_noise():
    values = measured(noise(8 * RATE, 1000))
    assert np.exp(values["spectral.speech.centroid.median"]) == pytest.approx(4000, rel=0.03)
    assert np.exp(values["spectral.speech.spread.median"]) == pytest.approx(8000 / 12**0.5, rel=0.03)
    assert np.exp(values["spectral.speech.rolloff75.median"]) == pytest.approx(6000, rel=0.03)
    assert values["spectral.speech.alpha_ratio.median"] == pytest.approx(np.log(950 / 4000), abs=0.15)
    assert values["spectral.speech.tilt1500.median"] == pytest.approx(0, abs=0.1)
    assert values["spectral.speech.flatness3500.median"] == pytest.approx(-np.euler_gamma, abs=0.05)


def test_gain_changes_nothing():
    signal = voice(np.geomspace(100, 200, RATE)) * np.geomspace(0.3, 1, RATE) + noise(RATE, 100)
    signal = np.pad(signal, RATE // 4) + noise(RATE * 3 // 2, 30)
    soft, loud = named(trace(np.rint(signal))), named(trace(4 * np.rint(signal)))
    assert loud == pytest.approx(soft, abs=0.2)


def test_a_range_of_frames_has_its_own_statistics():
    contours = trace(np.r_[steady(100.0), np.zeros(RATE), steady(200.0)])
    assert named(contours[:150])["prosodic.voiced.pitch.median"] == pytest.approx(0, abs=0.1)
    assert named(contours[150:])["prosodic.voiced.pitch.median"] == pytest.approx(12, abs=0.1)
    assert named(contours[150:]) == named(contours[170:])


@pytest.mark.parametrize("rate", [8000, 11025, 48000])
@pytest.mark.parametrize("frames", [0, 1, 2, 40])
@pytest.mark.parametrize("amplitude", [0, 1, 32767])
@pytest.mark.filterwarnings("error")
def test_any_signal_gives_finite_values_with_distinct_names(rate, frames, amplitude):
    grid = Grid(rate)
    square = np.sign(np.sin(np.arange(grid.window + (frames - 1) * grid.hop) / 15))
    contours = trace(amplitude * square, rate)
    assert len(contours) == frames
    for measure in MEASURES:
        values = compute_statistics(measure, contours)
        assert values.dtype == np.float32
        assert values.shape == (len(set(name_statistics(measure))),)
        assert np.isfinite(values).all()
