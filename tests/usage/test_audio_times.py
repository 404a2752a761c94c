"""Samples lie where a player has them. The files hold a rising tone, whose pitch tells its own time."""

import io
import struct
import tracemalloc
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import pytest
import soundfile

from htkwrap.audio.decoding import decode
from htkwrap.audio.headers import UnusableAudio

VIDEOS = [
    ("mp4", "aac", "mpeg4"),
    ("mov", "pcm_s16le", "mpeg4"),
    ("matroska", "libopus", "mpeg4"),
    ("mpegts", "aac", "mpeg2video"),
    ("mpeg", "mp2", "mpeg2video"),
    ("flv", "aac", "flv"),
    ("asf", "wmav2", "wmv2"),
]
TIMED = [*(each[:2] for each in VIDEOS if each[0] not in ("mp4", "mov")), ("ogg", "libopus"), ("ogg", "flac")]


class Track(NamedTuple):
    codec: str
    start: float = 0.0
    seconds: float = 6.0
    rate: int = 48000
    layout: str = "mono"
    clock: object = None  # turns a packet's time into the one that is written, or into None to lose it


def tone(seconds, rate):
    time = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * (200 + 40 * time) * time)


def made(format, *tracks, picture=None, picture_start=0.0, picture_seconds=6.0, options=None, is_piped=False):
    file, packets = io.BytesIO(), []
    with av.open(Pipe(file) if is_piped else file, "w", format, options=options) as container:
        if picture:
            video = container.add_stream(picture, 25, width=32, height=32)
        streams = [container.add_stream(t.codec, t.rate, layout=t.layout, bit_rate=64000) for t in tracks]
        if picture:
            for number in range(round(25 * picture_seconds)):
                image = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                image.pts, image.time_base = round(25 * picture_start) + number, Fraction(1, 25)
                packets += video.encode(image)
            packets += video.encode(None)
        for track, stream in zip(tracks, streams, strict=True):
            for first in range(0, len(wave := tone(track.seconds, track.rate).astype(np.float32)), 960):
                frame = av.AudioFrame.from_ndarray(wave[None, first : first + 960], "flt", "mono")
                frame.rate, frame.time_base = track.rate, Fraction(1, track.rate)
                frame.pts = round(track.start * track.rate) + first
                packets += retimed(stream.encode(frame), track.clock)
            packets += retimed(stream.encode(None), track.clock)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return file.getvalue()


def retimed(packets, clock):
    for packet in packets:
        if not clock or packet.pts is None:
            yield packet
        elif (time := clock(float(packet.pts * packet.time_base))) is not None:
            packet.pts = packet.dts = round(time / packet.time_base)
            yield packet


class Heard:
    def __init__(self, data):
        blocks = list(decode(io.BytesIO(data)))
        [self.rate] = {block.rate for block in blocks}
        self.wave = np.concatenate([block.wave for block in blocks])
        self.seconds = len(self.wave) / self.rate

    def part(self, start, end, channel=0):
        return self.wave[round(start * self.rate) : round(end * self.rate), channel]

    def delay(self, time, channel=0):
        """How much later than in the tone the sound at `time` comes."""
        part = self.part(time - 0.1, time + 0.1, channel)
        assert part.any()
        hertz = np.abs(np.fft.rfft(part * np.hanning(len(part)), 4 * self.rate)).argmax() / 4
        return time - (hertz - 200) / 80


def about(seconds, within=0.05):
    """Not every container records its encoder's delay."""
    return pytest.approx(seconds, abs=within)


def overwritten(data, start, count, random=None):
    return data[:start] + (random.bytes(count) if random else bytes(count)) + data[start + count :]


