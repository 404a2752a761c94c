# The second paper's method, and its outlook, on speech that is synthesised on the spot.
extends: huebner_emodb
corpus: {format: csv, path: demo_sequences, merge: null, emotions: null, sequences: null}
silence: {method: adaptive}
decoding: {bigram_weight: auto}
rescoring: {measures: [speaking_rate], classifier: {name: naive_bayes}}
protocols:
  paper: {repeats: 3}
