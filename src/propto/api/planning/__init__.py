"""The calls that are made before there are any data."""
