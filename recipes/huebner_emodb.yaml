title: Emotion sequences in the valence-arousal space
experiment: emotion_sequence
corpus:
  format: emodb
  path: emodb
  merge: {joy: [happiness]}
  emotions: [anger, joy, neutral, sadness]
  sequences: auto
features:
  mfcc: {kind: MFCC_0_D_A}
silence: {method: fixed, threshold: 0.42}
model: {states: 3, mixtures: 1, passes: 5}
systems: {combined: all, female: female, male: male}
# The paper leaves the bigram, its history model, to future work.
decoding: {penalty: auto, bigram_weight: 0}
valence: {anger: -1, sadness: -0.5, neutral: 0, joy: 1, happiness: 1}
protocols:
  paper: {split: random, test: 0.1, repeats: 50}
  speaker_out: {split: speaker}
