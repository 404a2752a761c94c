"""Finds where in a recording someone speaks.

Silero's detector decides. Alone it takes the onset of a hum for a vowel, and it misses shouts, so tones are
struck out, and any other sound that it passed over is played to it again, slower. It also wavers over coughs,
cries and music, so a stretch counts only if it is convinced for a third of a second. Distant and noisy speech
does not convince it at first, so whatever is left is played to it once more, louder.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from itertools import islice
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from htkwrap import audio
from htkwrap.audio import AudioBatch, Clip, as_samples, map_shards
from htkwrap.audio.silero import CHUNK, PACKAGE, RATE, predict_speech
from htkwrap.core.arrays import Floats, Ints, Mask, Samples
from htkwrap.kernels.spectra import compute_powers
from htkwrap.runtime.cache import digest_sources
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.progress import Advance, Progress
from htkwrap.runtime.workers import Workers

# For telling sounds from their background, and tones from other sounds:
BINS = slice(3, 218)  # 47 to 3400 Hz, which a telephone has too
POOL = 8  # chunks over which the background is averaged
LASTING = 8  # pools to either side: what stays for four seconds is background
SHORTEST = 40  # chunks: less may be one word, which shows no background
# A background is the least of many averages, so steady noise itself lies at about three times it.
AUDIBLE, PARTIAL = 5.0, 15.0  # times the background: in the mean of all bins, and in one bin
RANGE = 10 ** (-35 / 10)  # of the power of the loudest chunk within a second
STEADY = 0.97  # how alike spectra two chunks apart are in shape and level, from 0 to 1
PURE = 0.9  # the share of a spectrum's magnitude around its highest peak

_WINDOW = np.hanning(2 * CHUNK).astype(np.float32)  # a spectrum spans two chunks
_BINS = np.arange(BINS.start, BINS.stop)
_NEAR = (np.abs(_BINS - _BINS[:, None]) <= 4).astype(np.float32)  # for each bin, those around it

# Lengths in chunks of 32 ms:
PASSAGE, CONTEXT = 1875, 62  # a minute is judged at a time, with two seconds to either side
NEARBY = 47  # to either side, within which the loudest chunk sets the gain
SHORTEST_PAUSE = 8
SHORTEST_SYLLABLE = 4  # longer than the click with which a tone starts
SHORTEST_SHOUT = 12
GROWTH = 6  # by which speech is extended into audible sound: the detector is late for soft onsets
MARGIN = 2  # and then to either side, for what noise hides

LOUDEST = 0.05  # of full scale: the level at which the detector hears that chunk
SURE, LIKELY = 0.7, 0.35  # speech is a run of likely chunks, enough of which are sure
LEAST_SURE = 2
BEYOND_DOUBT = 20  # sure chunks: more than the onset of a tone gets
MOST_TONAL = 0.6  # of the audible chunks in a stretch of speech
SPEEDS = (0.6, 0.45)  # which bring the pitch of a shout down to that of talk
CONVINCED, CONVINCING = 0.9, 10  # a probability, and for how many chunks in a row
CONVINCING_SLOWER = 14  # sure chunks in a row, at the first of those speeds
LEAD = 40  # chunks that the detector needs, to learn the background
PHRASE_PAUSE = 12  # chunks: speech that is nearer than this to convincing speech counts with it
SHOUTED = 0.4  # of full scale: the level at which a shout convinces
CLOSE = 0.3  # of full scale: the level at which distant speech convinces
REHEARSAL = 156  # chunks of a sound that the detector hears in advance, to settle on its background
PASSAGES_A_CORE = 6  # at a time
MOST_THREADS = 4  # on one recording, which bounds the memory
WAITING_SECONDS = 600  # more audio takes long enough to show progress


class Sounds(NamedTuple):
    """Which chunks of 32 ms stand out from the background, and which of those are tones."""

    audible: Mask
    tonal: Mask  # audible, and either a single sine or unchanging, as no voice is for long


def find_sounds(wave: Floats) -> Sounds:
    """Mark the audible chunks and the tonal ones. `wave` is whole chunks at 16 kHz, on the 16-bit scale."""
    margin = np.zeros(CHUNK // 2, wave.dtype)
    power = compute_powers(np.concatenate([margin, wave, margin]), CHUNK, _WINDOW, BINS.stop)[:, BINS]
    excess, total = power / _estimate_background(power), power.sum(axis=1)
    audible = (excess.mean(axis=1) > AUDIBLE) & (total > RANGE * dilate(total, 31))
    return Sounds(audible, audible & _is_tonal(power * (excess > PARTIAL)))


def _is_tonal(power: Floats) -> Mask:
    partials = np.sqrt(power) * (power > power.max(axis=1, keepdims=True) / 1000)
    tonal = np.vecdot(partials, _NEAR[partials.argmax(axis=1)]) > PURE * partials.sum(axis=1)
    energy = np.vecdot(partials, partials)
    steady = 2 * np.vecdot(partials[2:], partials[:-2]) > STEADY * (energy[2:] + energy[:-2])
    tonal[2:] |= steady
    tonal[:-2] |= steady
    return np.asarray(tonal)


def dilate(values: Floats | Mask, reach: int) -> Floats:
    """Replace each row by the maximum over `reach` rows to either side of it."""
    padded, covered = values[np.arange(-reach, len(values) + reach).clip(0, len(values) - 1)], 1
    while step := min(covered, 2 * reach + 1 - covered):
        padded, covered = np.maximum(padded[step:], padded[:-step]), covered + step
    return np.asarray(padded)


def _estimate_background(power: Floats) -> Floats:
    """Estimate the background's power, as (chunks, bins).

    A running minimum and then a running maximum keep a step in level sharp.
    """
    rounding = _WINDOW @ _WINDOW / 12
    if len(power) < SHORTEST:
        return np.full_like(power, rounding)
    whole = np.concatenate([power, power[-2 : -2 - -len(power) % POOL : -1]])
    pooled = whole.reshape(-1, POOL, power.shape[1]).mean(axis=1)
    lasting = dilate(-dilate(-pooled, LASTING), LASTING + 1)
    return np.asarray(lasting.clip(min=rounding).repeat(POOL, axis=0)[: len(power)])


def detect_speech(samples: ArrayLike, rate: int) -> Floats:
    """Find the stretches of a recording in which someone speaks, whatever its level.

    Args:
        samples: One channel, as floats from -1 to 1 or as 16-bit integers.
        rate: The sample rate, in Hz.

    Returns:
        An array of (stretches, 2), with the start and the end of each in seconds.

    >>> import numpy as np
    >>> import htkwrap
    >>> hum = 0.1 * np.sin(2 * np.pi * 100 * np.arange(16000) / 16000)
    >>> htkwrap.detect_speech(hum, rate=16000).shape
    (0, 2)
    """
    if not np.size(samples):
        return np.zeros((0, 2))
    checked = as_samples(samples, rate)
    blocks = (checked[first : first + audio.BLOCK] for first in range(0, len(checked), audio.BLOCK))
    return _chunks_to_stretches(_mark_passages(blocks, int(rate)), len(checked) / rate)


def find_speech_in_batch(speech: AudioBatch, first_only: bool = False) -> list[Floats]:
    """Find the stretches of speech in each utterance, as `find_speech_in_clips` does, on all cores."""
    # An utterance of one passage is heard whole anyway, and so has one entry in the cache.
    first_only &= bool(speech.samples.max(initial=0) * RATE > PASSAGE * CHUNK * speech.rate)

    def search_shard(shard: slice) -> list[Floats]:
        return [find_speech_in_clips(clips, speech.rate, first_only) for clips in speech.clips[shard]]

    return list(map_shards(speech, search_shard, "Finding the speech", WAITING_SECONDS))


def find_speech_in_clips(clips: Sequence[Clip], rate: int, first_only: bool = False) -> Floats:
    """Find the stretches of speech in clips of any length, and keep them in the cache.

    With `first_only` it listens no further than to the first minute that holds speech.
    """

    def compute() -> bytes:
        seconds = audio.count_samples(clips, rate) / rate
        progress = get_runtime().progress if seconds > WAITING_SECONDS else Progress()
        with progress.task("Finding the speech", int(seconds)) as advance:
            blocks = _report_progress(audio.stream(clips, rate), rate, advance)
            return _chunks_to_stretches(_mark_passages(blocks, rate, first_only), seconds).tobytes()

    key = [audio.make_cache_key(clips, rate), first_only]
    return np.frombuffer(get_runtime().cache.data("speech", key, compute, fingerprint_detector())).reshape(
        -1, 2
    )


def holds_speech(blocks: Iterable[Samples], rate: int) -> bool:
    """Tell whether anyone speaks in the samples. It listens no further than to the first speech."""
    return any(passage.any() for passage in _mark_passages(blocks, rate, first_only=True))


@cache
def fingerprint_detector() -> object:
    """Make what stands for the detector's code and weights in cache keys."""
    return [
        digest_sources("audio/speech.py", "audio/silero.py", "kernels"),
        version(PACKAGE),
    ]


