"""Takes a tiny synthetic case through every operation, for `htkwrap doctor`.

The built-in engine is held against plain arithmetic, and HTK against the built-in engine.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import wavfile

from htkwrap import audio
from htkwrap.audio.survey import examine_clip
from htkwrap.core.arrays import Floats
from htkwrap.core.coding import Coding
from htkwrap.core.errors import EngineError, Findings
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import Dataset, keep_usable
from htkwrap.data.reading import read_corpus
from htkwrap.data.synthetic import write_demo_reference
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.hmm.engines import Engine, choose_engine
from htkwrap.htk.files import Templates
from htkwrap.htk.programs import HOW_TO_GET, Programs, list_missing_tools
from htkwrap.measures.settings import Reference, phones_to_segments
from htkwrap.runtime.cache import Cache, compute_digest
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers

CODING, GRID = Coding(kind="MFCC_0_D_A"), Grid(16000)
# At 48 kHz the sample period is no whole number of HTK's units, which is where builds differ.
WIDEBAND, WIDEBAND_RATE = Coding(kind="MFCC_0", low_hz=100), 48000
REFERENCE = Reference(format="timit", path="demo_reference")
Check = tuple[str, float, float]  # what was compared, how far off it is, and how far it may be


@dataclass(frozen=True)
class Case:
    """A tiny corpus, and what the built-in engine makes of it, step by step."""

    corpus: Dataset
    wideband: audio.AudioBatch
    frames: Frames
    phones: Segments
    prototypes: Models
    first: Models
    doubled: Models
    trained: Models
    likelihood: float  # under `doubled`


def examine_engines(workers: Workers, progress: Progress) -> None:
    """Check each installed engine, say how it did, and raise an `EngineError` if a result is off."""
    programs, builtin, cache = Programs.find(), BuiltinEngine(workers), Cache.default()
    progress.say(
        f"HTK {programs.version} in {Path(programs.paths['HVite']).parent}"
        if programs
        else f"No HTK found: PATH lacks {', '.join(list_missing_tools())}. {HOW_TO_GET}"
    )
    with TemporaryDirectory() as scratch:
        case = make_case(builtin, Path(scratch))
        failed = _report("built-in", compare_with_arithmetic(builtin, case), progress)
        if programs:
            # In the cache, where the logs of a failure outlast this command.
            def build(folder: Path) -> None:
                htk = choose_engine("htk", Templates(), workers, cache).working_in(folder)
                failed.extend(_report("HTK", compare_with_builtin(htk, builtin, case), progress))

            cache.step("doctor", scratch, build)
    if failed:
        raise EngineError(f"These results are off: {', '.join(failed)}. If HTK's are, build it again.")
    progress.say("Both engines work, and agree." if programs else "The built-in engine works.")


def make_case(engine: Engine, folder: Path) -> Case:
    """Synthesise a tiny corpus into `folder`, and train models of it."""
    write_demo_reference(folder)
    utterances = read_corpus(REFERENCE, folder, Findings())[:24]
    corpus = keep_usable(
        utterances,
        [examine_clip(utterance.clips[0], GRID.rate) for utterance in utterances],
        [GRID],
        3,
        Findings(),
    )
    frames = Frames.from_arrays(list(engine.code(corpus.speech, CODING)), CODING.kind)
    phones = phones_to_segments(REFERENCE, corpus, GRID)
    prototypes = Models.make_prototypes(
        list(REFERENCE.classes), CODING.kind, 3, 0.01 * frames.rows().var(axis=0)
    )
    first = engine.initialise(prototypes, frames, phones)
    doubled = engine.split(first, 2)
    return Case(
        corpus,
        _make_wideband_noise(folder),
        frames,
        phones,
        prototypes,
        first,
        doubled,
        *engine.reestimate(doubled, frames, phones),
    )


def _make_wideband_noise(folder: Path) -> audio.AudioBatch:
    samples = np.random.default_rng(0).normal(0, 3000, WIDEBAND_RATE).astype(np.int16)
    path = folder / "noise.wav"
    wavfile.write(path, WIDEBAND_RATE, samples)
    lengths = np.array([len(samples)])
    return audio.AudioBatch(
        [(audio.Clip(path),)], [path.name], lengths, WIDEBAND_RATE, compute_digest(samples)
    )


def compare_with_builtin(htk: Engine, builtin: Engine, case: Case) -> Iterator[Check]:
    """Compare HTK with the built-in engine.

    Each operation gets the same inputs, so one fault shows in one place.
    """
    frames = case.frames
    phones = case.phones
    trained = case.trained
    network = Network.loop(len(case.first.names), -5.0)
    coded = np.concatenate(list(htk.code(case.corpus.speech, CODING)))
    yield "code", np.abs(coded - frames.rows()).max(), 0.01
    ours, theirs = (np.concatenate(list(engine.code(case.wideband, WIDEBAND))) for engine in (htk, builtin))
    yield "code at 48 kHz", np.abs(ours - theirs).max(), 0.01
    yield "initialise", _compare_models(htk.initialise(case.prototypes, frames, phones), case.first), 0.05
    yield "split", _compare_models(htk.split(case.first, 2), case.doubled), 0.01
    models, likelihood = htk.reestimate(case.doubled, frames, phones)
    yield "re-estimate", max(_compare_models(models, trained), abs(likelihood - case.likelihood)), 0.01
    yield (
        "adapt",
        _compare_models(*(engine.adapt(trained, frames, phones, 10.0) for engine in (htk, builtin))),
        0.01,
    )
    yield (
        "decode",
        _compare_segments(*(engine.decode(trained, frames, network) for engine in (htk, builtin))),
        0.01,
    )
    yield (
        "align",
        _compare_segments(*(engine.align(trained, frames, phones) for engine in (htk, builtin))),
        0.01,
    )


def compare_with_arithmetic(engine: Engine, case: Case) -> Iterator[Check]:
    """Compare the built-in engine with what plain arithmetic says it must give."""
    frames, phones, trained = case.frames, case.phones, case.trained
    # Twice the amplitude adds a known constant to C0, and changes nothing else.
    samples = audio.load(case.corpus.utterances[0].clips, GRID.rate) // 2
    coder = Coder(CODING, GRID.rate)
    change = coder(2 * samples) - coder(samples)
    change[:, CODING.cepstra] -= np.sqrt(2 * CODING.channels) * np.log(2)
    yield "code", np.abs(change).max(), 0.001
    yield "split", np.abs(case.doubled.means.mean(axis=2) - case.first.means[:, :, 0]).max(), 0.001
    summed = sum(
        _score_chain(case.doubled, rows, phones.select_utterance(n), np.logaddexp)
        for n, rows in enumerate(frames)
    )
    yield "re-estimate", abs(summed / frames.lengths.sum() - case.likelihood), 0.001
    adapted = engine.adapt(case.doubled, frames, phones, 1e-6)  # with no weight on the old means
    yield "adapt", _compare_models(replace(trained, means=adapted.means), trained), 0.001
    for name, segments in (
        ("align", engine.align(trained, frames, phones)),
        ("decode", engine.decode(trained, frames, Network.loop(len(trained.names)))),
    ):
        best = sum(
            _score_chain(trained, rows, segments.select_utterance(n), np.maximum)
            for n, rows in enumerate(frames)
        )
        yield name, abs(best - segments.score.sum()) / frames.lengths.sum(), 0.001
    said, hypothesis = (
        np.repeat(path.label, path.lengths) for path in (engine.align(case.first, frames, phones), segments)
    )
    yield "initialise (share of frames misheard)", float(np.mean(said != hypothesis)), 0.3


def _score_chain(models: Models, rows: Floats, labels: Segments, combine: np.ufunc) -> float:
    """Score frames against a chain of labels by the textbook recursion, in double precision."""
    distances = (np.square(rows[:, None, None, None].astype(float) - models.means) / models.variances).sum(
        axis=-1
    )
    emissions = np.logaddexp.reduce(
        np.log(models.weights) - (models.compute_gconsts() + distances) / 2, axis=-1
    )
    chain = (labels.label[:, None] * models.states + np.arange(models.states)).ravel()
    log_stay, log_exit = (
        np.log(models.transitions[:, 1:].diagonal(on, 1, 2)[:, : models.states]).ravel()[chain]
        for on in (1, 2)
    )
    emissions = emissions.reshape(len(rows), -1)[:, chain]
    scores = np.append(emissions[0, 0], np.full(len(chain) - 1, -np.inf))
    for frame in emissions[1:]:
        scores = combine(scores + log_stay, np.append(-np.inf, (scores + log_exit)[:-1])) + frame
    return float(scores[-1] + log_exit[-1])


def _compare_models(ours: Models, theirs: Models) -> float:
    """Return the greatest difference of means (in deviations), variances (as a share) or probabilities."""
    means = (ours.means - theirs.means) / np.sqrt(theirs.variances)
    alive = ours.weights * theirs.weights > 0  # HTK keeps nothing of a dead Gaussian
    gaps = (
        means[alive],
        (ours.variances / theirs.variances - 1)[alive],
        ours.weights - theirs.weights,
        ours.transitions - theirs.transitions,
    )
    return max(float(np.abs(gap).max()) for gap in gaps)


def _compare_segments(ours: Segments, theirs: Segments) -> float:
    """Return the share of frames with another label or, if greater, the difference in score per frame."""
    labels = [np.repeat(segments.label, segments.lengths) for segments in (ours, theirs)]
    return max(
        float(np.mean(labels[0] != labels[1])),
        abs(float(ours.score.sum() - theirs.score.sum())) / len(labels[0]),
    )


def _report(engine: str, checks: Iterator[Check], progress: Progress) -> list[str]:
    failed = []
    for name, gap, limit in checks:
        progress.say(
            f"{'ok' if gap <= limit else 'FAILED':6} {engine} {name}: off by {gap:.1g}, limit {limit:g}"
        )
        if not gap <= limit:
            failed.append(f"{engine} {name}")
    return failed
