# The most accurate sequence recogniser that needs no pretrained encoder.
extends: huebner_emodb
# Neither these features nor the measures depend on the recording's level.
features:
  mfcc: {kind: MFCC_E_D_A}
silence: {method: none}
model: {states: 3, mixtures: 16, passes: 1}
systems: {best: all, combined: null, female: null, male: null}
decoding: {penalty: auto, bigram_weight: 0}
rescoring:
  measures: [spectral, voice_quality, prosodic]
  classifier: {name: kernel_ridge, combine: weighted}
  boundaries: learned
  change_bias: 0.5
  per_second: 1
  weight: 600
arousal: places
# It also learns from other voices, and from recordings with pauses and noise.
augment: {speed: {factor: [0.88, 1.12]}}
splicing:
  train: {copies: 2, snr: [5, 35], colours: [white, brown]}
protocols:
  paper: null
