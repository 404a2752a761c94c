"""Examines every clip's audio once, for its faults, length, channels and fingerprint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from xxhash import xxh3_128

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.decoding import is_longer_than
from htkwrap.audio.headers import UnusableAudio
from htkwrap.audio.recordings import LEAST_RATE as LEAST_RATE
from htkwrap.audio.recordings import (
    WAITING_BYTES,
    DecodedAudio,
    InMemory,
    fingerprint_reader,
    open_audio,
    read_version,
)
from htkwrap.audio.speech import dilate, fingerprint_detector, holds_speech
from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.kernels.spectra import compute_powers
from htkwrap.runtime.cache import Cache, digest_sources
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers

# For telling whether two channels hold the same speech:
FRAME_SECONDS = 0.032
VOICE_BINS = slice(4, 48)  # 125 to 1500 Hz, where a voice's harmonics stand out
LONGEST_DELAY = 16  # frames, or half a second
# Between these correlations of two spectrograms, it is crosstalk in a call or the same speech in noise.
UNLIKE, ALIKE = 0.42, 0.8
BLOCK = 1024  # frames

# For the fingerprint, by which copies are found:
RATE = 4000  # Hz; the loud harmonics of a voice lie below half of this
WINDOW, HOP = 256, 64  # samples
BINS = slice(10, 120)  # 156 to 1875 Hz
LANDMARK = np.dtype([("frame", "<i4"), ("bin", "u1")])
NEARBY = 4  # frames and bins to either side, of which a peak is the highest
RIVALS = 12  # on either side in time, with which a peak is compared
MOST_STRONGER = 10  # of those rivals
_BLOCK = 4096  # frames
_TAPER = np.hanning(WINDOW).astype(np.float32)


def find_speech_channels(recording: DecodedAudio, rate: int) -> tuple[int, ...]:
    """Return one channel for each different voice track.

    There is none if all are alike, or if nobody speaks.
    """
    if recording.channels == 1:
        return ()
    spectrograms = _compute_spectrograms(recording, rate)

    def is_like_any(channel: int, others: list[int]) -> bool:
        return any(_is_same_speech(spectrograms[channel], spectrograms[other]) for other in others)

    # Of channels that are alike, the loudest is the one that the others overhear.
    loudest_first = np.argsort(-spectrograms.sum(axis=(1, 2)), kind="stable").tolist()
    if all(is_like_any(channel, loudest_first[:1]) for channel in loudest_first[1:]):
        return ()
    kept: list[int] = []
    for channel in loudest_first:
        if not is_like_any(channel, kept) and holds_speech(_read_channel(recording, channel, rate), rate):
            kept.append(channel)
    return tuple(sorted(kept))


def _read_channel(recording: DecodedAudio, channel: int, rate: int) -> Iterator[NDArray[np.int16]]:
    for first in range(0, recording.length, 30 * rate):
        yield recording.read_mono(first, first + 30 * rate, channel)


def _compute_spectrograms(recording: DecodedAudio, rate: int) -> Floats:
    """Compute magnitudes as (channels, frames, bins)."""
    size = round(FRAME_SECONDS * rate)
    window = np.hanning(size).astype(np.float32)
    blocks = []
    for first in range(0, recording.length, BLOCK * size):
        wave = recording.read_channels(first, first + BLOCK * size).T
        frames = wave[:, : wave.shape[1] // size * size].reshape(len(wave), -1, size)
        blocks.append(np.abs(np.fft.rfft(frames * window)[..., VOICE_BINS]))
    return np.concatenate(blocks, axis=1)


def _is_same_speech(first: Floats, second: Floats) -> bool:
    likeness = _correlate_spectrograms(first, second)
    if not UNLIKE < likeness < ALIKE:
        return likeness >= ALIKE
    one, other = (levels / levels.max() for levels in (first.sum(axis=1), second.sum(axis=1)))
    return not (_has_own_turn(one, other) and _has_own_turn(other, one))


def _has_own_turn(levels: Floats, other: Floats) -> bool:
    """Tell whether a channel is ever loud, and twice as near its peak as the other is around that time."""
    loud = levels > max(0.25, 3 * float(np.quantile(levels, 0.1)))
    return int(np.count_nonzero(loud & (levels > 2 * dilate(other, LONGEST_DELAY)))) >= 3


def _correlate_spectrograms(first: Floats, second: Floats) -> float:
    """Return the mean correlation of the bins of two spectrograms, at the best delay between them."""
    count = len(first)
    if count < 2:
        return 1.0
    first, second = (spectrogram - spectrogram.mean(axis=0) for spectrogram in (first, second))
    first, second = (
        spectrogram / np.linalg.norm(spectrogram, axis=0).clip(min=1) for spectrogram in (first, second)
    )
    delays = range(min(LONGEST_DELAY, count // 4) + 1)
    pairs = [(first, second), (second, first)]
    best = max(np.vdot(late[delay:], early[: count - delay]) for delay in delays for early, late in pairs)
    return float(best / first.shape[1])


def find_landmarks(wave: NDArray[np.int16] | Floats, rate: int) -> NDArray[np.void]:
    """Find the spectral peaks that fingerprint mono samples, in the order of time.

    Speech has about ten a second.
    """
    low = soxr.resample(wave.astype(np.float32, copy=False), rate, RATE, "LQ")
    if len(low) < WINDOW:
        return np.zeros(0, LANDMARK)
    blocks = [
        _find_peaks(low[first * HOP : (first + _BLOCK - 1) * HOP + WINDOW], first)
        for first in range(0, (len(low) - WINDOW) // HOP + 1, _BLOCK)
    ]
    frames, bins, heights = map(np.concatenate, zip(*blocks, strict=True))
    if not len(frames):
        return np.zeros(0, LANDMARK)
    padding = np.zeros(RIVALS, heights.dtype)
    rivals = sliding_window_view(np.concatenate([padding, heights, padding]), 2 * RIVALS + 1)
    strong = (rivals > heights[:, None]).sum(axis=1) <= MOST_STRONGER
    packed = np.empty(strong.sum(), LANDMARK)
    packed["frame"], packed["bin"] = frames[strong], bins[strong]
    return packed


def _find_peaks(wave: Floats, first: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Return the frames, bins and heights of the spectrogram's local maxima. It starts at frame `first`."""
    spectra = np.sqrt(compute_powers(wave, HOP, _TAPER, BINS.stop)[:, BINS])
    highest = dilate(dilate(spectra, NEARBY).T, NEARBY).T
    # A hum or a tone is as strong at other times, and its maxima say nothing about the recording.
    floor = np.maximum(2 * spectra.mean(axis=0), spectra.max() / 100)
    frames, bins = np.nonzero((spectra == highest) & (spectra > floor))
    return frames + first, bins, spectra[frames, bins]


