"""Any container's audio, from its first sample to its last, through FFmpeg."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import accumulate, chain, groupby
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from htkwrap.audio.clock import Clock, Decoded, Placed, counted, lost_seconds
from htkwrap.audio.headers import SAVE_AGAIN, TRUNCATED, UnusableAudio, check_sizes, read_at

if TYPE_CHECKING:
    from av import AudioFrame, Packet
    from av.container import InputContainer
    from av.stream import Stream

Wave = NDArray[np.int16] | NDArray[np.float32]  # (samples, channels), on the 16-bit scale
FULL_SCALE = 32768
BLOCK = 1 << 18  # samples
# Only containers that hold their audio themselves. A playlist would make FFmpeg open whatever it names.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,nsp,ogg,shn,sox,tta,voc,w64,wav,wv"
)
COUNTING = ("flac", "nistsphere", "au", "caf", "wv", "tta", "ape")  # their headers count the samples
BARE = ("aac", "ac3", "eac3", "mp3", "w64", "wav")  # with one of the next codecs, packet follows packet
SYNCHRONISING = ("aac", "ac3", "eac3", "mp1", "mp2", "mp3")  # FFmpeg finds their packets by their headers
OPTIONS = {
    "format_whitelist": CONTAINERS,
    "protocol_whitelist": "none",
    "fflags": "+sortdts",  # an AVI file is then read by its index, which keeps the times after damage
    # Some containers declare no tracks. One is then found if it starts within a minute and 50 MB.
    "analyzeduration": "60000000",
    "probesize": "50000000",
}
SHORTFALL_SECONDS = 0.01
SLACK_SECONDS = 0.5  # writers round the length of a track
AVI_UNCOUNTED = 1 << 30  # the length in a file that was written to a pipe
CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)")


class Block(NamedTuple):
    wave: Wave
    rate: int


class _Undecodable(UnusableAudio):
    """A whole track's fault, which does not spoil the others."""


def decode(file: BinaryIO) -> Iterator[Block]:
    """Blocks of one rate, with the channels of all tracks. A fault may be raised after any of them."""
    with _container(file) as first, ExitStack() as others:
        tracks, rates, faults = list[Iterator[Block]](), list[int](), list[UnusableAudio]()
        for stream in _audio_tracks(first):
            # Each track reads the file by itself, so that none piles up while another is silent.
            container = others.enter_context(_container(file)) if tracks or faults else first
            blocks = _blocks(file, container, container.streams[stream.index])
            try:
                if block := next(blocks, None):
                    tracks.append(chain([block], blocks))
                    rates.append(block.rate)
                else:
                    faults.append(UnusableAudio("no samples"))
            except _Undecodable as fault:
                faults.append(fault)
        if not tracks:
            raise faults[0]
        for wave in _side_by_side([_uniform(track, max(rates)) for track in tracks]):
            yield Block(wave, max(rates))


def outlasts(file: BinaryIO, seconds: float) -> bool:
    """Whether the header says so and the packets agree. Nothing is decoded."""
    with _container(file) as container:
        if (container.duration or 0) / 1e6 <= seconds:
            return False
        packets = _packets(container, _audio_tracks(container)[0])
        lengths = ((packet.duration or 0) * float(packet.time_base or 0) for packet in packets)
        return any(total > seconds for total in accumulate(lengths))


@contextmanager
def _container(file: BinaryIO) -> Iterator["InputContainer"]:
    import av

    # Tags need not be UTF-8. Until version 19, which dropped the argument, PyAV had to be told so.
    tags: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(_Patched(file), "r", container_options=OPTIONS, **tags) as container:
            yield container
    except av.FFmpegError as error:
        raise UnusableAudio("not readable as audio. Save it again as WAV or FLAC") from error


