"""Turns audio into frames of features: filter banks, prosody, pretrained encoders and the user's own."""
