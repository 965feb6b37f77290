"""Choosing priors, varying them, and comparing models."""
