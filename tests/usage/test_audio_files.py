import io
import os
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr

from htkwrap import audio
from htkwrap.audio import Clip, decoding, recordings, survey
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.timing import Grid
from htkwrap.data.files import list_files
from htkwrap.features.voice.contours import Contours
from htkwrap.hmm.builtin import coding
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.workers import Workers

ODD_FILES = Path(__file__).parents[1] / "data/audio"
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
CONTAINERS = [
    ("ipod", "aac", {}),
    ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
    ("mov", "alac", {}),
    ("webm", "libopus", {}),
    ("matroska", "flac", {}),
    ("avi", "pcm_s16le", {}),
    ("asf", "wmav2", {}),
    ("mp3", "libmp3lame", {}),
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path):
    with using(cache=Cache(tmp_path / ".cache")):
        yield


def encoded(wave, format, codec, options=None, rate=16000, title="", layout="mono"):
    file = io.BytesIO()
    with av.open(file, "w", format, options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=48000)
        container.metadata["title"] = stream.metadata["title"] = title
        frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "flt", "mono")
        frame.rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def surveyed(*clips):
    return survey.survey_audio(clips, 16000, get_runtime().cache, Workers())


def is_like(clip, expected):
    found = audio.load([clip], 16000)[: len(expected)] / audio.FULL_SCALE
    return np.std(found - expected) < 0.2 * np.std(expected)


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_audio_is_known_by_content(tmp_path, format, subtype):
    for name in ("a", "a.wav", "a.raw", "a.mp3", 'it\'s "ä".txt'):
        soundfile.write(path := tmp_path / name, SWEEP, 16000, subtype, format=format)
        assert survey.examine_clip(Clip(path), 16000).problem == ""
        assert is_like(Clip(path), SWEEP)
    assert is_like(Clip(path, 0.5, 1.0), SWEEP[8000:16000])
    assert is_like(Clip(path, 3.0, 3.5), SWEEP[48000:56000])


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_truncation_is_noticed(tmp_path, format, subtype):
    soundfile.write(path := tmp_path / "a", SWEEP, 16000, subtype, format=format)
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert survey.examine_clip(Clip(path), 16000).problem.startswith(
        ("truncated", "not readable", "no samples")
    )


@pytest.mark.parametrize(
    ("format", "codec"), [("wav", "pcm_s24le"), ("flac", "flac"), ("mp3", "libmp3lame"), ("matroska", "flac")]
)
def test_tags_need_not_be_utf8(tmp_path, format, codec):
    data = encoded(SWEEP, format, codec, title="Arger")
    assert b"Arger" in data
    (path := tmp_path / "a").write_bytes(data.replace(b"Arger", "Ärger".encode("latin-1")))
    assert audio.measure_duration(path) == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(("gains", "level"), [((1, 1), 1), ((1, -1), 1), ((0, 1), 0.5), ((1, 0), 0.5)])
def test_no_wiring_of_stereo_loses_the_speech(tmp_path, gains, level):
    soundfile.write(tmp_path / "a.wav", np.outer(soxr.resample(SWEEP, 16000, 44100), gains), 44100)
    assert is_like(Clip(tmp_path / "a.wav"), level * SWEEP)


@pytest.mark.parametrize("codec", ["pcm_s64le", "pcm_f64le"])
@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_wav_files_of_64_bits_are_read(tmp_path, codec, layout):
    (path := tmp_path / "a.wav").write_bytes(encoded(SWEEP, "wav", codec, layout=layout))
    level = 1 if layout == "mono" else 0.5**0.5  # FFmpeg keeps the power
    np.testing.assert_allclose(audio.load([Clip(path)], 16000), level * SWEEP * audio.FULL_SCALE, atol=1)


@pytest.mark.parametrize(("format", "codec"), [("ipod", "aac"), ("wav", "pcm_s16le")])
def test_eight_channels_are_read(tmp_path, format, codec):
    (path := tmp_path / "a").write_bytes(encoded(SWEEP, format, codec, layout="7.1"))
    assert recordings.decode_file(path, 16000).channels == 8
    assert audio.measure_duration(path) == pytest.approx(4, abs=0.1)


def test_a_search_passes_over_no_audio(tmp_path):
    for name in ("bare", "a.WAV"):
        soundfile.write(tmp_path / name, SWEEP, 16000, format="WAV")
    for name in ("README", "memo.m4a", "notes.txt"):
        (tmp_path / name).write_text("no audio")
    os.mkfifo(tmp_path / "pipe")
    assert [file.relative for file in list_files(tmp_path) if file.is_audio] == ["a.WAV", "bare", "memo.m4a"]


