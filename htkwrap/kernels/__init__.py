"""The loops that Numba compiles: Gaussians, Baum-Welch, Viterbi, spectra, neural layers and trees.

They are written for speed, with flat arrays and with one frame or model in each lane of a vector.
"""
