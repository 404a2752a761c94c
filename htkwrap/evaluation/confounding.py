"""How far a label follows from who speaks. Both measures allow for what few items would show by chance."""

import numpy as np

from htkwrap.arrays import Floats, Ints, Texts

CONFOUNDED = 0.3  # of either measure; both run from 0 to 1


def cramers_v(counts: Ints) -> float:
    """Of (speakers, classes), none of them empty, with Bergsma's correction of its bias."""
    (speakers, classes), total = counts.shape, int(counts.sum())
    if min(speakers, classes) < 2 or total <= max(speakers, classes):
        return 0.0
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (speakers - 1) * (classes - 1) / (total - 1), 0)
    freedom = min(size - 1 - (size - 1) ** 2 / (total - 1) for size in counts.shape)
    return float(np.sqrt(excess / freedom))


def speaker_share(speakers: Texts, values: Floats) -> float:
    """The share of the values' variance that lies between speakers, as an adjusted R²."""
    _, numbers, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(values) or not np.ptp(values):
        return 0.0
    residuals = values - (np.bincount(numbers, values) / sizes)[numbers]
    within = (residuals**2).sum() / (len(values) - len(sizes))
    return max(float(1 - within / values.var(ddof=1)), 0.0)
