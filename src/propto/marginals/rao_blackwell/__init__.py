"""Rao-Blackwellisation: one variable is treated exactly, and its law is averaged over the others."""
