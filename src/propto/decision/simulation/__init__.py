"""Data that have not been seen yet: their distributions, simulated samples, and the fits of those."""
