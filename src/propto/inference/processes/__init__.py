"""What `RandomWalk`, `AR1` and `Smooth` need of their labels."""
