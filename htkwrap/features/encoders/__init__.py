"""Pretrained speech encoders. Only `networks`, `whisper` and `wav2vec` import PyTorch."""
