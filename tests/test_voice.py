from pathlib import Path

import numpy as np
import pytest

from htkwrap.audio import Clip, load
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import Dataset
from htkwrap.features.prosody import Prosody
from htkwrap.features.voice.contours import (
    DIGITAL_SILENCE,
    Contours,
    map_contours,
    mark_loud_frames,
    measure_levels,
    track_to_prosody,
    track_voice,
)
from htkwrap.features.voice.pitch import find_frame_centres, track_pitch

GRID = Grid(16000)
RATE = GRID.rate


def syllable_times(samples, grid):
    return find_frame_centres(grid.count_frames(len(samples)), grid)[Contours.trace(samples, grid).nucleus]


def voice(f0, rate=RATE):
    """Five harmonics that follow `f0`, which has a value in Hz for each sample."""
    phase = 2 * np.pi * np.cumsum(f0) / rate
    return sum(3000 / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 6))


def noise(length, deviation):
    return np.random.default_rng(0).normal(0, deviation, length)


def pcm(signal):
    return np.rint(signal).astype(np.int16)


def talking(seconds):
    """A second of silence, a second of voice, and so on."""
    return voice(np.full(seconds * RATE, 150.0)) * (np.arange(seconds * RATE) // RATE % 2)


def share_right(mask):
    return np.mean(mask == find_frame_centres(len(mask), GRID).astype(int) % 2)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
@pytest.mark.parametrize(("start", "end"), [(70, 110), (120, 300), (620, 350)])
def test_pitch_follows_a_glide(rate, start, end):
    grid = Grid(rate)
    f0, strength = track_pitch(pcm(voice(np.linspace(start, end, rate), rate)), grid)
    expected = start + (end - start) * find_frame_centres(len(f0), grid)
    assert f0[2:-2] == pytest.approx(expected[2:-2], rel=0.01)
    assert strength[2:-2].min() > 0.9


def test_pitch_is_heard_without_its_fundamental():
    time = np.arange(RATE) / RATE
    f0, _ = track_pitch(pcm(sum(2000 * np.sin(2 * np.pi * hz * time) for hz in (360, 480, 600))), GRID)
    assert f0[2:-2] == pytest.approx(120, rel=0.005)


def test_noise_is_unvoiced():
    f0, strength = track_pitch(pcm(noise(RATE, 3000)), GRID)
    assert not f0.any()
    assert strength.max() < 0.45


def test_pitch_agrees_with_praat(shared):
    ours, praat = [], []
    for line in (Path(__file__).parent / "data/praat_pitch.txt").read_text().splitlines()[1:]:
        name, *values = line.split()
        ours.extend(track_pitch(load([Clip(shared / f"corpora/emodb/wav/{name}.wav")], RATE), GRID)[0])
        praat.extend(map(float, values))
    ours, praat = np.array(ours), np.array(praat)
    both = (ours > 0) & (praat > 0)
    assert np.mean((ours > 0) == (praat > 0)) > 0.94
    assert np.mean(abs(ours[both] / praat[both] - 1) > 0.2) < 0.01


def test_level_of_a_sine_ignores_an_offset():
    sine = 1000 * np.sin(2 * np.pi * 400 * np.arange(RATE) / RATE)
    assert measure_levels(pcm(sine + 5000), GRID) == pytest.approx(10 * np.log10(1000**2 / 2), abs=0.01)
    assert measure_levels(np.zeros(RATE, np.int16), GRID) == pytest.approx(DIGITAL_SILENCE)


@pytest.mark.parametrize("gain", [0.01, 1, 4])
@pytest.mark.parametrize("deviation", [0, 10, 800])
def test_speech_is_found_at_any_gain_and_noise(gain, deviation):
    signal = gain * (talking(5) + noise(5 * RATE, deviation))
    assert share_right(mark_loud_frames(measure_levels(pcm(signal), GRID))) > 0.97


def test_digital_silence_does_not_turn_noise_into_speech():
    signal = np.pad(talking(5) + noise(5 * RATE, 300), (0, RATE))
    mask = mark_loud_frames(measure_levels(pcm(signal), GRID))
    assert share_right(mask[:500]) > 0.97
    assert not mask[500:].any()


def test_threshold_follows_a_fading_recording():
    signal = (talking(120) + noise(120 * RATE, 30)) * np.geomspace(4, 0.04, 120 * RATE)
    assert share_right(mark_loud_frames(measure_levels(pcm(signal), GRID))) > 0.97


def test_a_closure_is_speech_and_a_click_is_not():
    levels = np.repeat([20.0, 70, 20, 70, 20, 70, 20], [50, 30, 8, 30, 50, 2, 50])
    assert np.flatnonzero(mark_loud_frames(levels)).tolist() == list(range(50, 118))


def test_prosody_drops_register_and_gain_but_keeps_range():
    octave = np.geomspace(1, 2, RATE)
    swell = np.geomspace(0.1, 1, RATE)
    low = track_to_prosody(track_voice(pcm(voice(110 * octave) * swell), GRID))[2:-2]
    high = track_to_prosody(track_voice(pcm(voice(220 * octave) * swell / 10), GRID))[2:-2]
    assert low == pytest.approx(high, abs=0.7)
    seconds = (len(low) - 1) * GRID.period
    assert low[-1, :2] - low[0, :2] == pytest.approx([12 * seconds, 20 * seconds], abs=0.7)


@pytest.mark.parametrize("per_second", [2, 4, 7])
def test_each_swell_of_the_voice_is_a_syllable(per_second):
    swells = np.sin(np.pi * per_second * np.arange(2 * RATE) / RATE) ** 2
    expected = (np.arange(2 * per_second) + 0.5) / per_second
    assert syllable_times(pcm(voice(np.full(2 * RATE, 200.0)) * swells), GRID) == pytest.approx(
        expected, abs=0.02
    )
    assert len(syllable_times(pcm(noise(2 * RATE, 3000) * swells), GRID)) == 0


@pytest.mark.parametrize("grid", [Grid(8000), GRID, Grid(44100), Grid(16000, 0.064, 0.032)])
@pytest.mark.parametrize("frames", [0, 1, 2, 129])
@pytest.mark.parametrize("amplitude", [0, 1, 32767])
def test_every_frame_gets_a_finite_value(grid, frames, amplitude):
    samples = pcm(amplitude * np.sign(np.sin(np.arange(grid.window + (frames - 1) * grid.hop) / 20)))
    levels, prosody = measure_levels(samples, grid), track_to_prosody(track_voice(samples, grid))
    assert prosody.shape == (frames, 3)
    assert prosody.dtype == np.float32
    for contour in (*track_pitch(samples, grid), levels, mark_loud_frames(levels), *prosody.T):
        assert contour.shape == (frames,)
        assert np.isfinite(contour).all()
    assert len(syllable_times(samples, grid)) <= frames


def test_a_cached_pitch_track_gives_the_same_prosody_and_contours():
    waves = [pcm(voice(hz * np.linspace(1, 1.5, 8000))) for hz in (110, 220)]
    speech = Dataset.from_arrays(waves, GRID.rate).speech
    contours = map_contours(speech, lambda each: each.values, "")
    for wave, frames, values in zip(waves, Prosody().extract(speech), contours, strict=True):
        assert np.array_equal(frames, Prosody()(wave))
        assert np.array_equal(values, Contours.trace(wave, GRID).values)
