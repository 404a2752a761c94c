"""The shape of the HMMs, and how long they are trained."""

from pydantic import Field

from htkwrap.settings import Section


class Topology(Section):
    states: int = Field(3, ge=1, le=10, description="Emitting states, left to right.")
    mixtures: int = Field(16, ge=1, le=256, description="Gaussians in each state, reached by doubling.")
    passes: int = Field(4, ge=1, le=50, description="Baum-Welch passes at each number of Gaussians.")
    variance_floor: float = Field(0.01, gt=0, le=1, description="As a share of the global variance.")
