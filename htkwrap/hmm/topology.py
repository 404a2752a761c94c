"""Defines the settings for the shape of a set of HMMs, which a user's own prototype and script can give."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.core.hmms import MOST_GAUSSIANS, Models
from htkwrap.core.settings import AnyCase, Section
from htkwrap.core.words import format_count, join_with_and
from htkwrap.htk.macros import read_macros
from htkwrap.htk.scripts import Script, read_script

MOST_STATES = 10
PATHS = {
    "left_to_right": "from left to right",
    "skip": "from left to right with skips over one state",
    "ergodic": "all connected with each other (ergodic)",
}

File = Annotated[
    Annotated[str, Field(min_length=1)] | None,
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
]


class Topology(Section):
    """The shape of a set of HMMs, and how long they are trained."""

    states: int = Field(
        3,
        ge=1,
        le=MOST_STATES,
        description="States in each HMM. A segment to train on needs a frame for each.",
    )
    topology: Annotated[Literal["left_to_right", "skip", "ergodic"], AnyCase] = Field(
        "left_to_right",
        description="A state leads to the next; with `skip` also to the one after it; with `ergodic` to any.",
    )
    prototype: File = Field(
        None, description="Your prototype for HInit, as it is, in place of `states` and `topology`."
    )
    edit: File = Field(None, description="Your script for HHEd, as it is. It is applied after HInit.")
    mixtures: int = Field(
        16, ge=1, le=MOST_GAUSSIANS, description="Gaussians in each state, reached by doubling."
    )
    passes: int = Field(4, ge=1, le=50, description="Baum-Welch passes at each number of Gaussians.")
    variance_floor: float = Field(
        0.01,
        gt=0,
        le=1,
        description="The least variance that a Gaussian may have, as a share of the variance of all frames.",
    )

    @property
    def sizes(self) -> list[int]:
        """The least number of Gaussians in a state at each stage of training."""
        return sorted({min(2**n, self.mixtures) for n in range(self.mixtures.bit_length() + 1)})

    @property
    def fingerprint(self) -> object:
        """What stands for it in cache keys: its settings, and what its files hold."""
        return [self, self.read_prototype(), self.read_script()]

    def describe(self) -> str:
        """Say for the method section what shape the HMMs have, and how they are trained."""
        shape = f"as in the prototype {Path(self.prototype).name}" if self.prototype else PATHS[self.topology]
        edited = f", edited by the script {Path(self.edit).name}" if self.edit else ""
        stages = f"each of {join_with_and(self.sizes)} Gaussians" if self.mixtures > 1 else "one Gaussian"
        has_more = any(edit.command == "MU" for edit in self.read_script().edits)
        return (
            f"Each HMM had {format_count(self.states, 'state')}, {shape}, with diagonal covariances. It was "
            f"initialised by Viterbi training{edited}, and trained by "
            f"{format_count(self.passes, 'pass', 'passes')} of embedded Baum-Welch without pruning at "
            f"{stages} in a state{', or more where those files give more' if has_more else ''}. No variance "
            f"fell below {100 * self.variance_floor:g} % of that of all frames."
        )

    def read_prototype(self) -> Models | None:
        """Read the user's prototype, if there is one."""
        if not self.prototype:
            return None
        prototype = read_macros(self.prototype)
        if len(prototype.names) > 1:
            raise InputError(
                f"{self.prototype}: a prototype is one model, and this has {len(prototype.names)}."
            )
        if prototype.states > MOST_STATES or prototype.components > MOST_GAUSSIANS:
            raise InputError(
                f"{self.prototype}: a model that is trained here has at most {MOST_STATES} states of "
                f"{MOST_GAUSSIANS} Gaussians."
            )
        if prototype.tees.any():
            raise InputError(
                f"{self.prototype}: it leads from its entry straight to its exit, so every model could be "
                "passed over. Add that transition to chosen models with AT, in `edit`."
            )
        return prototype

    def read_script(self) -> Script:
        """Read the edits that follow HInit: any splitting that the prototype asks for, and then `edit`."""
        prototype = self.read_prototype()
        splitting = Script.for_splitting(prototype.count_gaussians()[0].tolist() if prototype else [])
        own = read_script(Path(self.edit)) if self.edit else Script()
        return Script(splitting.edits + own.edits)

    def adopt_prototype(self) -> Self:
        """Return the settings with the number of states that the prototype has, if there is one."""
        if not (prototype := self.read_prototype()):
            return self
        if self.list_changed_keys("topology") or (
            self.list_changed_keys("states") and self.states != prototype.states
        ):
            raise InputError(
                f"{self.prototype} gives the states and transitions. Remove `states` and `topology`."
            )
        return self.model_copy(update={"states": prototype.states})

    def make_prototypes(self, names: Sequence[str], kind: str, floor: Floats) -> Models:
        """Make untrained models of this shape, with one Gaussian in each state."""
        models = Models.make_prototypes(names, kind, self.states, floor, self.topology)
        if own := self.read_prototype():
            return replace(models, transitions=np.tile(own.transitions, (len(names), 1, 1)))
        return models
