"""The posterior of which group has the largest value."""
