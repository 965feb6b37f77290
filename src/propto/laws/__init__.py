"""Distributions of one variable, many at once."""