class _Patched:
    """A file with a patch, a position of its own, and no name, so that FFmpeg goes by its content."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._patch, self._position = file, check_sizes(file), 0

    def read(self, count: int) -> bytes:
        offset = self._patch.position - self._position
        data, patch = read_at(self._file, self._position, count), self._patch.data[max(0, -offset) :]
        self._position, offset = self._position + len(data), max(0, offset)
        return (data[:offset] + patch + data[offset + len(patch) :])[: len(data)] if patch else data

    def seek(self, offset: int, whence: int) -> int:
        try:
            self._file.seek(self._position)
            self._position = self._file.seek(offset, whence)
        except (OSError, ValueError):  # a damaged header points anywhere
            return -1
        return self._position

    def tell(self) -> int:
        return self._position


def _audio_tracks(container: "InputContainer") -> Sequence["Stream"]:
    if not container.streams.audio:
        raise UnusableAudio("it has no audio track")
    return container.streams.audio


def _packets(container: "InputContainer", *streams: "Stream") -> Iterator["Packet[Any]"]:
    with suppress(IndexError):  # PyAV's, after the last packet, if damage has made up another stream
        yield from container.demux(*streams)


def _blocks(file: BinaryIO, container: "InputContainer", stream: "Stream") -> Iterator[Block]:
    """One track, with silence wherever a player has nothing of it to play."""
    pending: list[AudioFrame] = []
    held = 0  # samples in `pending`
    seconds = overlap = longest_frame = 0.0
    for gap, frame in _placed(file, container, stream):
        length = frame.samples / frame.rate
        longest_frame = max(longest_frame, length)
        if gap or overlap:
            gap, overlap = max(0.0, gap - overlap), max(0.0, overlap - gap)
        if overlap > length / 2:
            overlap -= length
            continue
        if gap or held >= BLOCK:
            yield from _joined(pending)
            yield from _silence(round(gap * frame.rate), frame)
            pending, held = [], 0
        pending.append(frame)
        seconds += gap + length
        held += frame.samples
    yield from _joined(pending)
    _check_length(container, stream, seconds, longest_frame)


def _check_length(
    container: "InputContainer", stream: "Stream", seconds: float, longest_frame: float
) -> None:
    """Refuse a track that gave fewer `seconds` than its header states."""
    if stream.duration and stream.time_base and container.format.name in COUNTING:
        stated = float(stream.duration * stream.time_base)
        # In a CAF file, FFmpeg counts the last packet as a whole one.
        allowed = longest_frame if container.format.name == "caf" else SHORTFALL_SECONDS
        if stated - seconds > allowed:
            raise UnusableAudio(f"{TRUNCATED}, {seconds:.2f} of {stated:.2f} s")
    _check_shortfall(seconds, _stated_seconds(container, stream))


def _check_shortfall(seconds: float, stated: float) -> None:
    if seconds and stated - seconds > SLACK_SECONDS:
        raise UnusableAudio(
            f"damaged: it holds {seconds:.1f} of the {stated:.1f} s that its header states. {SAVE_AGAIN}"
        )


def _stated_seconds(container: "InputContainer", stream: "Stream") -> float:
    """Of a track in AVI or Matroska, where FFmpeg passes over damage without a word; otherwise 0."""
    kind = container.format.name
    if kind == "avi" and stream.frames < AVI_UNCOUNTED:
        return float(stream.frames * (stream.time_base or 0))
    if not kind.startswith("matroska"):
        return 0.0
    # Both say where the track ends. The tag is left over from another file if it lies beyond the whole.
    whole, tag = (container.duration or 0) / 1e6, CLOCK.fullmatch(stream.metadata.get("DURATION", ""))
    own = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) if tag else 0.0
    end = whole if len(container.streams) == 1 else own * (own <= whole + SLACK_SECONDS)
    return end - (container.start_time or 0) / 1e6


def _placed(file: BinaryIO, container: "InputContainer", stream: "Stream") -> Iterator[Placed]:
    kind = container.format.name
    if not stream.codec_context:
        raise _Undecodable("not readable: its codec is unknown. Save it again as WAV or FLAC")
    if kind == "wav" and "g726" in stream.codec_context.name:
        raise _Undecodable("programs disagree on the bit order of its codec, G.726. Save it again as PCM")
    if kind in BARE and stream.codec_context.name.startswith(SYNCHRONISING):
        return counted(_decoded(_packets(container, stream), kind), file, cache(partial(_losses, file)))
    clock = Clock(stream, file)
    pictures = container.streams.video if kind.startswith("mpeg") else ()
    packets = _decoded(clock.watching(_packets(container, stream, *pictures)), kind)
    if kind.startswith("mov"):
        packets = _require_all_packets(packets, stream)
    return clock.placed(packets)


def _require_all_packets(packets: Iterable[Decoded], stream: "Stream") -> Iterator[Decoded]:
    """Pass on an MP4 track's packets, and refuse it if they end early, as they do at damage in its index."""
    start = end = 0
    for packet, frames in packets:
        if packet.pts is not None:
            start = min(start, packet.pts)
            end = max(end, packet.pts + (packet.duration or 0))
        yield packet, frames
    tick = float(stream.time_base or 0)
    _check_shortfall((end - start) * tick, (stream.duration or 0) * tick)


