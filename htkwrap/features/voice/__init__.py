"""What the voice does from frame to frame: pitch, level, pauses and syllables."""
