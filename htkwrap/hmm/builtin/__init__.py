"""HTK's arithmetic on NumPy, SciPy and Numba."""
