"""Drives HTK 3.4.1. Its units of 100 ns and its restrictions on names stay in this package."""
