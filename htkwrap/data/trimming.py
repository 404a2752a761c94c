"""Trims the silence from the ends of utterances, since it tells of the editor and not of the speaker.

The detector says roughly where the speech is. The cut is then placed by the speech's own samples: even a
shift of the frames changes a close decision, so padding must not move it at all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip, map_shards
from htkwrap.audio.speech import WAITING_SECONDS, find_speech_in_clips, fingerprint_detector
from htkwrap.audio.survey import AudioInfo
from htkwrap.core.arrays import Arrays, Floats, Samples
from htkwrap.core.timing import to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.utterance import Utterance
from htkwrap.kernels.compiled import kernel
from htkwrap.runtime.cache import compute_digest, digest_sources
from htkwrap.runtime.context import get_runtime

FLOORS = (24, 18, 12)  # dB below the peak, at which speech ends; in noise the later ones serve
HIGH = 4  # times the floor's power: a sample that only speech reaches
STEP = 4  # by which the peak's power is lowered, or 6 dB
# In seconds:
BEFORE, AFTER = 1.0, 10.0  # the detected edge: what is looked at
RUMBLE = 0.004  # the mean over so long is removed
WINDOW = 0.02  # over which power is taken
CLOSURE = 0.2  # a shorter gap lies within the speech
EARLIEST = 0.2  # before the detected edge; a sound that starts sooner is the background
DEEPEST = 0.3  # within the detected edge, which lies in the silence around the speech; further in is speech
SHORTEST = 0.25  # less is not cut out

Cut = tuple[int, int, float]  # the first sample, the one after the last, and their RMS


def trim_silence(data: Dataset) -> Dataset:
    """Cut each item to where its speech begins and ends."""
    parts, known = [], data.memo.setdefault("trimmed", {})  # since every fold asks again
    for item, infos, cut in zip(data.utterances, data.infos, _find_cuts(data), strict=True):
        if known.get(item.id, [None])[0] is not item:
            known[item.id] = item, _apply_cut(item, infos, cut, data.rate)
        parts.append(known[item.id][1])
    return Dataset(
        [item for item, _ in parts], [infos for _, infos in parts], data.rate, (data, np.arange(len(data)))
    )


def describe_trimming() -> str:
    """Say for the method section how utterances are trimmed."""
    return (
        "A speech detector (Silero Team, 2021) found the ends of each utterance. They were then cut off "
        f"where the level first came within {FLOORS[0]} dB of its peak, at most {DEEPEST} s into the "
        "detected speech."
    )


def load_with_margins(data: Dataset, seconds: float) -> Iterator[Samples]:
    """Yield each item's trimmed samples, with so many more seconds at either end.

    Beyond the item those are zeros.
    """
    margin = to_samples(seconds, data.rate)
    for item, (first, stop, _) in zip(data.utterances, _find_cuts(data), strict=True):
        yield np.pad(audio.load(item.clips, data.rate), margin)[first : stop + 2 * margin]


def find_speech_bounds(samples: audio.Signal, spans: Floats, rate: int) -> tuple[int, int]:
    """Find the first sample of speech and the one after the last.

    Without `spans` of speech, any sound counts.
    """
    count, before, after = len(samples), to_samples(BEFORE, rate), to_samples(AFTER, rate)
    start, stop = np.rint(spans.ravel()[[0, -1]] * rate).astype(int).tolist() if len(spans) else (0, count)
    first, last = max(0, start - before), min(count, stop + before)
    first += _find_onset(samples[first : min(start + after, stop)], start - first, rate)
    last -= _find_onset(samples[max(stop - after, start) : last][::-1], last - stop, rate)
    return (first, last) if last - first >= SHORTEST * rate else (0, count)


def _find_cuts(data: Dataset) -> list[Cut]:
    keys, known = data.contents, data.memo.setdefault("cuts", {})
    if new := [item for item, key in enumerate(keys) if key not in known]:
        speech = data.take(new).speech

        def cut_shard(shard: slice) -> list[Cut]:
            return [_find_cut(clips, data.rate) for clips in speech.clips[shard]]

        def compute() -> Arrays:
            return {"cuts": np.array([*map_shards(speech, cut_shard, "Finding the speech", WAITING_SECONDS)])}

        fingerprint = [digest_sources("data/trimming.py"), fingerprint_detector()]
        cuts = get_runtime().cache.arrays("trim", speech.key, compute, fingerprint)["cuts"]
        for item, (first, stop, rms) in zip(new, cuts.tolist(), strict=True):
            known[keys[item]] = int(first), int(stop), rms
    return [known[key] for key in keys]


def _find_cut(clips: Sequence[Clip], rate: int) -> Cut:
    samples = audio.open_signal(clips, rate)
    first, stop = find_speech_bounds(samples, find_speech_in_clips(clips, rate), rate)
    blocks = (samples[at : min(at + audio.BLOCK, stop)] for at in range(first, stop, audio.BLOCK))
    energy = sum(float(np.square(block, dtype=float).sum()) for block in blocks)
    return first, stop, (energy / (stop - first)) ** 0.5


def _apply_cut(
    item: Utterance, infos: Sequence[AudioInfo], cut: Cut, rate: int
) -> tuple[Utterance, tuple[AudioInfo, ...]]:
    (first, stop, rms), clips, kept = cut, [], []
    for clip, info in zip(item.clips, infos, strict=True):
        if within := range(max(first, 0), min(stop, info.samples)):
            origin = to_samples(clip.start, rate)
            content = compute_digest([info.content, within.start, within.stop])
            clips.append(
                clip._replace(start=(origin + within.start) / rate, end=(origin + within.stop) / rate)
            )
            kept.append(
                info._replace(seconds=len(within) / rate, samples=len(within), rms=rms, content=content)
            )
        first, stop = first - info.samples, stop - info.samples
    return replace(item, clips=tuple(clips), phones=(), timeline=(), speech=(), phrases=()), tuple(kept)


def _find_onset(samples: Samples, detected: int, rate: int) -> int:
    """Find the sample at which speech begins, near the `detected` one.

    A knock or a shout can be so loud that the words before it seem silent. So the level that stands for the
    speech is lowered until the cut takes none of what was detected.
    """
    power = _measure_power(samples.copy(), to_samples(WINDOW, rate), to_samples(RUMBLE, rate))
    peak = power[detected:].max()
    onset = _find_rise(samples, power, peak, detected, rate)
    while onset > detected + DEEPEST * rate and peak > 1:
        peak /= STEP
        onset = _find_rise(samples, power, peak, detected, rate)
    return onset


def _find_rise(samples: Samples, power: Floats, peak: float, detected: int, rate: int) -> int:
    """Find where the `power` of the samples first comes near a `peak`, around the `detected` sample."""
    window = to_samples(WINDOW, rate)
    for floor in FLOORS:
        least = peak * 10 ** (-floor / 10)
        vowel = detected + int(np.argmax(power[detected:] >= 2 * least))
        loud = np.append(np.flatnonzero(power[:vowel] >= least), vowel)
        rise = int(loud[np.diff(loud, prepend=-np.inf) > CLOSURE * rate][-1])
        if rise >= detected - EARLIEST * rate:
            break
    # Noise may move that rise a little, but not the first high sample behind it.
    first = max(0, rise - window + 1)
    return first + int(np.argmax(np.square(samples[first : first + 3 * window], dtype=float) >= HIGH * least))


@kernel
def _measure_power(samples: Samples, window: int, rumble: int) -> Floats:
    """Measure the power of the `window` that ends at each sample, less the mean of the last `rumble` samples.

    The sums are whole numbers, which no length of padding rounds otherwise.
    """
    squares, power = np.empty(len(samples), np.int64), np.empty(len(samples))
    recent = energy = 0
    for n in range(len(samples)):
        recent += samples[n] - (samples[n - rumble] if n >= rumble else 0)
        squares[n] = (rumble * samples[n] - recent) ** 2
        energy += squares[n] - (squares[n - window] if n >= window else 0)
        power[n] = energy / (window * rumble**2)
    return power
