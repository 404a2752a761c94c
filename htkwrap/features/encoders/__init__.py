"""Loads and runs pretrained speech encoders. Only `networks` and `wav2vec` import PyTorch."""
