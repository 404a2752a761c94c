"""Silence around the speech has no say. The speech is synthetic, unless it is `shared`."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from test_speech import RATE, noise, sentence

import htkwrap
from htkwrap import audio
from htkwrap.core.timing import Grid
from htkwrap.data.trimming import find_speech_bounds, trim_silence
from htkwrap.measures.pooled import remove_pauses


def bounds(wave):
    samples = audio.resample(wave, RATE, RATE)
    return np.array(find_speech_bounds(samples, htkwrap.detect_speech(samples, RATE), RATE))


@settings(max_examples=20)
@given(st.integers(0, 5), st.integers(0, 3 * RATE), st.integers(0, 3 * RATE), st.sampled_from([0, 3, 100]))
def test_padding_does_not_move_the_cut_by_one_sample(seed, before, after, level):
    wave, padding = 3000 * sentence(seed), level * noise(6 * RATE, "pink")
    padded = np.r_[padding[:before], wave, padding[len(padding) - after :]]
    assert (bounds(padded) - before).tolist() == bounds(wave).tolist()
    assert np.diff(bounds(wave)) > 0.8 * len(wave)


def test_a_knock_in_the_silence_is_cut_off_too():
    wave = np.pad(3000 * sentence(0), 2 * RATE)
    knocked = wave + np.pad(9000 * noise(800), (RATE // 2, len(wave) - 800 - RATE // 2))
    assert bounds(knocked).tolist() == bounds(wave).tolist()


@pytest.mark.parametrize("place", [0.0, 0.3, 0.6, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_a_knock_within_the_speech_cuts_none_of_it(seed, place):
    speech = 300 * np.r_[sentence(seed), sentence(seed + 3)]
    wave, knock = np.pad(speech, RATE), RATE + int(place * len(speech))
    wave[knock : knock + 800] += 9000 * noise(800)
    assert bounds(wave) / RATE == pytest.approx(bounds(np.pad(speech, RATE)) / RATE, abs=0.3)
    samples = audio.resample(wave, RATE, RATE)
    encoded = remove_pauses(samples, htkwrap.detect_speech(samples, RATE), Grid(RATE))
    assert len(encoded) > 0.9 * len(speech)


def test_a_real_sneeze_cuts_little_of_real_speech(shared):
    sneezes = sorted((shared / "corpora/esc10/person_sneeze").iterdir())
    kept = []
    for path, sneeze in zip(sorted((shared / "corpora/emodb/wav").iterdir())[::30], sneezes, strict=False):
        speech, sound = (audio.load([audio.Clip(file)], RATE).astype(float) for file in (path, sneeze))
        peak = np.abs(sound).argmax()
        wave = np.r_[speech / 10, sound[max(0, peak - 2000) : peak + 4000]]
        first, stop = bounds(wave)
        kept.append((min(stop, len(speech)) - first) / np.diff(bounds(speech))[0])
    assert len(kept) == 16 and np.quantile(kept, 0.1) > 0.85


def test_a_timed_row_keeps_its_place_in_its_file(tmp_path):
    wave = 0.1 * sentence(1)
    soundfile.write(tmp_path / "a.wav", np.pad(wave, 3 * RATE), RATE)
    (tmp_path / "a.csv").write_text(
        f"path,emotion,speaker,start,end\na.wav,joy,1,1.23457,{len(wave) / RATE + 5}"
    )
    data = trim_silence(htkwrap.load("csv", tmp_path / "a.csv"))
    assert data.offsets == pytest.approx([3], abs=0.15)
    assert len(data.waveform(0)) == data.samples[0]
    assert data.rms == pytest.approx([data.waveform(0).std() * audio.FULL_SCALE], rel=0.01)


def test_a_saved_model_gives_a_padded_utterance_the_same_row(demo):
    data = htkwrap.load("csv", "demo_emotions")
    waves = [data.waveform(item) for item in range(0, len(data), 17)]
    plain, *others = (
        htkwrap.predict(demo, [np.r_[end, wave, end] for wave in waves], rate=RATE, jobs=1)
        for end in (np.zeros(0), np.zeros(4001), 3e-4 * noise(2 * RATE + 7))
    )
    for padded in others:
        pd.testing.assert_frame_equal(padded, plain)


def test_the_case_of_zero_padding(demo, shared):
    rows = htkwrap.predict(demo, shared / "cases/zero_padding", jobs=1)
    assert rows["predicted"].tolist() == ["neutral"] * 6


def test_without_trim_the_whole_file_is_measured(tmp_path):
    for name, padding in (("a", 0), ("b", RATE)):
        soundfile.write(tmp_path / f"{name}.wav", np.pad(0.1 * sentence(1), padding), RATE)
    data = htkwrap.load("pattern", tmp_path, pattern="{speaker}.wav", labelled=False)
    reference = htkwrap.load("timit", "demo_reference")
    for trim in (True, False):
        measure = htkwrap.NeutralModel(reference, mixtures=1, passes=1, trim=trim)
        assert np.array_equal(*measure.fit_transform(data).to_numpy()) == trim
