"""Integrating parameters out: in closed form, by quadrature or by sampling."""
