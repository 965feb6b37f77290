"""Checking a fit against its rows, and comparing fits."""
