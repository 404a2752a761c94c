"""Sums each utterance up as a row of numbers, for a classifier."""
