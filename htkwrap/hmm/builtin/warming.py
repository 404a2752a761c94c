"""Compiles Baum-Welch and the search on another core, while a first run compiles what comes before them."""

import numpy as np

from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.runtime.workers import Workers

if __name__ == "__main__":
    models, frames = Models.prototypes(["a"], "USER", 1, np.ones(1)), Frames.of([np.zeros((2, 1))], "USER")
    BuiltinEngine(Workers()).reestimate(models, frames, Segments.from_rows([(0, 0, 2, 0)]))
    BuiltinEngine(Workers()).decode(models, frames, Network.loop(1))