MAX_SECONDS = 2 * 3600
END_TOLERANCE = 0.25  # seconds by which a labelled end may miss the end of its audio
TELEPHONE_CLIFF = 35  # dB from the top of the telephone band to the band above it
SILENT = "digital silence throughout"
BATCH_BYTES = 8 << 20

_WINDOW = np.blackman(256).astype(np.float32)
_speech_channels = lru_cache(1)(find_speech_channels)  # the clips of one file are examined in a row


class AudioInfo(NamedTuple):
    """What examining one clip found. If it has a `problem`, the clip cannot be used."""

    problem: str = ""
    rate: int = 0  # the file's own
    seconds: float = 0.0
    samples: int = 0  # at the rate asked for, as are the rest
    rms: float = 0.0
    telephone: bool = False  # nothing above 4 kHz, whatever the rate
    content: str = ""  # the digest of the samples
    version: str = ""  # the digest of the file, for `Clip.version`
    only_channel: int = -1  # with speech, beside others of hum or music; it is then heard alone
    channels: tuple[int, ...] = ()  # those with different speech, if the clip names none
    fingerprint: NDArray[np.void] = np.zeros(0, LANDMARK)  # by which copies are found

    def pin(self, clip: Clip) -> Clip:
        """Return the clip, held to the bytes and the channel that were examined."""
        channel = clip.channel if self.only_channel < 0 else self.only_channel
        return clip._replace(version=self.version, channel=channel)


