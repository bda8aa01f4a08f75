"""hcrs+: a local search from the HCRS plan that minimises the real misses."""
