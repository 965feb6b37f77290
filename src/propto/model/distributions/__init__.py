"""A distribution as the model writes it: its arguments, density and requirements."""
