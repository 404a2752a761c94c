"""Turns a corpus on disk into a `Dataset`: readers, checks, duplicates, splicing and augmentation."""

from htkwrap.data import effects as effects
