"""Decodes any container's audio through FFmpeg, with each sample at the time at which a player has it.

The packets of a bare stream, such as MP3, carry no times. What damage takes from it is found by counting.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import accumulate, chain, groupby, islice
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from htkwrap.audio.headers import SAVE_AGAIN, TRUNCATED, UnusableAudio, check_sizes, read_at, read_mp3_counts
from htkwrap.core.arrays import Floats

if TYPE_CHECKING:
    from av import AudioFrame, Packet
    from av.container import InputContainer
    from av.stream import Stream

Decoded = tuple["Packet[Any]", list["AudioFrame"] | None]  # no list if the decoder failed
LONGEST_MP3_PACKET = 1441  # bytes
RATE_RANGE = 20  # MP3's highest bit rate over its lowest
SEARCH_BYTES = 1 << 12
# How many seconds may rest on the mean bit rate: alone, and where the header's count gives their sum.
MOST_GUESSED, MOST_SHARED = 0.25, 0.6
_TAG = re.compile(rb"ID3[\2-\4]\0|TAG|LYRICSBEGIN")


JOINABLE = ("flac", "mpeg", "ogg")  # such files can be joined byte by byte, and the clock then starts again
TIMED = (*JOINABLE, "asf", "flv", "matroska", "mov", "mxf")  # their packets have times of their own
# In seconds. A smaller gap is jitter, unless it has a known cause. A larger gap or overlap is another clock.
ROUNDING, JITTER, LONGEST_OVERLAP, LONGEST_GAP = 0.01, 0.1, 1.0, 3600.0
WITNESSES = 64  # frames that must agree with a jump, since a single time may be damaged

Placed = tuple[float, "AudioFrame"]  # after so many seconds of silence, or of overlap if they are negative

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


class LocatedPacket(NamedTuple):
    """A packet that could be decoded, with its place in the file and the damage before it."""

    frames: list["AudioFrame"]
    start: int  # in the file
    size: int
    hole: int  # the bytes before it that gave no audio, unless they are a tag between joined files
    failed: list[int]  # the sizes of the packets in the hole that have a header


def locate_packets(packets: Iterable[Decoded], file: BinaryIO) -> Iterator[LocatedPacket]:
    """Find each packet in the file, since FFmpeg's own positions leave out the bytes that it skips."""
    counts = read_mp3_counts(file)
    before, end, header, failed = -1, counts.start, b"", []
    for packet, frames in packets:
        data = bytes(packet).lstrip(b"\0")
        if frames is None:
            failed += [len(data)] if data[:2] == header else []
            continue
        start = _find(file, data[:16], end)
        hole = start - end
        if before < 0:  # only a header shows that what comes first was audio
            hole = hole if counts.packets and hole > LONGEST_MP3_PACKET else 0
        elif hole and _TAG.search(read_at(file, before, min(start - before, SEARCH_BYTES))):
            hole = 0
        yield LocatedPacket(frames, start, len(data), hole, failed)
        before, end, header, failed = start, start + len(data), data[:2], []


def estimate_lost_seconds(packets: Iterable[Decoded], file: BinaryIO) -> dict[int, float]:
    """Estimate the seconds lost in each damaged stretch, keyed by the start of the next packet."""
    rows = [
        (
            *(
                packet.start,
                packet.size,
                packet.hole,
                sum(frame.samples / frame.rate for frame in packet.frames),
            ),
            *(len(packet.failed), sum(packet.failed), max(packet.failed, default=0)),
        )
        for packet in locate_packets(packets, file)
        if packet.size
    ]
    starts, sizes, holes, lengths, failures, failed_bytes, largest_failed = np.array(rows).T
    length = float(np.median(lengths))
    is_constant = np.mean(np.abs(sizes - np.median(sizes)) <= 4) > 0.95  # but for padding
    # A damaged header misstates the size of its packet, so the one before a hole is measured with it.
    spans = holes + np.append(0, sizes[:-1])
    usual_size = np.mean(sizes[np.abs(sizes - np.median(sizes)) <= 4] if is_constant else sizes)
    guessed = np.where(holes > 0, np.maximum(spans / usual_size - 1, 0), 0)  # in packets

    if is_constant:
        lost = np.rint(guessed)
    else:
        is_framed = (holes > 0) & (failed_bytes == holes) & (largest_failed <= sizes.max())
        lost, guessed = failures * is_framed, guessed * ~is_framed
        counts, end = read_mp3_counts(file), starts[-1] + sizes[-1]
        guessed = np.append(guessed, max(0, counts.end - end) / usual_size)  # the end may be lost too
        missing = counts.packets - len(rows) - lost.sum()
        # The header of joined files counts only the first, and it can be damaged as well.
        is_counted = end <= counts.end and 0 <= missing <= RATE_RANGE * guessed.sum()
        lost += _apportion_lost_packets(guessed, missing if is_counted else None, length)[:-1]
    return dict(zip(starts[holes > 0].astype(int).tolist(), (lost[holes > 0] * length).tolist(), strict=True))


