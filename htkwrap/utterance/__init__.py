"""Systems that give one answer for a whole utterance: measures, then a classifier."""
