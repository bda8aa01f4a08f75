"""Defaults of the config's `limits`. Importing this module does not load Numba."""

MAX_ITEMSETS = 5_000_000
DRIVER_CELLS = 200_000_000
