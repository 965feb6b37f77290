"""Models that are written from a formula."""
