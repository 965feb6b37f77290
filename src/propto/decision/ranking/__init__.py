"""Claims about many groups at once."""
