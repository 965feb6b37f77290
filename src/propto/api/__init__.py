"""The public classes and functions, which delegate downwards."""
