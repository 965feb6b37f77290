"""Finding the modes of a density in several parameters, and how its tails end."""
