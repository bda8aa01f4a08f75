"""The ways in which transactions lie in a table. Callers use `base.Layout` alone."""
