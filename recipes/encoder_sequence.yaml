# The most accurate sequence recogniser: both passes hear a pretrained encoder's frames.
extends: best_sequence
features:
  mfcc: null
  encoder: {kind: ENCODER, model: openai/whisper-small, revision: 973afd24965f72e36ca33b3055d56a652f456b4d}
projection: 8
model: {states: 1, mixtures: 4, passes: 2}
decoding: {penalty: auto}
rescoring:
  measures: [frames]
  classifier: {name: logistic, settings: {C: 0.1}, combine: joint}
  weight: 50
  change_bias: 0.7
augment: null
