"""`Marginal`, and what its methods compute and show."""
