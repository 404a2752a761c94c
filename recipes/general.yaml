# RAVDESS is under CC BY-NC-SA 4.0, so use this model only non-commercially, and credit both corpora.
extends: encoder_emodb
title: A model for other people's recordings
corpus:
  - {name: emodb, format: emodb, path: emodb}
  - {name: ravdess, format: ravdess, path: ravdess}
augment:
  copies: 2
  reverberation: {share: 0.4}
  noise: {snr: [5, 30], share: 0.7}
  telephone: {share: 0.4}
tasks:
  all: null
  five: [anger, fear, happiness, neutral, sadness]
protocols:
  speaker_out: {folds: 6}
  speaker_out_normalised: {folds: 6}
  corpus_out: {split: group, by: corpus}
report_by: [corpus]
