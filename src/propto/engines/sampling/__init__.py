"""Parameters that are too many for quadrature: weighted points where those will do, and nutpie's chains where not."""
