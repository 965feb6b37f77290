"""Posterior predictive distributions and checks."""