_SCALARS = AudioInfo._fields[:-2]


def survey_audio(clips: Sequence[Clip], rate: int, cache: Cache, workers: Workers) -> list[AudioInfo]:
    """Examine every clip, and keep the findings in the cache.

    The key holds every file's digest, so changed audio under an unchanged name is noticed.
    """
    versions, problems = {}, {}
    for path in {clip.path for clip in clips if not clip.version}:
        try:
            versions[path] = read_version(path)
        except InputError as error:
            problems[path] = AudioInfo(str(error).removeprefix(f"{path}: "))
    pinned = [clip if clip.version else clip._replace(version=versions.get(clip.path, "")) for clip in clips]
    present = [clip for clip in pinned if clip.version]

    def compute() -> Arrays:
        with using(cache=cache):
            return _pack(_examine_all(present, rate, workers))

    sources = digest_sources("audio/survey.py")
    fingerprint = [sources, fingerprint_reader(), fingerprint_detector()]
    key = [rate, [clip[1:] for clip in present]]
    infos = _unpack(cache.arrays("survey", key, compute, fingerprint)) if present else iter(())
    return [next(infos) if clip.version else problems[clip.path] for clip in pinned]


def examine_clip(clip: Clip, rate: int) -> AudioInfo:
    """Examine one clip.

    A fault in its bytes becomes its `problem`; a file that cannot be read is an InputError.
    """
    try:
        return _examine(clip if clip.version else clip._replace(version=read_version(clip.path)), rate)
    except UnusableAudio as error:
        return AudioInfo(str(error))


