"""Blocks of parameters whose integrals have formulas."""
