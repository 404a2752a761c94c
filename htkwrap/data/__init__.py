"""From a corpus on disk to a `Dataset`: readers, checks, duplicates, splicing and augmentation."""

from htkwrap.data import effects as effects