def _losses(file: BinaryIO) -> dict[int, float]:
    with _container(file) as container:
        return lost_seconds(
            _decoded(_packets(container, container.streams.audio[0]), container.format.name), file
        )


def _decoded(packets: Iterable["Packet[Any]"], kind: str) -> Iterator[Decoded]:
    import av

    count = failures = frame_count = 0
    for packet in packets:
        try:
            frames = [frame for frame in packet.decode() if isinstance(frame, av.AudioFrame)]
        except av.FFmpegError:
            frames, failures = None, failures + 1
        count, frame_count = count + 1, frame_count + len(frames or ())
        yield packet, frames
    # Recorders leave a broken packet at either end, and between joined MP3s lie tags.
    if failures > 2 + count // (10 if kind == "mp3" else 100):
        if not frame_count:
            raise _Undecodable("not readable: none of its packets can be decoded")
        raise UnusableAudio(f"damaged: {failures} of its {count} packets cannot be decoded")


def _silence(samples: int, like: "AudioFrame") -> Iterator[Block]:
    for first in range(0, samples, BLOCK):
        yield Block(np.zeros((min(BLOCK, samples - first), like.layout.nb_channels), np.int16), like.rate)


def _joined(frames: list["AudioFrame"]) -> Iterator[Block]:
    for (_, channels, rate), group in groupby(
        frames, lambda f: (f.format.name, f.layout.nb_channels, f.rate)
    ):
        alike = list(group)
        rows = np.concatenate([_samples_of(frame) for frame in alike], axis=1)
        yield Block(_scaled(rows.T if alike[0].format.is_planar else rows.reshape(-1, channels)), rate)


def _samples_of(frame: "AudioFrame") -> NDArray[np.generic]:
    """Return a row for each of the frame's planes."""
    if frame.format.name == "s64":  # which PyAV does not convert
        count = frame.samples * frame.layout.nb_channels
        return np.frombuffer(bytes(frame.planes[0]), np.int64, count)[None]
    return frame.to_ndarray()


def _scaled(wave: NDArray[np.generic]) -> Wave:
    if wave.dtype == np.int16:
        return wave.astype(np.int16, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = wave.astype(np.float32)
        if wave.dtype == np.uint8:
            floats -= 128
        floats *= FULL_SCALE if wave.dtype.kind == "f" else 2.0 ** (16 - 8 * wave.itemsize)
    return floats


def _uniform(blocks: Iterator[Block], rate: int) -> Iterator[Wave]:
    """With the channels of the first block. Files that were joined may differ in rate and channels."""
    channels = 0
    for own_rate, run in groupby(blocks, lambda block: block.rate):
        resampler = None
        for wave, _ in run:
            channels = channels or wave.shape[1]
            if wave.shape[1] != channels:
                wave = wave.mean(axis=1, keepdims=True, dtype=np.float32).repeat(channels, axis=1)
            if own_rate != rate:
                resampler = resampler or soxr.ResampleStream(own_rate, rate, channels)
                wave = resampler.resample_chunk(np.ascontiguousarray(wave, np.float32))
            yield wave
        if resampler:
            yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def _side_by_side(tracks: Sequence[Iterator[Wave]]) -> Iterator[Wave]:
    """Those that end early are padded with silence."""
    waves = [next(track) for track in tracks]
    while True:
        waves = [
            wave if len(wave) else next(filter(len, track), wave)
            for wave, track in zip(waves, tracks, strict=True)
        ]
        if not (count := min(filter(None, map(len, waves)), default=0)):
            return
        parts: list[Any] = [
            wave[:count] if len(wave) else np.zeros((count, wave.shape[1]), np.int16) for wave in waves
        ]
        yield np.hstack(parts) if len(parts) > 1 else parts[0]
        waves = [wave[count:] for wave in waves]
