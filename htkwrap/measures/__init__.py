"""Numbers that sum up an utterance, for a classifier."""
