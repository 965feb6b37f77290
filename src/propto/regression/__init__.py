"""From a regression formula and its data to ordinary model text."""
