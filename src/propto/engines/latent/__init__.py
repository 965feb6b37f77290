"""The engine for multilevel models: effects that are Normal given a few scales, and enter through linear predictors."""

from propto.algebra import build
from propto.algebra.node import Expr


def predictor_symbol(number: int) -> Expr:
    """What stands for one of a term's linear predictors."""
    return build.symbol(f"#predictor{number}")