def _report_progress(blocks: Iterable[Samples], rate: int, advance: Advance) -> Iterator[Samples]:
    for block in blocks:
        yield block
        advance(len(block) // rate)


def _mark_passages(blocks: Iterable[Samples], rate: int, first_only: bool = False) -> Iterator[Mask]:
    """Yield which chunks are speech, a passage at a time.

    The passages of a long recording share the cores.
    """
    passages, workers = (
        _split_into_passages(blocks, rate),
        Workers(min(get_runtime().workers.jobs, MOST_THREADS)),
    )
    while batch := list(islice(passages, 1 if first_only else PASSAGES_A_CORE * workers.width)):
        for speech in workers.map(lambda passage: _mark_speech(passage[0])[passage[1]], batch):
            yield speech
            if first_only and speech.any():
                return


def _split_into_passages(blocks: Iterable[Samples], rate: int) -> Iterator[tuple[Floats, slice]]:
    """Yield each passage with its context, and the slice of chunks that are its own.

    The passages do not depend on the sizes of the blocks.
    """
    wave, before = np.zeros(0, np.float32), 0
    for block in blocks if rate == RATE else _resample(blocks, rate):
        wave = np.concatenate([wave, block], dtype=np.float32)
        while len(wave) >= (size := (before + PASSAGE + CONTEXT) * CHUNK):
            yield wave[:size], slice(before, -CONTEXT)
            wave, before = wave[size - 2 * CONTEXT * CHUNK :], CONTEXT
    if len(wave) >= CHUNK:
        yield np.pad(wave, (0, -len(wave) % CHUNK), "reflect"), slice(before, None)


def _resample(blocks: Iterable[Samples], rate: int) -> Iterator[Floats]:
    resampler = soxr.ResampleStream(rate, RATE, 1)
    yield from (resampler.resample_chunk(block.astype(np.float32)) for block in blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mark_speech(wave: Floats) -> Mask:
    """Mark the chunks of one passage that are speech, in the steps that the module's docstring describes."""
    sounds, probabilities = find_sounds(wave), _predict_at_level(wave)
    speech = np.zeros(len(probabilities), bool)
    for start, stop in find_runs(probabilities > LIKELY):
        sure = np.count_nonzero(probabilities[start:stop] > SURE)
        speech[start:stop] = sure >= BEYOND_DOUBT or (
            sure >= LEAST_SURE and _is_voice_like(sounds, start, stop)
        )
    for start, stop in _bridge_pauses(find_runs(sounds.audible & ~speech)):
        if stop - start >= SHORTEST_SHOUT and _is_voice_like(sounds, start, stop):
            # With a little of the pauses around it, but none of the speech, which would vouch for it.
            before = speech[max(0, start - SHORTEST_PAUSE) : start]
            after = speech[stop : stop + SHORTEST_PAUSE]
            first = start if before.any() else start - len(before)
            last = stop if after.any() else stop + len(after)
            is_speech = _find_shouts(wave[first * CHUNK : last * CHUNK])
            speech[start:stop] |= is_speech[start - first : stop - first]
    speech = _widen(speech, sounds.audible)
    for start, stop in _bridge_pauses(find_runs(speech), PHRASE_PAUSE):
        if _measure_longest_run(probabilities[start:stop] > CONVINCED) < CONVINCING:
            speech[start:stop] &= _convinces_when_slower(wave, start, stop)
    unexplained = sounds.audible & ~sounds.tonal
    for start, stop in find_runs(~speech):
        if not speech.any() or np.count_nonzero(unexplained[start:stop]) >= CONVINCING:
            distant = _find_distant_speech(wave[start * CHUNK : stop * CHUNK])
            speech[start:stop] = _widen(distant, sounds.audible[start:stop])
    return speech


def _widen(speech: Mask, audible: Mask) -> Mask:
    """Extend speech into the audible sound beside it, and then by a margin."""
    speech = speech.copy()
    for _ in range(GROWTH):
        speech[:-1] |= speech[1:] & audible[:-1]
        speech[1:] |= speech[:-1] & audible[1:]
    return dilate(speech, MARGIN) > 0


def _find_distant_speech(wave: Floats) -> Mask:
    """Mark the chunks that convince the detector when they are louder, and it has heard their background."""
    rehearsal = wave[: REHEARSAL * CHUNK]
    played = np.concatenate([rehearsal, wave])
    probabilities = _predict_at_level(played, CLOSE)[len(rehearsal) // CHUNK :]
    speech = np.zeros(len(probabilities), bool)
    for start, stop in _bridge_pauses(find_runs(probabilities > LIKELY), PHRASE_PAUSE):
        speech[start:stop] = _measure_longest_run(probabilities[start:stop] > SURE) >= CONVINCING
    return speech


def _convinces_when_slower(wave: Floats, start: int, stop: int) -> bool:
    lead = min(start, LEAD)
    slower = _slow_down(wave[(start - lead) * CHUNK : (stop + SHORTEST_PAUSE) * CHUNK], SPEEDS[0])
    return (
        _measure_longest_run(_predict_at_level(slower, SHOUTED)[int(lead / SPEEDS[0]) :] > SURE)
        >= CONVINCING_SLOWER
    )


def _is_voice_like(sounds: Sounds, start: int, stop: int) -> bool:
    audible, tonal = sounds.audible[start:stop], sounds.tonal[start:stop]
    return bool(
        _measure_longest_run(audible & ~tonal) >= SHORTEST_SYLLABLE
        and tonal.sum() < MOST_TONAL * audible.sum()
    )


def _find_shouts(wave: Floats) -> Mask:
    """Play a sound slower, and mark the chunks near any that are then sure.

    Only parts of a shout ever are.
    """
    found = np.zeros(len(wave) // CHUNK, bool)
    for speed in SPEEDS:
        sure = np.flatnonzero(_predict_at_level(_slow_down(wave, speed)) > SURE)
        if len(sure) > LEAST_SURE:
            found[(sure * speed).astype(int)] = True
            break
    return dilate(found, NEARBY) > 0


def _slow_down(wave: Floats, speed: float) -> Floats:
    """Slow a sound down to `speed`. A shout is also brighter than talk, so it is dulled by 6 dB an octave."""
    duller = np.convolve(wave, 0.95 ** np.arange(100, dtype=np.float32))[: len(wave)]
    return np.asarray(soxr.resample(duller, speed * RATE, RATE))


def _predict_at_level(wave: Floats, loudest: float = LOUDEST) -> Floats:
    """Give each whole chunk's probability of speech, with the loudest chunk nearby brought to `loudest`."""
    chunks = wave[: len(wave) // CHUNK * CHUNK].reshape(-1, CHUNK)
    means = chunks.mean(axis=1)
    centred = chunks - (offset := np.median(means))
    variances = np.vecdot(centred, centred) / CHUNK - (means - offset) ** 2
    centred *= loudest / np.sqrt(dilate(variances, NEARBY).clip(min=1))[:, None]
    return predict_speech(centred)


def _chunks_to_stretches(passages: Iterable[Mask], seconds: float) -> Floats:
    runs = _bridge_pauses(find_runs(np.concatenate([np.zeros(0, bool), *passages])))
    return (runs * CHUNK / RATE).clip(max=seconds)


def find_runs(mask: Mask) -> Ints:
    """Find the runs of true values, as rows of start and stop.

    >>> find_runs(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    closed = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(closed[1:] != closed[:-1]).reshape(-1, 2)


def _measure_longest_run(mask: Mask) -> int:
    starts, stops = find_runs(mask).T
    return int((stops - starts).max(initial=0))


def _bridge_pauses(runs: Ints, pause: int = SHORTEST_PAUSE) -> Ints:
    """Join the runs that lie less than `pause` chunks apart."""
    kept = np.ones(runs.shape, bool)
    kept[1:, 0] = kept[:-1, 1] = runs[1:, 0] - runs[:-1, 1] >= pause
    return runs[kept].reshape(-1, 2)
