"""What an experiment may ask of an engine, which one runs, and cached steps that need it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from htkwrap.audio import Speech
from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments, Word
from htkwrap.htk.programs import HOW_TO_GET, Programs, missing_tools
from htkwrap.htk.templates import Templates
from htkwrap.runtime.cache import Cache, load_arrays, save_arrays
from htkwrap.runtime.context import current
from htkwrap.runtime.workers import Workers

if TYPE_CHECKING:
    from htkwrap.hmm.builtin.engine import BuiltinEngine


class Engine(Protocol):
    """Every utterance must have a frame for each state that it has to pass through."""

    @property
    def name(self) -> str:
        """As the user reads it."""

    @property
    def key(self) -> object:
        """Whatever else than its inputs decides the results."""

    @property
    def reads_templates(self) -> bool:
        """Whether a recipe's own templates have any effect."""

    def working_in(self, folder: Path) -> Self:
        """The same engine, with a folder for its files and logs."""

    def code(self, speech: Speech, coding: Coding) -> Iterator[Floats]:
        """Each utterance's float32 frames."""

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        """Viterbi training of each model on its own segments."""

    def reestimate(self, models: Models, frames: Frames, transcripts: Segments) -> tuple[Models, float]:
        """One exact, embedded Baum-Welch pass, and the log likelihood per frame before it."""

    def split(self, models: Models, components: int) -> Models:
        """More Gaussians in each state."""

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        """MAP adaptation of the means."""

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        """The best path through the network, for each utterance."""

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        """The best path through each utterance's transcript."""

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        """The same through the best pronunciation of each word; and for each segment, its word's place."""


def choose_engine(choice: str, templates: Templates, workers: Workers, cache: Cache) -> Engine:
    """`auto` takes HTK where it is installed."""
    if choice not in ("auto", "htk", "builtin"):
        raise InputError(f"The engine is auto, htk or builtin, not '{choice}'.")
    if programs := None if choice == "builtin" else Programs.find():
        from htkwrap.htk.engine import HtkEngine

        return HtkEngine(programs, templates, workers, cache)
    if choice == "htk":
        raise InputError(
            f"PATH lacks HTK's {', '.join(missing_tools())}. {HOW_TO_GET} Or use --engine builtin."
        )
    from htkwrap.hmm.builtin.engine import BuiltinEngine

    return BuiltinEngine(workers)


def builtin_engine() -> "BuiltinEngine":
    """For what no HTK tool prints. Numba is imported only here, when it is needed."""
    from htkwrap.hmm.builtin.engine import BuiltinEngine

    return BuiltinEngine(current().workers)


def current_engine() -> Engine:
    runtime = current()
    return choose_engine(
        runtime.engine or "builtin", Templates(runtime.templates), runtime.workers, runtime.cache
    )


def engine_folder(name: str, key: object, build: Callable[[Engine, Path], object]) -> Path:
    """A cached step that needs the engine."""
    runtime, engine = current(), current_engine()
    entry = runtime.cache.step(
        name, [engine.key, key], lambda folder: build(engine.working_in(folder / "htk"), folder)
    )
    if runtime.journal and (entry / "htk").exists():
        shutil.copytree(entry / "htk", runtime.journal / entry.name[:-20], dirs_exist_ok=True)
    return entry


def engine_step(name: str, key: object, compute: Callable[[Engine], Arrays]) -> Arrays:
    if not (engine := current_engine()).reads_templates:  # so it needs no folder to work in
        return current().cache.arrays(name, [engine.key, key], partial(compute, engine))
    return load_arrays(engine_folder(name, key, lambda engine, folder: save_arrays(folder, compute(engine))))
