# The second paper's method with its outlook, and then less each part.
extends: huebner_emodb
title: Emotion sequences, less each part of their outlook
systems: {female: null, male: null}
silence: {method: adaptive}
decoding: {bigram_weight: auto}
rescoring: {measures: [speaking_rate], classifier: {name: naive_bayes}}
protocols:
  paper: null
variants:
  fixed_threshold: {silence.method: fixed}
  silence_kept: {silence.method: none}
  no_bigram: {decoding.bigram_weight: 0}
  no_speaking_rate: {rescoring: null}
  paper: {silence.method: fixed, decoding.bigram_weight: 0, rescoring: null}
  paper_silence_kept: {silence.method: none, decoding.bigram_weight: 0, rescoring: null}
