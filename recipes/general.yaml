# This trains models/general, whose card has the licence and the credits. Only EmoDB and RAVDESS are downloaded.
extends: encoder_emodb
title: A model for other people's recordings
corpus:
  - {name: emodb, format: emodb, path: emodb, emotions: [anger, fear, happiness, neutral, sadness]}
  - {name: ravdess, format: ravdess, path: ravdess, emotions: [anger, fear, happiness, neutral, sadness]}
  # From https://github.com/amu-cai/nEMO
  - name: nemo
    format: pattern
    path: nemo
    pattern: "{speaker}_{emotion}_*"
    emotions: [anger, fear, happiness, neutral, sadness]
    sample: 900
    same_speakers: false
  # From https://github.com/2black0/sound-emotion-recognition-javanese
  - name: javanese
    format: pattern
    path: javanese
    pattern: "{speaker}-{sentence}-{emotion}_*"
    merge: {neutral: "01", sadness: "02", happiness: "03", surprise: "04", fear: "05", anger: "06"}
    emotions: [anger, fear, happiness, neutral, sadness]
    sample: 750
    same_speakers: false
  # From https://multicast.aspra.uni-bamberg.de. The names do not say who speaks, so each text counts as a speaker.
  - {name: multicast, format: pattern, path: multicast, pattern: "mc_{speaker}", ordinary: true, sample: 1000, same_speakers: false}
  # From https://www.openslr.org/12
  - {name: librispeech, format: pattern, path: librispeech, pattern: "{speaker}-*", ordinary: true, sample: 500, same_speakers: false}
measures: [pooled_mean]
augment:
  telephone: {share: 0.25}
classifier: {name: corpus_ridge}
# Any ordinary conversations will do. The card says which we used.
threshold: {audio: conversations, neutral: 0.85}
regressor: {name: cross_corpus}
hold_out: corpus
tasks:
  all: null
  five: [anger, fear, happiness, neutral, sadness]
targets: [arousal, valence]
protocols:
  speaker_out: null
  speaker_out_normalised: null
  corpus_out: {split: group, by: corpus}
