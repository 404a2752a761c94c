title: Emotion sequences in the valence-arousal space
experiment: emotion_sequence
corpus:
  format: smartkom
  path: smartkom
  speakers: speakers.csv  # your table of speaker and gender, in the corpus's folder
  merge: {joy: [surprise], helplessness: [pondering], neutral: [unidentifiable]}
  max_emotions: 3
features:
  mfcc: {kind: MFCC_0_D_A}
silence: {method: fixed, threshold: 0.42}
model: {states: 3, mixtures: 1, passes: 5}
systems: {combined: all, female: female, male: male}
# The paper leaves the bigram, its history model, to future work.
decoding: {penalty: auto, bigram_weight: 0}
valence: {anger: -1, helplessness: -0.5, neutral: 0, joy: 1}
protocols:
  paper: {split: random, test: 0.1, repeats: 50}
  speaker_out: {split: speaker}
published:
  source: Hübner, Böck and Wendemuth, Tables 4 to 7, on SmartKom
  scores:
    female/sequence/paper: {anger: 50.6, neutral: 80.4, joy: 39.4, helplessness: 74.3}
    male/sequence/paper: {anger: 52.5, neutral: 85.2, joy: 61.6, helplessness: 69.6}
    combined/sequence/paper: {anger: 52.8, neutral: 77.3, joy: 58.4, helplessness: 71.6}
    female/sequence/speaker_out: {anger: 48.6, neutral: 80.9, joy: 39.5, helplessness: 73.5}
    male/sequence/speaker_out: {anger: 51.4, neutral: 85.8, joy: 65.9, helplessness: 65.6}
    combined/sequence/speaker_out: {anger: 52.4, neutral: 76.9, joy: 58.8, helplessness: 70.0}
