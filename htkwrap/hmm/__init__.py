"""Hidden Markov models: training and decoding, written once above both engines."""
