"""Writes a run's report with its figures and tables, and the files and pages of `predict`."""
