"""The shape of the HMMs, and how long they are trained."""

from pydantic import Field

from htkwrap.settings import Section


class Topology(Section):
    states: int = Field(
        3,
        ge=1,
        le=10,
        description="States in each HMM, from left to right. A segment needs a frame for each.",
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
