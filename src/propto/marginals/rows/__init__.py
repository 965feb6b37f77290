"""Summaries of one expression for many rows of inputs at once."""
