"""Elementary, Normal and Bessel functions on arrays, in forms that keep their digits at the extremes."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from propto.arrays import Array

MICROSECONDS_A_DAY = 86_400_000_000


@cache
def scipy_special() -> Any:
    """SciPy's functions, which take longer to import than a small fit takes to run."""
    import scipy.special

    return scipy.special


def from_scipy(name: str) -> Callable[..., Any]:
    return lambda *args: getattr(scipy_special(), name)(*args)


def elapsed(days: Any) -> Any:
    """To the nearest microsecond, which undoes the rounding of the two dates that were subtracted."""
    return np.floor(days * MICROSECONDS_A_DAY + 0.5) / MICROSECONDS_A_DAY


def polynomial(x: Any, coefficients: tuple[float, ...] | Array) -> Any:
    """The polynomial with these coefficients, the constant first."""
    value = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= x
    return value + coefficients[0]


def patched(values: Any, wrong: Any, function: Callable[..., Any], *args: Any) -> Any:
    """`values`, a temporary, with `function` of the arguments in the places that are marked `wrong`."""
    if not np.count_nonzero(wrong):
        return values
    shape = np.broadcast(values, wrong, *args).shape
    values = np.asarray(values) if np.shape(values) == shape else np.full(shape, values)
    wrong = np.broadcast_to(wrong, shape)
    values[wrong] = function(*[np.broadcast_to(arg, shape)[wrong] for arg in args])
    return values[()]


def _in_place(function: np.ufunc, temporary: Any) -> Any:
    return function(temporary, temporary) if temporary.ndim else function(temporary)


def log1p(x: Any, *, is_spent: bool = False) -> Any:
    """In single precision NumPy's own is several times slower than a logarithm that is corrected for rounding."""
    if getattr(x, "dtype", None) != np.float32:
        return _in_place(np.log1p, x) if is_spent else np.log1p(x)
    rounded = x + 1
    lost = rounded - 1
    lost -= x
    lost /= rounded
    rounded = _in_place(np.log, rounded)
    rounded -= lost
    return rounded


def softplus(z: Any) -> Any:
    below = log1p(_in_place(np.exp, np.minimum(z, 40.0)), is_spent=True)  # beyond 40 the value is z
    return np.maximum(below, z, out=below if below.ndim else None)


def expit(z: Any) -> Any:
    denominator = _in_place(np.exp, np.multiply(z, -1.0))
    denominator += 1.0
    return _in_place(np.reciprocal, denominator)


def logaddexp(a: Any, b: Any) -> Any:
    top = np.maximum(a, b)
    gap = np.fmin(np.minimum(a, b) - top, 0.0)  # equal infinities leave NaN, which fmin drops
    return top + log1p(_in_place(np.exp, gap), is_spent=True)


def log1mexp(a: Any) -> Any:
    return np.where(a > -math.log(2), np.log(-np.expm1(a)), np.log1p(-np.exp(a)))[()]


def where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition != 0, yes, no)[()]


def times(a: Any, b: Any) -> Any:
    """A product in which zero times anything, even infinity or NaN, is zero."""
    product = np.multiply(a, b)
    if np.count_nonzero(product != product):
        return np.where((a == 0) | (b == 0), 0.0, product)[()]
    return product


def blend(log_odds: Any, first: Any, second: Any) -> Any:
    """The weighted mean of two values, given the log odds of the first."""
    return times(expit(log_odds), first) + times(expit(-log_odds), second)


def lorentz(z: Any) -> Any:
    """z / (1 + z^2)."""
    return 1.0 / (z + np.divide(1.0, z))


def probit_of_logit(log_odds: Any) -> Any:
    """The normal quantile of a probability that is given by its log odds, which keep the digits of both tails."""
    return np.copysign(scipy_special().ndtri_exp(-softplus(np.abs(log_odds))), log_odds)


def mills(z: Any) -> Any:
    """The derivative of log Phi."""
    return math.sqrt(2 / math.pi) / scipy_special().erfcx(z * -math.sqrt(0.5))


def mills_slope(z: Any) -> Any:
    """Minus the second derivative of log Phi, which falls from 1 to 0."""
    ratio = mills(z)
    series = (1, -1, 6, -50, 518, -6354, 89782, -1435330)
    return patched(times(ratio, z + ratio), z < -20, lambda far: polynomial(far**-2.0, series), z)


def log_i0(x: Any) -> Any:
    size = np.abs(x)
    large = size + np.log(scipy_special().i0e(np.minimum(size, 1e300)))
    series = tuple(math.factorial(n) ** -2.0 for n in range(1, 10))
    return patched(large, size < 1, lambda q: np.log1p(q * polynomial(q, series)), size * size / 4)


def bessel_ratio(x: Any) -> Any:
    """I1(x) / I0(x), the derivative of log I0."""
    x = np.clip(x, -1e300, 1e300)
    return scipy_special().i1e(x) / scipy_special().i0e(x)


def bessel_slope(x: Any) -> Any:
    """The second derivative of log I0."""
    size = np.maximum(np.abs(x), 1e-100)
    ratio = bessel_ratio(size)
    series = (0, 0, 1 / 2, 1 / 4, 3 / 8, 25 / 32, 65 / 32, 3219 / 512)
    return patched(1 - ratio / size - ratio**2, size > 200, lambda far: polynomial(1 / far, series), size)