def _apportion_lost_packets(guessed: Floats, missing: float | None, length: float) -> Floats:
    """Round the guesses at each hole's packets, so that they add up to the number `missing` if that is known.

    The file is refused if too much of its time would rest on guesses.
    """
    if missing is None:
        is_known = guessed.sum() * length <= MOST_GUESSED
    else:
        # The errors of the holes partly cancel, and the largest takes what the others leave.
        is_known = bool(np.linalg.norm(np.sort(guessed)[:-1]) * length <= MOST_SHARED)
        guessed = guessed * missing / max(guessed.sum(), 1e-9)
    if not is_known:
        raise UnusableAudio(
            f"damaged: about {guessed.sum() * length:.1f} s are lost, and its bit rate varies, so the times "
            f"after that are unknown. {SAVE_AGAIN}"
        )
    return np.diff(np.rint(np.cumsum(guessed)), prepend=0)


def _find(file: BinaryIO, data: bytes, start: int) -> int:
    """Return the next position of `data` in the file, or `start` if there is none."""
    position, count = start, len(data)
    while (found := (window := read_at(file, position, count)).find(data)) < 0:
        if len(window) < count:
            return start
        position, count = position + count - len(data), SEARCH_BYTES
    return position + found


class _Stamped(NamedTuple):
    frame: "AudioFrame"
    lead: float  # its time, less the length of the frames before it
    tolerance: float
    position: int  # in the file


class Clock:
    """Times a track's frames by the container's time stamps, and so finds gaps and overlaps."""

    def __init__(self, stream: "Stream", file: BinaryIO) -> None:
        self._stream, self._file, self._kind = stream, file, stream.container.format.name
        self._pictures: dict[int, float] = {}  # when each video stream's next packet is due
        self._setback = -math.inf  # by how much their clock last went back
        self._starts_damaged = False

    def select_own_packets(self, packets: Iterable["Packet[Any]"]) -> Iterator["Packet[Any]"]:
        """Yield the track's own packets.

        Those of pictures only show where the parts of a joined video meet.
        """
        for packet in packets:
            if packet.stream.index == self._stream.index:
                yield packet
            elif packet.dts is not None:
                time, index = float(packet.dts * packet.time_base), packet.stream.index
                if not -LONGEST_GAP < (setback := self._pictures.get(index, time) - time) < JITTER:
                    self._setback = setback
                self._pictures[index] = time + float((packet.duration or 0) * packet.time_base)

    def place_frames(self, packets: Iterable[Decoded]) -> Iterator[Placed]:
        """Yield each frame with the gap before it.

        A jump in time counts only if the following frames agree.
        """
        lead, link = None, b""
        for stamped, following in _look_ahead(self._stamp_frames(packets)):
            if lead is None:
                lead, link = min([stamped.lead, *self._list_start_times()]), self._read_ogg_serial(stamped)
            gap = stamped.lead - lead
            if abs(gap) <= stamped.tolerance or any(
                abs(f.lead - lead) <= stamped.tolerance for f in following
            ):
                yield 0.0, stamped.frame
                continue
            overlap = 0.0 if self._kind.startswith(JOINABLE) else LONGEST_OVERLAP
            if not -overlap < gap < LONGEST_GAP or self._read_ogg_serial(stamped) != link:
                gap, self._setback = gap + self._setback, -math.inf
                gap = gap if 0 < gap < LONGEST_GAP else 0.0
            lead, link = stamped.lead, self._read_ogg_serial(stamped)
            yield gap, stamped.frame

    def _stamp_frames(self, packets: Iterable[Decoded]) -> Iterator[_Stamped]:
        jitter = JITTER if self._kind.startswith(TIMED) else math.inf
        seconds, lead, tolerance = 0.0, 0.0, ROUNDING
        ticks = float(1 / (self._stream.time_base or 1))
        for packet, frames in packets:
            if frames is None:
                tolerance, self._starts_damaged = ROUNDING, self._starts_damaged or not seconds
            for frame in frames or ():
                # Ogg counts samples, and FFmpeg keeps the first rate if a later link has another.
                is_true = self._kind != "ogg" or ticks == frame.rate
                lead = frame.time - seconds if frame.time is not None and is_true else lead
                yield _Stamped(frame, lead, tolerance, packet.pos or 0)
                seconds, tolerance = seconds + frame.samples / frame.rate, jitter

    def _list_start_times(self) -> Iterator[float]:
        """Yield the start times of the streams.

        The track's own counts only after damage, as it ignores any delay.
        """
        streams = self._stream.container.streams
        for stream in (*streams.video, *streams.audio):
            is_own = stream.index == self._stream.index
            if stream.start_time is not None and stream.time_base and (self._starts_damaged or not is_own):
                start = float(stream.start_time * stream.time_base)
                # Only MPEG's clock wraps. Elsewhere, what lies before zero is not played.
                yield start if self._kind.startswith("mpeg") else max(0.0, start)

    def _read_ogg_serial(self, stamped: _Stamped) -> bytes:
        """Read the serial number of a frame's Ogg page.

        Each link of a chain has its own, and its own clock.
        """
        return read_at(self._file, stamped.position + 14, 4) if self._kind == "ogg" else b""