def test_a_search_tells_recordings_from_source_code(tmp_path):
    stream = encoded(SWEEP, "mpegts", "aac")
    media = {"a.ts": stream, "b.MTS": stream, "broken.ts": bytes(999)}
    media["memo.qta"] = encoded(SWEEP, "mov", "aac")
    code = "Greeter.greet('Grüße');\n"
    texts = {"x.ts": code.encode(), "x.mts": code.encode("utf-16"), "empty.ts": b"", "go.mod": b"module x"}
    for name, data in (media | texts).items():
        (tmp_path / name).write_bytes(data)
    assert [file.relative for file in list_files(tmp_path) if file.is_audio] == [*media]


def test_a_search_knows_the_suffix_of_each_container():
    for name in {*decoding.CONTAINERS.split(",")} & {*av.formats_available}:
        format = av.format.ContainerFormat(name)
        suffixes = {f".{each}" for each in format.extensions}
        assert suffixes & audio.SUFFIXES or not suffixes, name


def test_the_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SECONDS", 1)
    soundfile.write(path := tmp_path / "a.wav", SWEEP, 16000)
    assert "longer than the limit" in survey.examine_clip(Clip(path), 16000).problem
    assert survey.examine_clip(Clip(path, 0.5, 1.2), 16000).problem == ""


@pytest.mark.parametrize("path", sorted(ODD_FILES.iterdir()), ids=lambda path: path.name)
def test_files_with_an_inexact_or_missing_length_are_read_whole(path):
    (info,) = surveyed(Clip(path))
    seconds = 6.0 if path.name == "piped.mp3" else 1.0
    assert info.problem == ""
    assert (
        seconds <= info.seconds == pytest.approx(audio.measure_duration(path))
        and info.seconds < seconds + 0.1
    )
    assert len(audio.load([Clip(path)], 16000)) == info.samples == pytest.approx(16000 * info.seconds, abs=1)


def test_a_search_finds_every_container():
    assert all(file.is_audio for file in list_files(ODD_FILES))


@pytest.mark.parametrize(("format", "codec", "options"), CONTAINERS)
def test_containers_are_read_whole_or_reported_as_cut(tmp_path, format, codec, options):
    (path := tmp_path / "a").write_bytes(encoded(SWEEP, format, codec, options))
    info = survey.examine_clip(Clip(path), 16000)
    assert (info.problem, info.seconds) == ("", pytest.approx(4, abs=0.15))
    assert info.rms / audio.FULL_SCALE == pytest.approx(SWEEP.std(), rel=0.1)
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert survey.examine_clip(Clip(path), 16000).problem.startswith("truncated")


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        ("mp3", "libmp3lame", 16000),
        ("mp3", "libmp3lame", 22050),
        ("ogg", "libopus", 16000),
        ("flac", "flac", 16000),
    ],
)
def test_joined_files_are_read_to_the_end(tmp_path, format, codec, rate):
    second = encoded(SWEEP[:rate], format, codec, rate=rate)
    (path := tmp_path / "a").write_bytes(encoded(SWEEP, format, codec) + second)
    assert audio.measure_duration(path) == pytest.approx(5, abs=0.25)


@pytest.mark.parametrize(("format", "name", "order"), [("WAV", b"data", "little"), ("AIFF", b"SSND", "big")])
@pytest.mark.parametrize("stated", [8, 16000, 128044, 0x7FFFFFFF, 0xFFFFFFFF])
def test_the_samples_count_and_not_their_stated_size(tmp_path, format, name, order, stated):
    soundfile.write(path := tmp_path / "a", SWEEP, 16000, "PCM_16", format=format)
    expected = soundfile.read(path, dtype="int16")[0]
    header, _, rest = path.read_bytes().partition(name)
    path.write_bytes(header + name + stated.to_bytes(4, order) + rest[4:])
    assert np.array_equal(audio.load([Clip(path)], 16000), expected)


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"cue \4\0\0\0abcd", b"TAG" + b"x" * 125, bytes(400)])
def test_what_follows_the_samples_is_not_audio(tmp_path, tail):
    soundfile.write(path := tmp_path / "a.wav", SWEEP, 16000)
    path.write_bytes(path.read_bytes() + tail)
    assert audio.measure_duration(path) == 4


def test_a_playlist_is_not_audio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", SWEEP, 16000)
    for text in (
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\na.wav\n",
    ):
        (path := tmp_path / "list.mp3").write_text(text)
        assert survey.examine_clip(Clip(path), 16000).problem.startswith("not readable")


def test_damage_is_a_problem_and_never_a_crash(tmp_path):
    random, problems = np.random.default_rng(0), set()
    for original in sorted(ODD_FILES.iterdir()) * 4:
        data = np.fromfile(original, np.uint8)
        data[random.integers(0, 200, 6)] = random.integers(0, 256, 6)
        data.tofile(path := tmp_path / "a")
        problems.add(bool(surveyed(Clip(path))[0].problem))
    assert problems == {False, True}


