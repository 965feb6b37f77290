"""The distribution of any expression of the parameters, given a fitted posterior."""
