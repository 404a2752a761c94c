"""Where a track's frames lie on a player's clock, which starts with the earliest picture or sound.

The packets of a bare stream, such as MP3, carry no times. What damage takes from it is found by counting.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.audio.headers import SAVE_AGAIN, UnusableAudio, mp3_counts, read_at

if TYPE_CHECKING:
    from av import AudioFrame, Packet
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


class Located(NamedTuple):
    """A packet that could be decoded."""

    frames: list["AudioFrame"]
    start: int  # in the file
    size: int
    hole: int  # the bytes before it that gave no audio, unless they are a tag between joined files
    failed: list[int]  # the sizes of the packets in the hole that have a header


def located(packets: Iterable[Decoded], file: BinaryIO) -> Iterator[Located]:
    """FFmpeg's own positions leave out the bytes that it skips, so each packet is looked up."""
    counts = mp3_counts(file)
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
        yield Located(frames, start, len(data), hole, failed)
        before, end, header, failed = start, start + len(data), data[:2], []


def lost_seconds(packets: Iterable[Decoded], file: BinaryIO) -> dict[int, float]:
    """For each hole, by the start of the packet after it."""
    rows = [
        (
            *(each.start, each.size, each.hole, sum(frame.samples / frame.rate for frame in each.frames)),
            *(len(each.failed), sum(each.failed), max(each.failed, default=0)),
        )
        for each in located(packets, file)
        if each.size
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
        counts, end = mp3_counts(file), starts[-1] + sizes[-1]
        guessed = np.append(guessed, max(0, counts.end - end) / usual_size)  # the end may be lost too
        missing = counts.packets - len(rows) - lost.sum()
        # The header of joined files counts only the first, and it can be damaged as well.
        is_counted = end <= counts.end and 0 <= missing <= RATE_RANGE * guessed.sum()
        lost += _shared_out(guessed, missing if is_counted else None, length)[:-1]
    return dict(zip(starts[holes > 0].astype(int).tolist(), (lost[holes > 0] * length).tolist(), strict=True))


def _shared_out(guessed: Floats, missing: float | None, length: float) -> Floats:
    """The packets in each hole, from guesses by its size and, if known, the number `missing` in all."""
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
    """Where `data` next lies; `start` if nowhere."""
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
    """Of a track in a container that knows its packets' times."""

    def __init__(self, stream: "Stream", file: BinaryIO) -> None:
        self._stream, self._file, self._kind = stream, file, stream.container.format.name
        self._pictures: dict[int, float] = {}  # when each video stream's next packet is due
        self._setback = -math.inf  # by how much their clock last went back
        self._starts_damaged = False

    def watching(self, packets: Iterable["Packet[Any]"]) -> Iterator["Packet[Any]"]:
        """The track's own packets. Those of pictures show where the parts of a joined video meet."""
        for packet in packets:
            if packet.stream.index == self._stream.index:
                yield packet
            elif packet.dts is not None:
                time, index = float(packet.dts * packet.time_base), packet.stream.index
                if not -LONGEST_GAP < (setback := self._pictures.get(index, time) - time) < JITTER:
                    self._setback = setback
                self._pictures[index] = time + float((packet.duration or 0) * packet.time_base)

    def placed(self, packets: Iterable[Decoded]) -> Iterator[Placed]:
        lead, link = None, b""
        for each, following in _looking_ahead(self._stamped(packets)):
            if lead is None:
                lead, link = min([each.lead, *self._starts()]), self._link(each)
            gap = each.lead - lead
            if abs(gap) <= each.tolerance or any(abs(f.lead - lead) <= each.tolerance for f in following):
                yield 0.0, each.frame
                continue
            overlap = 0.0 if self._kind.startswith(JOINABLE) else LONGEST_OVERLAP
            if not -overlap < gap < LONGEST_GAP or self._link(each) != link:
                gap, self._setback = gap + self._setback, -math.inf
                gap = gap if 0 < gap < LONGEST_GAP else 0.0
            lead, link = each.lead, self._link(each)
            yield gap, each.frame

    def _stamped(self, packets: Iterable[Decoded]) -> Iterator[_Stamped]:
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

    def _starts(self) -> Iterator[float]:
        """The track's own counts only after damage: it may lie before a decoder's delay."""
        streams = self._stream.container.streams
        for stream in (*streams.video, *streams.audio):
            is_own = stream.index == self._stream.index
            if stream.start_time is not None and stream.time_base and (self._starts_damaged or not is_own):
                start = float(stream.start_time * stream.time_base)
                # Only MPEG's clock wraps. Elsewhere, what lies before zero is not played.
                yield start if self._kind.startswith("mpeg") else max(0.0, start)

    def _link(self, stamped: _Stamped) -> bytes:
        """The serial number of an Ogg page. Each link of a chain has its own, and its own clock."""
        return read_at(self._file, stamped.position + 14, 4) if self._kind == "ogg" else b""


def counted(
    packets: Iterable[Decoded], file: BinaryIO, losses: Callable[[], dict[int, float]]
) -> Iterator[Placed]:
    """For a bare stream. The seconds in its holes are asked for only if there are any."""
    gap = 0.0
    for each in located(packets, file):
        gap += losses().get(each.start, 0.0) if each.hole else 0.0
        for frame in each.frames:
            yield gap, frame
            gap = 0.0


def _looking_ahead(frames: Iterator[_Stamped]) -> Iterator[tuple[_Stamped, deque[_Stamped]]]:
    following = deque(islice(frames, WITNESSES))
    while following:
        following.extend(islice(frames, 1))
        yield following.popleft(), following