@pytest.mark.parametrize("repeats", [1, 16], ids=["short", "long"])
def test_only_the_bytes_that_were_surveyed_are_ever_read(tmp_path, repeats):
    soundfile.write(path := tmp_path / "a.wav", np.tile(SWEEP, repeats), 16000)
    original, (info,) = path.read_bytes(), surveyed(Clip(path))
    clip = Clip(path, 1.0, 2.0, version=info.version)
    soundfile.write(path, np.tile(-SWEEP, repeats), 16000)
    with using(cache=Cache(tmp_path / "other")):
        with pytest.raises(InputError, match="changed while"):
            audio.load([clip], 8000)
        path.write_bytes(original)
        assert np.corrcoef(audio.load([clip], 8000), SWEEP[16000:32000:2])[0, 1] > 0.99


def test_a_change_during_the_survey_is_not_remembered(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.wav", SWEEP[1:], 16000)
    original, examine = path.read_bytes(), survey.examine_clip
    with monkeypatch.context() as patch:
        patch.setattr(survey, "examine_clip", lambda *given: os.truncate(path, 500) or examine(*given))
        with pytest.raises(InputError, match="changed while"):
            surveyed(Clip(path))
    path.write_bytes(original)
    assert surveyed(Clip(path))[0].samples == len(SWEEP) - 1


def test_a_long_file_is_decoded_once_for_all_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "SHORT_SECONDS", 1)
    decodings, decode = [], recordings.decode
    monkeypatch.setattr(recordings, "decode", lambda file: decodings.append(file) or decode(file))
    wave = np.tile(SWEEP, 3)
    soundfile.write(path := tmp_path / "a.flac", np.outer(soxr.resample(wave, 16000, 48000), [1, -1]), 48000)
    clips = [Clip(path, start / 4, start / 4 + 0.5) for start in range(46)]
    assert [info.samples for info in surveyed(*clips)] == [8000] * len(clips)
    assert all(is_like(clip, wave[4000 * row :][:8000]) for row, clip in enumerate(clips))
    assert len(audio.load([Clip(path)], 16000)) == len(wave)
    assert len(decodings) == 2  # the first stops as soon as the file proves long


def test_a_short_file_is_decoded_once_and_again_only_if_its_entry_is_damaged(tmp_path, monkeypatch):
    decodings, decode = [], recordings.decode
    monkeypatch.setattr(recordings, "decode", lambda file: decodings.append(file) or decode(file))
    soundfile.write(path := tmp_path / "a.flac", SWEEP, 16000)

    def loaded():
        recordings._decode_if_quick.cache_clear()
        with using(cache=cache):
            return audio.load([Clip(path)], 16000).tolist()

    cache, expected = Cache(tmp_path / "cache"), soundfile.read(path, dtype="int16")[0].tolist()
    assert loaded() == loaded() == expected and len(decodings) == 1
    [entry] = cache.list_entries()
    assert entry.size > 2 * len(SWEEP)
    entry.folder.write_bytes(entry.folder.read_bytes()[:-2])
    assert loaded() == loaded() == expected and len(decodings) == 2
    assert len(cache.prune(0)) == 1 and not cache.list_entries()


def test_a_long_clip_that_is_read_in_slices_gives_the_same_features(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.wav", SWEEP, 16000)
    clips, grid, coder = [Clip(path, 0.1)], Grid(16000), coding.Coder(Coding(kind="MFCC_E_D_Z"), 16000)
    whole = audio.load(clips, 16000)
    frames, contours = coder(whole), Contours.trace(whole, grid).values
    monkeypatch.setattr(audio, "BLOCK", 1000)
    monkeypatch.setattr(coding, "BLOCK", 50)
    assert isinstance(sliced := audio.open_signal(clips, 16000), audio.LazySamples)
    assert np.array_equal(coder(sliced), frames)
    assert np.array_equal(Contours.trace(sliced, grid).values, contours)


def test_a_large_file_past_the_limit_is_refused_undecoded(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SECONDS", 5)
    monkeypatch.setattr(survey, "BATCH_BYTES", 1)
    monkeypatch.delattr(recordings, "decode")
    assert "longer than the limit" in survey.examine_clip(Clip(ODD_FILES / "piped.mp3"), 16000).problem


def test_joined_mp3s_of_variable_rate_are_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", SWEEP, 16000, bitrate_mode="VARIABLE", compression_level=0.5)
    path.write_bytes(path.read_bytes() + b"TAG" + bytes(125) + path.read_bytes())
    assert audio.measure_duration(path) == pytest.approx(8, abs=0.25)
