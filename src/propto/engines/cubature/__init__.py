"""Two or three parameters on a trapezoid grid about each mode."""
