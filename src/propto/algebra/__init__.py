"""Symbolic expressions: building, rewriting and evaluating them on arrays."""

from propto.algebra.node import Expr, Intractable

__all__ = ["Expr", "Intractable"]
