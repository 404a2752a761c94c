extends: encoder_emodb
corpus: {format: ravdess, path: ravdess}
protocols:
  speaker_out: {folds: emobox}
  speaker_out_normalised: {folds: emobox}
