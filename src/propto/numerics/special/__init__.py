"""Special functions on arrays, in forms that keep their digits."""
