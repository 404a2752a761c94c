import os

import numpy as np
import pytest
import soundfile
import soxr

from htkwrap.data import audio, survey
from htkwrap.data.audio import Clip
from htkwrap.data.files import list_files

TIME = np.arange(64000) / 16000
SWEEP = 0.3 * np.sin(2 * np.pi * (200 + 40 * TIME) * TIME)
KINDS = [
    *[
        ("WAV", each)
        for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "GSM610")
    ],
    *[(each, "PCM_16") for each in ("WAVEX", "RF64", "W64", "NIST", "FLAC", "AIFF")],
    ("NIST", "ULAW"),
    ("AU", "ULAW"),
    ("MP3", "MPEG_LAYER_III"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
]


def is_like(clip, expected):
    found = audio.load([clip], 16000)[: len(expected)] / audio.FULL_SCALE
    return np.std(found - expected) < 0.2 * np.std(expected)


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_audio_is_known_by_content(tmp_path, format, subtype):
    for name in ("a", "a.wav", "a.raw", "a.mp3", 'it\'s "ä".txt'):
        soundfile.write(path := tmp_path / name, SWEEP, 16000, subtype, format=format)
        assert survey.look(Clip(path), 16000).problem == ""
        assert is_like(Clip(path), SWEEP)
    assert is_like(Clip(path, 0.5, 1.0), SWEEP[8000:16000])
    assert is_like(Clip(path, 3.0, 3.5), SWEEP[48000:56000])


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_truncation_is_noticed(tmp_path, format, subtype):
    soundfile.write(path := tmp_path / "a", SWEEP, 16000, subtype, format=format)
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert survey.look(Clip(path), 16000).problem.startswith(("truncated", "not readable", "no samples"))


@pytest.mark.parametrize(("gains", "level"), [((1, 1), 1), ((1, -1), 1), ((0, 1), 0.5), ((1, 0), 0.5)])
def test_no_wiring_of_stereo_loses_the_speech(tmp_path, gains, level):
    soundfile.write(tmp_path / "a.wav", np.outer(soxr.resample(SWEEP, 16000, 44100), gains), 44100)
    assert is_like(Clip(tmp_path / "a.wav"), level * SWEEP)


def test_a_search_passes_over_no_audio(tmp_path):
    for name in ("bare", "a.WAV"):
        soundfile.write(tmp_path / name, SWEEP, 16000, format="WAV")
    for name in ("README", "memo.m4a", "notes.txt"):
        (tmp_path / name).write_text("no audio")
    os.mkfifo(tmp_path / "pipe")
    assert [file.relative for file in list_files(tmp_path) if file.is_audio] == ["a.WAV", "bare", "memo.m4a"]


def test_the_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SECONDS", 1)
    soundfile.write(path := tmp_path / "a.wav", SWEEP, 16000)
    assert "longer than the limit" in survey.look(Clip(path), 16000).problem
    assert survey.look(Clip(path, 0.5, 1.2), 16000).problem == ""