def time_by_counting(
    packets: Iterable[Decoded], file: BinaryIO, losses: Callable[[], dict[int, float]]
) -> Iterator[Placed]:
    """Time the packets of a bare stream. `losses`, the seconds in its holes, is called only at a hole."""
    gap = 0.0
    for packet in locate_packets(packets, file):
        gap += losses().get(packet.start, 0.0) if packet.hole else 0.0
        for frame in packet.frames:
            yield gap, frame
            gap = 0.0


def _look_ahead(frames: Iterator[_Stamped]) -> Iterator[tuple[_Stamped, deque[_Stamped]]]:
    following = deque(islice(frames, WITNESSES))
    while following:
        following.extend(islice(frames, 1))
        yield following.popleft(), following


class Block(NamedTuple):
    """Some consecutive samples of all channels, with their rate."""

    wave: Wave
    rate: int


class _Undecodable(UnusableAudio):
    """A whole track cannot be decoded, which does not spoil the other tracks."""


def decode(file: BinaryIO) -> Iterator[Block]:
    """Decode a file into blocks of one rate, with the channels of all tracks.

    Any block may be followed by a fault.
    """
    with _open_container(file) as first, ExitStack() as others:
        tracks, rates, faults = list[Iterator[Block]](), list[int](), list[UnusableAudio]()
        for stream in _list_audio_tracks(first):
            # Each track reads the file by itself, so that none piles up while another is silent.
            container = others.enter_context(_open_container(file)) if tracks or faults else first
            blocks = _decode_track(file, container, container.streams[stream.index])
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
        for wave in _stack_tracks([_make_uniform(track, max(rates)) for track in tracks]):
            yield Block(wave, max(rates))


def is_longer_than(file: BinaryIO, seconds: float) -> bool:
    """Tell whether the audio is longer than `seconds`, by its header and its packets. Nothing is decoded."""
    with _open_container(file) as container:
        if (container.duration or 0) / 1e6 <= seconds:
            return False
        packets = _demux(container, _list_audio_tracks(container)[0])
        lengths = ((packet.duration or 0) * float(packet.time_base or 0) for packet in packets)
        return any(total > seconds for total in accumulate(lengths))


@contextmanager
def _open_container(file: BinaryIO) -> Iterator["InputContainer"]:
    import av

    # Tags need not be UTF-8. Until version 19, which dropped the argument, PyAV had to be told so.
    tags: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(_PatchedFile(file), "r", container_options=OPTIONS, **tags) as container:
            yield container
    except av.FFmpegError as error:
        raise UnusableAudio("not readable as audio. Save it again as WAV or FLAC") from error


class _PatchedFile:
    """Shows FFmpeg a file with its header corrected, and with no name, so that it goes by the content."""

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


def _list_audio_tracks(container: "InputContainer") -> Sequence["Stream"]:
    if not container.streams.audio:
        raise UnusableAudio("it has no audio track")
    return container.streams.audio


def _demux(container: "InputContainer", *streams: "Stream") -> Iterator["Packet[Any]"]:
    with suppress(IndexError):  # PyAV's, after the last packet, if damage has made up another stream
        yield from container.demux(*streams)


