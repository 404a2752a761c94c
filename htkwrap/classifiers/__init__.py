"""Classifiers and regressors by name: fitted by scikit-learn or by us, and kept as plain arrays."""
