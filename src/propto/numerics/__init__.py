"""Numerical methods that know nothing of models: each is written once, here."""
