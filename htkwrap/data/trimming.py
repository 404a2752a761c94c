"""Utterances without the silence at their ends, which tells of the editor and not of the speaker.

The detector says roughly where the speech is. The cut is then placed by the speech's own samples: even a
shift of the frames changes a close decision, so padding must not move it at all.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip, Samples
from htkwrap.audio.mapping import per_shard
from htkwrap.audio.speech import WAITING_SECONDS, detector_fingerprint, speech_in
from htkwrap.audio.survey import AudioInfo
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.timing import to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest, source_digest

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


def trimmed(data: Dataset) -> Dataset:
    """Each item from where its speech begins to where it ends."""
    parts, known = [], data.memo.setdefault("trimmed", {})  # since every fold asks again
    for item, infos, cut in zip(data.utterances, data.infos, _cuts(data), strict=True):
        if known.get(item.id, [None])[0] is not item:
            known[item.id] = item, _part(item, infos, cut, data.rate)
        parts.append(known[item.id][1])
    own = [item for item, _ in parts], [infos for _, infos in parts]
    return Dataset(*own, data.rate, (data, np.arange(len(data))))


def with_margins(data: Dataset, seconds: float) -> Iterator[Samples]:
    """Each item's trimmed samples, with so much more at either end. Beyond the item's own that is zeros."""
    margin = to_samples(seconds, data.rate)
    for item, (first, stop, _) in zip(data.utterances, _cuts(data), strict=True):
        yield np.pad(audio.load(item.clips, data.rate), margin)[first : stop + 2 * margin]


def speech_bounds(samples: audio.Signal, spans: Floats, rate: int) -> tuple[int, int]:
    """The first sample and the one after the last. Without `spans` of speech, any sound is taken for it."""
    count, before, after = len(samples), to_samples(BEFORE, rate), to_samples(AFTER, rate)
    start, stop = np.rint(spans.ravel()[[0, -1]] * rate).astype(int).tolist() if len(spans) else (0, count)
    first, last = max(0, start - before), min(count, stop + before)
    first += _find_onset(samples[first : min(start + after, stop)], start - first, rate)
    last -= _find_onset(samples[max(stop - after, start) : last][::-1], last - stop, rate)
    return (first, last) if last - first >= SHORTEST * rate else (0, count)


def _cuts(data: Dataset) -> list[Cut]:
    keys, known = data.contents, data.memo.setdefault("cuts", {})
    if new := [item for item, key in enumerate(keys) if key not in known]:
        speech = data.take(new).speech

        def of_shard(shard: slice) -> list[Cut]:
            return [_cut(clips, data.rate) for clips in speech.clips[shard]]

        cuts = per_shard(speech, of_shard, "Finding the speech", WAITING_SECONDS)
        known.update(zip((keys[item] for item in new), cuts, strict=True))
    return [known[key] for key in keys]


def _cut(clips: Sequence[Clip], rate: int) -> Cut:
    def compute() -> bytes:
        samples = audio.signal(clips, rate)
        first, stop = speech_bounds(samples, speech_in(clips, rate), rate)
        blocks = (samples[at : min(at + audio.BLOCK, stop)] for at in range(first, stop, audio.BLOCK))
        energy = sum(float(np.square(block, dtype=float).sum()) for block in blocks)
        return json.dumps([first, stop, (energy / (stop - first)) ** 0.5]).encode()

    fingerprint = [source_digest("data/trimming.py"), detector_fingerprint()]
    first, stop, rms = json.loads(
        current().cache.data("trim", audio.key_of(clips, rate), compute, fingerprint)
    )
    return first, stop, rms


def _part(
    item: Utterance, infos: Sequence[AudioInfo], cut: Cut, rate: int
) -> tuple[Utterance, tuple[AudioInfo, ...]]:
    (first, stop, rms), clips, kept = cut, [], []
    for clip, info in zip(item.clips, infos, strict=True):
        if own := range(max(first, 0), min(stop, info.samples)):
            origin, content = to_samples(clip.start, rate), digest([info.content, own.start, own.stop])
            clips.append(clip._replace(start=(origin + own.start) / rate, end=(origin + own.stop) / rate))
            kept.append(info._replace(seconds=len(own) / rate, samples=len(own), rms=rms, content=content))
        first, stop = first - info.samples, stop - info.samples
    return replace(item, clips=tuple(clips), phones=(), timeline=(), speech=(), phrases=()), tuple(kept)


def _find_onset(samples: Samples, detected: int, rate: int) -> int:
    """Find the sample at which speech begins, near the `detected` one.

    A knock or a shout can be so loud that the words before it seem silent. So the level that stands for the
    speech is lowered until the cut takes none of what was detected.
    """
    window, rumble = to_samples(WINDOW, rate), to_samples(RUMBLE, rate)
    # In whole numbers, which no length of padding rounds otherwise.
    whole = samples.astype(np.int64)
    power = _sums((rumble * whole - _sums(whole, rumble)) ** 2, window) / (window * rumble**2)
    peak = power[detected:].max()
    while (
        onset := _find_rise(samples, power, peak, detected, rate)
    ) > detected + DEEPEST * rate and peak > 1:
        peak /= STEP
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


def _sums(values: Ints, count: int) -> Ints:
    """Of each value and those before it, `count` in all. An overflow on the way cancels."""
    sums = np.cumsum(values)
    return np.concatenate([sums[:count], sums[count:] - sums[:-count]])
