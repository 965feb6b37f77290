"""Cuts that keep a narrow bump, such as exp(-((t - 1) / 0.001)^2), from lying unseen between two nodes.

Bumps and steep steps are recognised from the form of the expression, and nodes are cut at several heights on each side.
"""

from functools import lru_cache

from propto.algebra import build
from propto.algebra.build import call
from propto.algebra.node import Expr

_IN_AN_EXPONENT = (0.25, 1, 3, 9, 27, 81, 750)
_IN_A_DENOMINATOR = tuple(16.0**n for n in range(-1, 16))  # times the terms beside it
_IN_A_STEP = (0, 2, -2, 6, -6, 18, -18, 40, -40)
_STEEP = 100


@lru_cache(maxsize=1024)
def flanks(e: Expr) -> list[Expr]:
    """Expressions that change sign at each bump's top, and at points down its sides, between which it is gentle."""
    found: list[Expr] = []
    for part in e.walk():
        if part.op in ("expit", "Phi") and abs(build.split_coefficient(part.args[0])[0]) >= _STEEP:
            found += [part.args[0] - level for level in _IN_A_STEP]
        if part.op != "exp" and not (part.op == "pow" and (-part.args[1]).nonnegative and part.args[0].op == "add"):
            continue
        for term in part.args[0].terms:
            for base in _distances(term):
                rest = call("abs", part.args[0] - term)
                levels = _IN_AN_EXPONENT if part.op == "exp" else [level * rest for level in _IN_A_DENOMINATOR]
                found += [base, *[call("abs", term) - level for level in levels]]
    return [each for each in found if each.free and each.free <= e.free]  # not those of single rows, inside a sum


def _distances(term: Expr) -> list[Expr]:
    """What stands in the term under an even power or an absolute value, and can pass through 0."""
    powers = [build.split_exponent(factor) for factor in term.factors]
    even = [base for base, power in powers if build.is_whole(power) and power.value > 0 and power.value % 2 == 0]
    found = even + [base.args[0] for base, power in powers if base.op == "abs" and power.nonnegative]
    return [base for base in found if not base.nonnegative and all(part.op != "at" for part in base.walk())]
