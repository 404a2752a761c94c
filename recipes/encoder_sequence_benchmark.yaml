# The published figures: a fixed list of EmoDB sequences, and recordings with pauses under a noise
# whose colour was not trained on.
extends: encoder_sequence
corpus: {sequences: emodb_sequences.csv}
splicing:
  tests:
    quiet: {snr: 30, colours: pink}
    noisy: {snr: 10, colours: pink}
