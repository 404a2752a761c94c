"""The built-in engine, which does HTK's arithmetic with NumPy and Numba."""
