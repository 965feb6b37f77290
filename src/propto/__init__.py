"""Bayesian parameter estimation."""
