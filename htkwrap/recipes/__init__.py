"""Turns a recipe into estimators, corpora and folds, and their results into tables."""
