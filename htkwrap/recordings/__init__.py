"""Prepares audio for prediction, and conversations above all: who speaks when, and how each person sounds."""
