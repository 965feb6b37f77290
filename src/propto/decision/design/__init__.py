"""The power of a study, and its sample size."""
