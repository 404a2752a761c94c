"""The demos' speech."""