def _decode_track(file: BinaryIO, container: "InputContainer", stream: "Stream") -> Iterator[Block]:
    """Decode one track, with silence wherever a player has nothing of it to play."""
    pending: list[AudioFrame] = []
    held = 0  # samples in `pending`
    seconds = overlap = longest_frame = 0.0
    for gap, frame in _place_frames(file, container, stream):
        length = frame.samples / frame.rate
        longest_frame = max(longest_frame, length)
        if gap or overlap:
            gap, overlap = max(0.0, gap - overlap), max(0.0, overlap - gap)
        if overlap > length / 2:
            overlap -= length
            continue
        if gap or held >= BLOCK:
            yield from _join_frames(pending)
            yield from _make_silence(round(gap * frame.rate), frame)
            pending, held = [], 0
        pending.append(frame)
        seconds += gap + length
        held += frame.samples
    yield from _join_frames(pending)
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
    _check_shortfall(seconds, _read_stated_seconds(container, stream))


def _check_shortfall(seconds: float, stated: float) -> None:
    if seconds and stated - seconds > SLACK_SECONDS:
        raise UnusableAudio(
            f"damaged: it holds {seconds:.1f} of the {stated:.1f} s that its header states. {SAVE_AGAIN}"
        )


def _read_stated_seconds(container: "InputContainer", stream: "Stream") -> float:
    """Read a track's stated length in AVI or Matroska, where FFmpeg passes over damage silently.

    Elsewhere it is 0.
    """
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


def _place_frames(file: BinaryIO, container: "InputContainer", stream: "Stream") -> Iterator[Placed]:
    """Yield a track's frames with the gaps before them, by the container's times or else by counting."""
    kind = container.format.name
    if not stream.codec_context:
        raise _Undecodable("not readable: its codec is unknown. Save it again as WAV or FLAC")
    if kind == "wav" and "g726" in stream.codec_context.name:
        raise _Undecodable("programs disagree on the bit order of its codec, G.726. Save it again as PCM")
    if kind in BARE and stream.codec_context.name.startswith(SYNCHRONISING):
        return time_by_counting(
            _decode_packets(_demux(container, stream), kind), file, cache(partial(_find_losses, file))
        )
    clock = Clock(stream, file)
    pictures = container.streams.video if kind.startswith("mpeg") else ()
    packets = _decode_packets(clock.select_own_packets(_demux(container, stream, *pictures)), kind)
    if kind.startswith("mov"):
        packets = _require_all_packets(packets, stream)
    return clock.place_frames(packets)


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


def _find_losses(file: BinaryIO) -> dict[int, float]:
    with _open_container(file) as container:
        return estimate_lost_seconds(
            _decode_packets(_demux(container, container.streams.audio[0]), container.format.name), file
        )


def _decode_packets(packets: Iterable["Packet[Any]"], kind: str) -> Iterator[Decoded]:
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


def _make_silence(samples: int, like: "AudioFrame") -> Iterator[Block]:
    for first in range(0, samples, BLOCK):
        yield Block(np.zeros((min(BLOCK, samples - first), like.layout.nb_channels), np.int16), like.rate)


def _join_frames(frames: list["AudioFrame"]) -> Iterator[Block]:
    from av import AudioFifo

    for (_, layout, rate), group in groupby(frames, lambda f: (f.format.name, f.layout, f.rate)):
        queue = AudioFifo()
        for frame in group:
            frame.pts = None  # or the queue would insist on times without gaps
            queue.write(frame)
        if joined := queue.read():
            rows = _get_planes(joined)
            wave = rows.T if joined.format.is_planar else rows.reshape(-1, layout.nb_channels)
            yield Block(_scale_to_16_bits(wave), rate)


def _get_planes(frame: "AudioFrame") -> NDArray[np.generic]:
    """Return a row for each of the frame's planes."""
    if frame.format.name == "s64":  # which PyAV does not convert
        count = frame.samples * frame.layout.nb_channels
        return np.frombuffer(bytes(frame.planes[0]), np.int64, count)[None]
    return frame.to_ndarray()


def _scale_to_16_bits(wave: NDArray[np.generic]) -> Wave:
    if wave.dtype == np.int16:
        return wave.astype(np.int16, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = wave.astype(np.float32)
        if wave.dtype == np.uint8:
            floats -= 128
        floats *= FULL_SCALE if wave.dtype.kind == "f" else 2.0 ** (16 - 8 * wave.itemsize)
    return floats


def _make_uniform(blocks: Iterator[Block], rate: int) -> Iterator[Wave]:
    """Bring all blocks to one rate and to the channels of the first.

    Files that were joined may differ in both.
    """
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


def _stack_tracks(tracks: Sequence[Iterator[Wave]]) -> Iterator[Wave]:
    """Put the tracks side by side as channels. Those that end early are padded with silence."""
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
