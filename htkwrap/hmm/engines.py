"""Says what an experiment may ask of an engine, chooses which one runs, and caches the steps that need it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from htkwrap.audio import AudioBatch
from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments, Word
from htkwrap.htk.files import Templates
from htkwrap.htk.programs import HOW_TO_GET, Programs, list_missing_tools
from htkwrap.htk.scripts import Script
from htkwrap.runtime.cache import Cache, load_arrays, save_arrays
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.workers import Workers

if TYPE_CHECKING:
    from htkwrap.hmm.builtin.engine import BuiltinEngine


class Engine(Protocol):
    """The operations on HMMs that both HTK and the built-in engine provide.

    Every utterance must have a frame for each state that it has to pass through.
    """

    @property
    def name(self) -> str:
        """The engine's name, as the user reads it."""

    @property
    def key(self) -> object:
        """Whatever decides the results besides their inputs, for cache keys."""

    @property
    def reads_templates(self) -> bool:
        """Whether it is HTK, which alone reads a recipe's own templates and knows all of HHEd's commands."""

    def working_in(self, folder: Path) -> Self:
        """Return the same engine with a folder for its files and logs."""

    def code(self, speech: AudioBatch, coding: Coding) -> Iterator[Floats]:
        """Yield each utterance's features, as float32 (frames, dimensions)."""

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        """Train each model on its own segments, by Viterbi training."""

    def reestimate(self, models: Models, frames: Frames, transcripts: Segments) -> tuple[Models, float]:
        """Run one exact pass of embedded Baum-Welch. Also return the log likelihood per frame before it."""

    def split(self, models: Models, components: int) -> Models:
        """Split Gaussians until each state has so many components."""

    def edit(self, models: Models, script: Script) -> Models:
        """Apply a script of HHEd's commands."""

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        """Adapt the means by MAP. An old mean weighs as much as `tau` frames."""

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        """Find each utterance's best path through the network."""

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        """Find the best path through each utterance's transcript."""

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        """Align the best pronunciation of each word.

        Also return the number of each segment's word in its utterance.
        """


def choose_engine(choice: str, templates: Templates, workers: Workers, cache: Cache) -> Engine:
    """Make the engine that is asked for. `auto` takes HTK where it is installed."""
    if choice not in ("auto", "htk", "builtin"):
        raise InputError(f"The engine is auto, htk or builtin, not '{choice}'.")
    if programs := None if choice == "builtin" else Programs.find():
        from htkwrap.htk.engine import HtkEngine

        return HtkEngine(programs, templates, workers, cache)
    if choice == "htk":
        raise InputError(
            f"PATH lacks HTK's {', '.join(list_missing_tools())}. {HOW_TO_GET} Or use --engine builtin."
        )
    from htkwrap.hmm.builtin.engine import BuiltinEngine

    return BuiltinEngine(workers)


def make_builtin_engine() -> "BuiltinEngine":
    """Make the built-in engine, for what no HTK tool prints.

    Numba is imported only here, when it is needed.
    """
    from htkwrap.hmm.builtin.engine import BuiltinEngine

    return BuiltinEngine(get_runtime().workers)


def make_current_engine() -> Engine:
    """Make the engine that the runtime names."""
    runtime = get_runtime()
    return choose_engine(
        runtime.engine or "builtin", Templates(runtime.templates), runtime.workers, runtime.cache
    )


def cache_engine_folder(name: str, key: object, build: Callable[[Engine, Path], object]) -> Path:
    """Return the cached folder that `build` fills with the engine's help.

    HTK's logs also go to the journal.
    """
    runtime, engine = get_runtime(), make_current_engine()
    entry = runtime.cache.step(
        name, [engine.key, key], lambda folder: build(engine.working_in(folder / "htk"), folder)
    )
    if runtime.journal and (entry / "htk").exists():
        for log in (entry / "htk").rglob("*.log"):
            runtime.journal.mkdir(parents=True, exist_ok=True)
            shutil.copy2(log, runtime.journal / f"{entry.name}-{log.parent.name}-{log.name}")
    return entry


def cache_engine_arrays(name: str, key: object, compute: Callable[[Engine], Arrays]) -> Arrays:
    """Return the cached arrays that `compute` gives with the engine's help."""
    if not (engine := make_current_engine()).reads_templates:  # so it needs no folder to work in
        return get_runtime().cache.arrays(name, [engine.key, key], partial(compute, engine))
    return load_arrays(
        cache_engine_folder(name, key, lambda engine, folder: save_arrays(folder, compute(engine)))
    )
