"""From statements and the shapes of the data to roles, log densities and rules."""
