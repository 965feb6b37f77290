"""Adaptive quadrature in one parameter, for a batch of kernels at once."""
