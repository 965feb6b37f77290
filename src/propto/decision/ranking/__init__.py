"""Which group is best, and which stand out."""