def _examine(clip: Clip, rate: int) -> AudioInfo:
    too_long = f"longer than the limit of {MAX_SECONDS // 3600} hours. Cut it, or give start and end"
    if is_plainly_longer(clip, MAX_SECONDS):
        raise UnusableAudio(too_long)
    part = audio.locate_clip(clip, rate)
    recording, samples, length = part.recording, part.samples, part.recording.seconds
    end = length if clip.end is None else clip.end
    if end > length + END_TOLERANCE or (clip.start and clip.start >= length):
        raise UnusableAudio(f"{clip.start:g} to {end:g} s goes past the end of the audio, {length:.2f} s")
    if end - clip.start > MAX_SECONDS + END_TOLERANCE:
        raise UnusableAudio(too_long)
    if not samples:
        raise UnusableAudio("no samples")

    voices = _speech_channels(recording, rate) if clip.channel is None else ()
    if len(voices) == 1:
        part = part._replace(channel=voices[0])
    content, energy, spectrum, marks = xxh3_128(), 0.0, np.zeros(len(_WINDOW) // 2 + 1), []
    for number, block in enumerate(part.blocks()):
        wave = block.astype(np.float32)
        content.update(block.data)
        energy += float(np.square(wave).sum(dtype=float))
        spectrum += _sum_spectra(wave)
        marks.append(find_landmarks(wave, rate))
        marks[-1]["frame"] += round(number * audio.BLOCK * RATE / (rate * HOP))
    return AudioInfo(
        problem="" if energy else SILENT,
        rate=recording.own_rate,
        seconds=min(end, length) - clip.start,
        samples=len(samples),
        rms=(energy / len(samples)) ** 0.5,
        telephone=_is_telephone(spectrum, rate),
        content=content.hexdigest(),
        version=clip.version,
        only_channel=voices[0] if len(voices) == 1 else -1,
        channels=voices if len(voices) > 1 else (),
        fingerprint=marks[0] if len(marks) == 1 else np.concatenate(marks),
    )


def is_plainly_longer(clip: Clip, seconds: float) -> bool:
    """Tell from its packets that a large file lasts longer than this, which spares decoding it."""
    if clip.end is not None or _get_size(clip.path) < BATCH_BYTES:
        return False
    with open_audio(clip.path, clip.version) as (file, _):
        return is_longer_than(file, clip.start + seconds + END_TOLERANCE)


def _get_size(path: Path) -> int:
    try:
        return len(path.data) if isinstance(path, InMemory) else path.stat().st_size
    except OSError:  # reading it will name the cause
        return 0


def _examine_all(clips: Sequence[Clip], rate: int, workers: Workers) -> list[AudioInfo]:
    """Examine the clips on all cores. One worker has all clips of a file, so that it is decoded once."""

    def examine_batch(indices: list[int]) -> dict[int, AudioInfo]:
        return {index: examine_clip(clips[index], rate) for index in indices}

    indices_by_file: dict[Path, list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        indices_by_file[clip.path].append(index)
    batches: dict[int, list[int]] = defaultdict(list)
    size = 0
    for path, indices in indices_by_file.items():
        size += _get_size(path)
        batches[size // BATCH_BYTES] += indices

    infos: dict[int, AudioInfo] = {}
    # A single long file shows its own progress.
    progress = get_runtime().progress if size > 5 * WAITING_BYTES and len(batches) > 1 else Progress()
    with progress.task("Reading the audio", len(clips)) as advance:
        for batch in workers.map(examine_batch, [*batches.values()], holds_gil=True):
            infos |= batch
            advance(len(batch))
    return [infos[index] for index in range(len(clips))]


def _sum_spectra(wave: Floats) -> Floats:
    """Sum the power spectra of at most 32 frames, spread evenly over the samples."""
    frames = wave[: len(wave) // len(_WINDOW) * len(_WINDOW)].reshape(-1, len(_WINDOW))
    return np.asarray(np.square(np.abs(np.fft.rfft(frames[:: 1 + len(frames) // 32] * _WINDOW))).sum(axis=0))


def _is_telephone(spectrum: Floats, rate: int) -> bool:
    """Tell whether a spectrum falls off a cliff above 4 kHz, as telephone speech does."""

    def mean_between(low: int, high: int) -> float:
        band = spectrum[low * len(_WINDOW) // rate + 1 : high * len(_WINDOW) // rate + 1]
        return float(band.sum()) / max(len(band), 1)

    within_band, above_band = mean_between(2000, 3400), mean_between(4400, 5400)
    return rate >= 11000 and above_band * 10 ** (TELEPHONE_CLIFF / 10) < within_band


def _pack(infos: Sequence[AudioInfo]) -> Arrays:
    arrays = {name: np.array([getattr(info, name) for info in infos]) for name in _SCALARS}
    arrays["channels"] = np.array([channel for info in infos for channel in info.channels], np.int64)
    arrays["fingerprint"] = np.frombuffer(b"".join(info.fingerprint.tobytes() for info in infos), LANDMARK)
    arrays["ends"] = np.cumsum(
        [(0, 0), *((len(info.channels), len(info.fingerprint)) for info in infos)], axis=0
    )
    return arrays


def _unpack(arrays: Arrays) -> Iterator[AudioInfo]:
    channels, marks, ends = arrays["channels"].tolist(), arrays["fingerprint"], arrays["ends"].tolist()
    rows = zip(*(arrays[name].tolist() for name in _SCALARS), strict=True)
    for row, before, after in zip(rows, ends, ends[1:], strict=False):
        own_channels, own_marks = channels[before[0] : after[0]], marks[before[1] : after[1]]
        yield AudioInfo._make([*row, tuple(own_channels), own_marks])
