"""The algorithms: NumPy and Numba over integer arrays, with no Spark import."""
