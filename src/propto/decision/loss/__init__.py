"""Bayes estimates and expected losses."""
