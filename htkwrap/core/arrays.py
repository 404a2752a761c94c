"""Short names for the types of NumPy arrays, for use in annotations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Samples = NDArray[np.int16]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Texts = NDArray[Any]  # of str
Arrays = dict[str, NDArray[Any]]
