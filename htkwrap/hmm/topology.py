"""The shape of the HMMs, and how long they are trained."""

from typing import Annotated, Literal

from pydantic import Field

from htkwrap.settings import AnyCase, Section


class Topology(Section):
    states: int = Field(
        3,
        ge=1,
        le=10,
        description="States in each HMM. A segment to train on needs a frame for each.",
    )
    topology: Annotated[Literal["left_to_right", "skip", "ergodic"], AnyCase] = Field(
        "left_to_right",
        description="A state leads to the next; with `skip` also to the one after it; with `ergodic` to any.",
    )
    mixtures: int = Field(16, ge=1, le=256, description="Gaussians in each state, reached by doubling.")
    passes: int = Field(4, ge=1, le=50, description="Baum-Welch passes at each number of Gaussians.")
    variance_floor: float = Field(
        0.01,
        gt=0,
        le=1,
        description="The least variance that a Gaussian may have, as a share of the variance of all frames.",
    )

    @property
    def sizes(self) -> list[int]:
        """The Gaussians in a state at each stage of training."""
        return sorted({min(2**n, self.mixtures) for n in range(self.mixtures.bit_length() + 1)})
