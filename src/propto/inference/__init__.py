"""The plan for a model, the fitted joint posterior, and the answers to questions about it."""
