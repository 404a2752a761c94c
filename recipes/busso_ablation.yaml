# The first paper's method with its future work, and then less each part.
# Phone accuracy is not among them, since it needs phones that this corpus lacks.
extends: busso_emodb
title: Neutral speech models, less each part of their outlook
features:
  mfcc: null
  prosody: {kind: PROSODY_D_A}
systems:
  full: [mfb, prosody]
adaptation: {tau: 10}
classifier: {name: lda, combine: weighted, stages: 2}
protocols:
  paper: null
variants:
  no_prosody: {systems.full: [mfb]}
  no_adaptation: {adaptation: null}
  no_weights: {classifier.combine: product}
  one_stage: {classifier.stages: 1}
  none: {systems.full: [mfb], adaptation: null, classifier: {combine: product, stages: 1}}
names: {none: none of these}
