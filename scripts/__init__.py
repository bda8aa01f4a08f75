"""Generators, experiments and benchmarks. Run them as `python -m scripts.NAME`."""
