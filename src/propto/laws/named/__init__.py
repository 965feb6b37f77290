"""Distributions that have formulas."""
