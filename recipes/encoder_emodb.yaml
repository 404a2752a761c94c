title: A pretrained encoder's middle layers
corpus: {format: emodb, path: emodb}
features:
  encoder: {kind: ENCODER, model: openai/whisper-small, revision: 973afd24965f72e36ca33b3055d56a652f456b4d}
systems:
  best: [encoder]
measures: [pooled]
classifier: {name: fused, combine: joint}
tasks:
  all: all
protocols:
  speaker_out: {split: speaker}
  speaker_out_normalised: {split: speaker, normalise: true}
