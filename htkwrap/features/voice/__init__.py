"""Measures what the voice does from frame to frame: pitch, level, quality, pauses and syllables."""
