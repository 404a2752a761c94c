"""Tests an estimator, and fits, saves and applies it: `cross_validate` and `Model`."""
