"""Preparing the parameters that are left for a sampler."""
