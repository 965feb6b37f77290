"""The families of extreme values: of maxima, and of excesses over a threshold.

Both are written in the reduced variate log(1 + shape z) / shape, which is z at a shape of 0, and is infinite beyond the
end of the support. Which side that end is on depends on the sign of the shape. So unless the shape is a number, the
declared support is that of all shapes together, and the density is 0 beyond the end.
"""

import math
from typing import Any

import numpy as np

from propto.algebra.build import MINUS_INF, PI, call, exp, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Operand
from propto.families.family import POSITIVE, REAL, Family, Spelling
from propto.families.formulas import complement, gumbel_sf, lpoch

_SMALL = 0.005  # a shape below which the plain formula loses digits
_ZETA_3 = 1.2020569031595942


def _reduced(z: Expr, shape: Expr) -> Expr:
    return z if shape.value == 0 else z * call("log1p_ratio", 0, shape * z)


def _log_density(z: Expr, shape: Expr, of_maximum: bool) -> Expr:
    """A shape that is a number has its exact support, so its density needs no test of the end."""
    is_number = shape.op == "const"
    reduced = ln(1 + shape * z) / shape if is_number and abs(shape.value) > _SMALL else _reduced(z, shape)
    inside = -(1 + shape) * reduced - (exp(-reduced) if of_maximum else 0)
    return inside if is_number else where(call("lt", -1, shape * z), inside, MINUS_INF)


def _room(z: Expr, shape: Expr) -> Operand:
    return 1 if shape.op == "const" else 1 + shape * z


def _end(loc: Operand, scale: Expr, shape: Expr, side: int) -> Operand:
    return loc - scale / shape if shape.op == "const" and side * shape.value < 0 else side * math.inf


def _unreduced(reduced: Any, shape: Any) -> Any:
    return np.where(shape == 0, reduced, np.expm1(shape * reduced) / shape)


def _maximum_mean(shape: Expr) -> Expr:
    standard = where(call("eq", shape, 0), np.euler_gamma, call("expm1", lpoch(1, -shape)) / shape)
    return where(call("lt", shape, 1), standard, math.inf)


def _maximum_variance(shape: Expr) -> Expr:
    spread = call("expm1", lpoch(1, -2 * shape) - 2 * lpoch(1, -shape)) / shape**2
    spread = where(call("lt", call("abs", shape), 4e-6), PI**2 / 6 + 2 * _ZETA_3 * shape, spread)
    return where(call("lt", 2 * shape, 1), exp(2 * lpoch(1, -shape)) * spread, math.inf)


OF_EXTREMES = (
    Family(
        name="GEV",
        spellings=(Spelling({"loc": REAL, "scale": POSITIVE, "shape": REAL}),),
        support=lambda loc, scale, shape: (_end(loc, scale, shape, -1), _end(loc, scale, shape, 1)),
        room=lambda x, loc, scale, shape: _room((x - loc) / scale, shape),
        log_density=lambda x, loc, scale, shape: _log_density((x - loc) / scale, shape, of_maximum=True) - ln(scale),
        log_cdf=lambda x, loc, scale, shape: -exp(-_reduced((x - loc) / scale, shape)),
        log_sf=lambda x, loc, scale, shape: gumbel_sf(_reduced((x - loc) / scale, shape)),
        mean=lambda loc, scale, shape: loc + scale * _maximum_mean(shape),
        variance=lambda loc, scale, shape: scale**2 * _maximum_variance(shape),
        sample=lambda rng, loc, scale, shape: loc + scale * _unreduced(rng.gumbel(size=loc.shape), shape),
    ),
    Family(
        name="GeneralizedPareto",
        spellings=(Spelling({"scale": POSITIVE, "shape": REAL}),),
        support=lambda scale, shape: (0, _end(0, scale, shape, 1)),
        room=lambda x, scale, shape: _room(x / scale, shape),
        log_density=lambda x, scale, shape: _log_density(x / scale, shape, of_maximum=False) - ln(scale),
        log_cdf=lambda x, scale, shape: complement(-_reduced(x / scale, shape)),
        log_sf=lambda x, scale, shape: -_reduced(x / scale, shape),
        mean=lambda scale, shape: where(call("lt", shape, 1), scale / (1 - shape), math.inf),
        variance=lambda scale, shape: where(
            call("lt", 2 * shape, 1), (scale / (1 - shape)) ** 2 / (1 - 2 * shape), math.inf
        ),
        sample=lambda rng, scale, shape: scale * _unreduced(rng.standard_exponential(scale.shape), shape),
    ),
)
