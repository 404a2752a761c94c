"""A tiny synthetic case through every operation.

The built-in engine is held against plain arithmetic, and HTK against the built-in engine.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import wavfile

from htkwrap import audio
from htkwrap.audio.survey import examine
from htkwrap.core.arrays import Floats
from htkwrap.core.coding import Coding
from htkwrap.core.errors import EngineError, Findings
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import Dataset, usable
from htkwrap.data.reading import read_corpus
from htkwrap.data.synthetic import demo_reference
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.hmm.engines import Engine, choose_engine
from htkwrap.htk.programs import HOW_TO_GET, Programs, missing_tools
from htkwrap.htk.templates import Templates
from htkwrap.measures.settings import Reference, labelled_segments
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.digests import digest
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers

CODING, GRID = Coding(kind="MFCC_0_D_A"), Grid(16000)
# At 48 kHz the sample period is no whole number of HTK's units, which is where builds differ.
WIDEBAND, WIDEBAND_RATE = Coding(kind="MFCC_0", low_hz=100), 48000
REFERENCE = Reference(format="timit", path="demo_reference")
Check = tuple[str, float, float]  # what was compared, how far off it is, and how far it may be


@dataclass(frozen=True)
class Case:
    """What the built-in engine makes of it, step by step."""

    corpus: Dataset
    wideband: audio.Speech
    frames: Frames
    phones: Segments
    prototypes: Models
    first: Models
    doubled: Models
    trained: Models
    likelihood: float  # under `doubled`


def examine_engines(workers: Workers, progress: Progress) -> None:
    programs, builtin, cache = Programs.find(), BuiltinEngine(workers), Cache.default()
    progress.say(
        f"HTK {programs.version} in {Path(programs.paths['HVite']).parent}"
        if programs
        else f"No HTK found: PATH lacks {', '.join(missing_tools())}. {HOW_TO_GET}"
    )
    with TemporaryDirectory() as scratch:
        case = make_case(builtin, Path(scratch))
        failed = _report("built-in", against_arithmetic(builtin, case), progress)
        if programs:
            # In the cache, where the logs of a failure outlast this command.
            def build(folder: Path) -> None:
                htk = choose_engine("htk", Templates(), workers, cache).working_in(folder)
                failed.extend(_report("HTK", against_builtin(htk, builtin, case), progress))

            cache.step("doctor", scratch, build)
    if failed:
        raise EngineError(f"These results are off: {', '.join(failed)}. If HTK's are, build it again.")
    progress.say("Both engines work, and agree." if programs else "The built-in engine works.")


def make_case(engine: Engine, folder: Path) -> Case:
    demo_reference(folder)
    utterances = read_corpus(REFERENCE, folder, Findings())[:24]
    corpus = usable(
        utterances,
        [examine(utterance.clips[0], GRID.rate) for utterance in utterances],
        [GRID],
        3,
        Findings(),
    )
    frames = Frames.of(list(engine.code(corpus.speech, CODING)), CODING.kind)
    phones = labelled_segments(REFERENCE, corpus, GRID)
    prototypes = Models.prototypes(list(REFERENCE.classes), CODING.kind, 3, 0.01 * frames.rows().var(axis=0))
    first = engine.initialise(prototypes, frames, phones)
    doubled = engine.split(first, 2)
    return Case(
        corpus,
        _wideband_noise(folder),
        frames,
        phones,
        prototypes,
        first,
        doubled,
        *engine.reestimate(doubled, frames, phones),
    )


def _wideband_noise(folder: Path) -> audio.Speech:
    samples = np.random.default_rng(0).normal(0, 3000, WIDEBAND_RATE).astype(np.int16)
    path = folder / "noise.wav"
    wavfile.write(path, WIDEBAND_RATE, samples)
    lengths = np.array([len(samples)])
    return audio.Speech([(audio.Clip(path),)], [path.name], lengths, WIDEBAND_RATE, digest(samples))


def against_builtin(htk: Engine, builtin: Engine, case: Case) -> Iterator[Check]:
    """Each operation starts from the same inputs, so that one fault shows in one place."""
    frames = case.frames
    phones = case.phones
    trained = case.trained
    network = Network.loop(len(case.first.names), -5.0)
    coded = np.concatenate(list(htk.code(case.corpus.speech, CODING)))
    yield "code", np.abs(coded - frames.rows()).max(), 0.01
    ours, theirs = (np.concatenate(list(engine.code(case.wideband, WIDEBAND))) for engine in (htk, builtin))
    yield "code at 48 kHz", np.abs(ours - theirs).max(), 0.01
    yield "initialise", _apart(htk.initialise(case.prototypes, frames, phones), case.first), 0.05
    yield "split", _apart(htk.split(case.first, 2), case.doubled), 0.01
    models, likelihood = htk.reestimate(case.doubled, frames, phones)
    yield "re-estimate", max(_apart(models, trained), abs(likelihood - case.likelihood)), 0.01
    yield "adapt", _apart(*(engine.adapt(trained, frames, phones, 10.0) for engine in (htk, builtin))), 0.01
    yield "decode", _unlike(*(engine.decode(trained, frames, network) for engine in (htk, builtin))), 0.01
    yield "align", _unlike(*(engine.align(trained, frames, phones) for engine in (htk, builtin))), 0.01


def against_arithmetic(engine: Engine, case: Case) -> Iterator[Check]:
    frames, phones, trained = case.frames, case.phones, case.trained
    # Twice the amplitude adds a known constant to C0, and changes nothing else.
    samples = audio.load(case.corpus.utterances[0].clips, GRID.rate) // 2
    coder = Coder(CODING, GRID.rate)
    change = coder(2 * samples) - coder(samples)
    change[:, CODING.cepstra] -= np.sqrt(2 * CODING.channels) * np.log(2)
    yield "code", np.abs(change).max(), 0.001
    yield "split", np.abs(case.doubled.means.mean(axis=2) - case.first.means[:, :, 0]).max(), 0.001
    summed = sum(
        _chain_score(case.doubled, rows, phones.of(n), np.logaddexp) for n, rows in enumerate(frames)
    )
    yield "re-estimate", abs(summed / frames.lengths.sum() - case.likelihood), 0.001
    adapted = engine.adapt(case.doubled, frames, phones, 1e-6)  # with no weight on the old means
    yield "adapt", _apart(replace(trained, means=adapted.means), trained), 0.001
    for name, found in (
        ("align", engine.align(trained, frames, phones)),
        ("decode", engine.decode(trained, frames, Network.loop(len(trained.names)))),
    ):
        best = sum(_chain_score(trained, rows, found.of(n), np.maximum) for n, rows in enumerate(frames))
        yield name, abs(best - found.score.sum()) / frames.lengths.sum(), 0.001
    said, hypothesis = (
        np.repeat(each.label, each.lengths) for each in (engine.align(case.first, frames, phones), found)
    )
    yield "initialise (share of frames misheard)", float(np.mean(said != hypothesis)), 0.3


def _chain_score(models: Models, rows: Floats, labels: Segments, combine: np.ufunc) -> float:
    """The textbook recursion, in double precision."""
    distances = (np.square(rows[:, None, None, None].astype(float) - models.means) / models.variances).sum(
        axis=-1
    )
    emissions = np.logaddexp.reduce(np.log(models.weights) - (models.constants() + distances) / 2, axis=-1)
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


def _apart(ours: Models, theirs: Models) -> float:
    """The greatest difference: of means in deviations, of variances as a share, of probabilities."""
    means = (ours.means - theirs.means) / np.sqrt(theirs.variances)
    alive = ours.weights * theirs.weights > 0  # HTK keeps nothing of a dead Gaussian
    gaps = (
        means[alive],
        (ours.variances / theirs.variances - 1)[alive],
        ours.weights - theirs.weights,
        ours.transitions - theirs.transitions,
    )
    return max(float(np.abs(gap).max()) for gap in gaps)


def _unlike(ours: Segments, theirs: Segments) -> float:
    """The share of frames with another label, or the difference in score per frame if that is greater."""
    labels = [np.repeat(each.label, each.lengths) for each in (ours, theirs)]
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
