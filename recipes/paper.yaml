# A paper's results section: three systems on two corpora, within and across them, and by gender.
title: Five emotions in two corpora
corpus:
  - {name: emodb, format: emodb, path: emodb}
  - {name: ravdess, format: ravdess, path: ravdess}
reference: {format: timit, path: timit_sample}
audio: {level: neutral_rms}
features:
  mfb: {kind: FBANK_D_A, channels: 13}
  encoder: {kind: ENCODER, model: openai/whisper-small, revision: 973afd24965f72e36ca33b3055d56a652f456b4d}
systems:
  best: {features: encoder, measures: [pooled], classifier: {name: fused, combine: joint}}
  busso: {features: mfb, measures: [scores], classifier: {name: lda, combine: product}}
  baseline: {measures: [egemaps], classifier: {name: linear_svm}}
tasks:
  five: [anger, fear, happiness, neutral, sadness]
protocols:
  speaker_out: {split: speaker, folds: 6}
  # As in Busso's paper, each corpus's own neutral speech sets its gain. Only busso has a gain.
  corpora: {split: matrix, folds: 6, level_from: corpus}
report_by: [gender]
names:
  best: Whisper
  busso: Busso et al.
  baseline: eGeMAPS
  five: five emotions
  speaker_out: new speakers
  corpora: by corpus
  emodb: EmoDB
  ravdess: RAVDESS