def variable_mp3(seconds):
    """Its bit rate follows the noise, which comes and goes."""
    wave, file = tone(seconds, 32000), io.BytesIO()
    noise = np.random.default_rng(0).normal(0, 0.02, len(wave)) * (np.arange(len(wave)) // 11000 % 2)
    soundfile.write(file, wave + noise, 32000, format="MP3", bitrate_mode="VARIABLE", compression_level=0.5)
    return file.getvalue()


def positions(data):
    with av.open(io.BytesIO(data)) as container:
        return [packet.pos for packet in container.demux(audio=0) if packet.size]


@pytest.mark.parametrize(("format", "codec", "picture"), VIDEOS)
@pytest.mark.parametrize("start", [0.08, 9])
def test_audio_that_starts_after_the_picture(format, codec, picture, start):
    heard = Heard(made(format, Track(codec, start, 2), picture=picture, picture_seconds=11))
    assert heard.delay(start + 1) == about(start, 0.02)
    assert not heard.part(0, start - 0.06).any()


@pytest.mark.parametrize(("format", "codec", "picture"), VIDEOS)
def test_audio_that_starts_before_the_picture(format, codec, picture):
    assert Heard(made(format, Track(codec), picture=picture, picture_start=2)).delay(1) == about(0)


def test_an_edit_list_skips_and_pauses():
    data = made("mov", Track("aac", 1), picture="mpeg4")
    at = data.rindex(b"elst") + 12  # two edits: an empty one, then all of the audio
    header = data.index(b"mvhd")
    scale = int.from_bytes(data[header + 16 : header + 20])
    edits = struct.pack(">6i", 2 * scale, -1, 1 << 16, 2 * scale, 3 * 48000, 1 << 16)
    heard = Heard(data[:at] + edits + data[at + len(edits) :])
    assert (heard.delay(3), heard.seconds) == (about(-1), about(4))


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize(
    ("format", "codec"),
    [
        *TIMED,
        ("mp3", "libmp3lame"),
        ("wav", "libmp3lame"),
        ("adts", "aac"),
        ("ipod", "aac"),
        ("avi", "aac"),
        ("flac", "flac"),
    ],
)
def test_a_whole_sound_file_has_just_the_decoders_samples(format, codec, rate):
    data = made(format, Track(codec, rate=rate))
    with av.open(io.BytesIO(data)) as container:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.array_equal(Heard(data).wave[:, 0], expected * (32768 if expected.dtype.kind == "f" else 1))


@pytest.mark.parametrize(("format", "codec"), TIMED)
def test_a_gap_keeps_its_time(format, codec):
    track = Track(codec, clock=lambda time: None if 2.1 < time < 3.5 else time)
    # A muxer gives one time to the packets that it groups, so it must not group them across the gap.
    options = {"ogg": {"page_duration": "1"}, "mpegts": {"pes_payload_size": "0"}}.get(format)
    heard = Heard(made(format, track, options=options))
    assert (heard.delay(1), heard.delay(5), heard.seconds) == (about(0), about(0), about(6))
    assert not heard.part(2.5, 3.3).any()


@pytest.mark.parametrize("start", [1000, 2**33 / 90000 - 3, 2**33 / 90000 - 100])
def test_a_transport_streams_clock_starts_anywhere_and_wraps(start):
    track = Track("mp2", start + 1, clock=lambda time: time + 200 * (time > start + 5))
    data = made("mpegts", track, picture="mpeg2video", picture_start=start, options={"pes_payload_size": "0"})
    heard = Heard(data)
    assert (heard.delay(2), heard.delay(4.5), heard.delay(206)) == (about(1), about(1), about(201))


@pytest.mark.parametrize(
    ("format", "codec", "starts"),
    [
        ("mpegts", "mp2", (0, 0, 0)),
        ("mpegts", "mp2", (500, 20, 9000)),
        ("mpeg", "mp2", (0, 0, 0)),
        ("ogg", "libopus", (0, 0, 0)),
        ("ogg", "libopus", (30, 500, 0)),
    ],
)
@pytest.mark.parametrize("seconds", [0.6, 3])
def test_joined_recordings_follow_each_other_whatever_their_clocks(format, codec, starts, seconds):
    heard = Heard(b"".join(made(format, Track(codec, start, seconds)) for start in starts))
    for part in range(3):
        assert heard.delay(part * seconds + 0.3) == about(part * seconds, 0.08)


def test_the_second_of_joined_videos_starts_after_the_first_picture():
    part = made("mpegts", Track("mp2", 1, 3), picture="mpeg2video", picture_seconds=5)
    heard = Heard(part + part)
    assert (heard.delay(2), heard.delay(7)) == (about(1), about(6))


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_audio_follows_a_clock_that_drifts(speed):
    heard = Heard(made("matroska", Track("libopus", clock=lambda time: time * speed)))
    assert heard.seconds == about(6 * speed, 0.12)


def test_one_damaged_time_moves_nothing():
    data = bytearray(made("mpegts", Track("mp2")))
    expected = Heard(bytes(data))
    data[data.index(b"\0\0\1\xc0", len(data) // 2) + 10] ^= 2  # by 93 s
    assert np.array_equal(Heard(bytes(data)).wave, expected.wave)


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        *[(format, "libmp3lame") for format in ("mp3", "wav", "avi")],
        *[(each, each) for each in ("mp2", "ac3", "flac")],
        *[each for each in TIMED if each != ("ogg", "flac")],
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_overwritten_bytes_keep_their_time(format, codec, seed):
    data, random = made(format, Track(codec, seconds=12)), np.random.default_rng(seed)
    start = int(random.uniform(0.3, 0.5) * len(data))
    heard = Heard(overwritten(data, start, len(data) // 12, random if seed else None))
    assert (heard.delay(1), heard.delay(11)) == (about(0), about(0))


def test_a_packet_that_fails_keeps_its_time():
    data = made("ipod", Track("aac"))
    heard = Heard(overwritten(data, positions(data)[100], 50))
    assert heard.delay(5) == about(Heard(data).delay(5), 0.005)


@pytest.mark.parametrize("is_variable", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_many_damaged_mp3_packets_keep_their_time(is_variable, seed):
    data = variable_mp3(20) if is_variable else made("mp3", Track("libmp3lame", seconds=20, rate=44100))
    whole, random = Heard(data), np.random.default_rng(seed)
    for start in random.choice(positions(data)[10:-10], 12, replace=False):
        data = overwritten(data, start, 8, random)
    heard = Heard(data)
    assert heard.seconds == about(whole.seconds, 0.08)
    errors = [
        heard.delay(time) - whole.delay(time)
        for time in range(1, 20)
        if heard.part(time - 0.05, time + 0.05).all()
    ]
    assert len(errors) > 9 and np.quantile(np.abs(errors), 0.8) < (0.15 if is_variable else 0.03)


def test_a_variable_bit_rate_allows_one_hole_if_the_header_counts_the_packets():
    data = variable_mp3(12)
    once = overwritten(data, len(data) // 5, len(data) // 6)
    assert Heard(once).delay(11) == about(0, 0.005)
    for unknown in (overwritten(once, len(data) // 2, len(data) // 6), once[positions(data)[0] :]):
        with pytest.raises(UnusableAudio, match="times after that are unknown"):
            Heard(unknown)


def test_damage_at_the_start_of_an_mp3_keeps_its_time():
    data = variable_mp3(12)
    assert Heard(overwritten(data, positions(data)[0], len(data) // 6)).delay(11) == about(0, 0.08)


def test_a_hole_in_an_avi_file_without_an_index_is_refused():
    data = made("avi", Track("libmp3lame")).replace(b"idx1", b"JUNK")
    assert Heard(data).seconds == about(6)
    with pytest.raises(UnusableAudio, match="that its header states"):
        Heard(overwritten(data, len(data) // 3, len(data) // 6))


@pytest.mark.parametrize("picture", [None, "mpeg4"])
@pytest.mark.parametrize("start", [0.0, 2.0])
def test_matroska_that_is_damaged_anywhere_keeps_its_length_or_is_refused(picture, start):
    data, felt = made("matroska", Track("libopus", start), picture=picture, picture_seconds=9), 0
    whole = Heard(data)
    for tenth in range(2, 9):
        try:
            damaged = Heard(overwritten(data, len(data) * tenth // 10, len(data) // 8))
        except UnusableAudio:
            felt += 1
        else:
            assert damaged.seconds == about(whole.seconds, 0.5)
            felt += not np.array_equal(damaged.wave, whole.wave)
    assert felt == 7  # which of them are refused depends on the version of FFmpeg


class Pipe:
    """A file that cannot be sought in, so that a muxer cannot write an index or a length."""

    def __init__(self, file):
        self.write = file.write


def in_fragments(flags, seconds=12):
    options = {"movflags": flags, "frag_duration": "1000000"}
    return made("mp4", Track("aac", seconds=seconds), options=options)


FRAGILE = {
    "fragments": lambda: in_fragments("empty_moov"),
    "fragments after an index": lambda: in_fragments("frag_keyframe"),
    "fragments without a trailer": lambda: in_fragments("empty_moov+skip_trailer+default_base_moof"),
    "dash": lambda: in_fragments("dash"),
    "ismv": lambda: made("ismv", Track("aac", seconds=12), options={"frag_duration": "1000000"}),
    "piped avi": lambda: made("avi", Track("libmp3lame", seconds=12), is_piped=True),
    "voc": lambda: made("voc", Track("pcm_s16le", seconds=12, rate=16000)),
    "ogg": lambda: made("ogg", Track("libopus", seconds=12)),
}


def keeps_its_times_or_is_refused(damaged, whole):
    try:
        return Heard(damaged).seconds == about(whole.seconds)
    except UnusableAudio as error:
        return str(error).startswith(("damaged", "truncated", "not readable"))


@pytest.mark.parametrize("kind", FRAGILE)
@pytest.mark.parametrize("random", [None, np.random.default_rng(0)], ids=["zeros", "noise"])
def test_damage_never_takes_the_rest_of_a_file_unnoticed(kind, random):
    data = FRAGILE[kind]()
    whole = Heard(data)
    assert whole.seconds == about(12, 0.1)
    for start in np.linspace(1000, 0.8 * len(data), 16).astype(int):
        assert keeps_its_times_or_is_refused(overwritten(data, start, 4096, random), whole), start


@pytest.mark.parametrize("size", [1 << 24, 1 << 30])
def test_a_damaged_size_in_the_index_of_an_mp4_file_is_refused(size):
    data = made("ipod", Track("aac"))
    entry = data.rindex(b"stsz") + 16 + 4 * 100
    with pytest.raises(UnusableAudio, match=r"of the 6\.0 s that its header states"):
        Heard(data[:entry] + size.to_bytes(4) + data[entry + 4 :])


@pytest.mark.parametrize("tail", [bytes(100), b"TAG" + bytes(125), b"APETAGEX" + bytes(5000)])
def test_a_tag_or_a_little_padding_may_follow_the_fragments(tail):
    assert Heard(in_fragments("empty_moov", seconds=3) + tail).seconds == about(3)


def test_anything_may_follow_an_mp4_file_that_has_one_index():
    assert Heard(made("ipod", Track("aac")) + np.random.default_rng(0).bytes(5000)).seconds == about(6)


def test_a_caf_file_may_end_with_a_short_packet():
    assert Heard(made("caf", Track("alac"))).seconds == 6


def test_a_hole_in_bare_aac_is_refused():
    data = made("adts", Track("aac"))
    with pytest.raises(UnusableAudio, match="times after that are unknown"):
        Heard(overwritten(data, len(data) // 3, len(data) // 6))


@pytest.mark.parametrize(("format", "codec"), [("mp3", "libmp3lame"), ("adts", "aac")])
def test_a_tag_between_joined_files_takes_no_time(format, codec):
    part, cover = made(format, Track(codec)), np.random.default_rng(0).bytes(1 << 14)
    assert Heard(part + b"ID3\3\0\0\0\1\0\0" + cover + part).seconds == about(12, 0.15)


@pytest.mark.parametrize(("format", "codec"), [("mp4", "aac"), ("matroska", "libopus"), ("mpegts", "aac")])
def test_tracks_are_channels(format, codec):
    heard = Heard(
        made(format, Track("aac", 1, 2, 32000), Track(codec, 0, 4, layout="stereo"), Track(codec, 3))
    )
    assert (heard.rate, heard.wave.shape[1], heard.seconds) == (48000, 4, about(9))
    delays = [heard.delay(2, 0), heard.delay(2, 1), heard.delay(2, 2), heard.delay(8, 3)]
    assert delays == about([1, 0, 0, 3], 0.03)
    assert not heard.part(3.1, 9, 0).any() and not heard.part(0, 2.9, 3).any()


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("name", [b"apac", b"wxyz", b"ac-3"])
def test_a_track_that_cannot_be_decoded_is_left_out(place, name):
    tracks = [Track("aac")]
    tracks.insert(place, Track("pcm_s16le"))
    heard = Heard(made("mov", *tracks).replace(b"sowt", name))
    assert (heard.wave.shape[1], heard.delay(3)) == (1, about(0))
    with pytest.raises(UnusableAudio, match="not readable"):
        Heard(made("mov", Track("pcm_s16le")).replace(b"sowt", name))


def test_a_track_that_is_long_silent_does_not_pile_up_in_memory():
    data = made("matroska", Track("flac", 0, 1), Track("flac", 3000, 1))
    tracemalloc.start()
    samples = sum(len(block.wave) for block in decode(io.BytesIO(data)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert samples == 3001 * 48000 and peak < 20e6
