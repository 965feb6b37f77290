"""Seeded random formulas, each as an expression and as an independent function in mpmath."""

import operator
import random

import mpmath

from propto.algebra import build

mp = mpmath.MPContext()
mp.dps = 60

SYMBOLS = {"x": build.symbol("x"), "y": build.symbol("y"), "s": build.symbol("s", True)}


def _call(op):
    return lambda *args: build.call(op, *args)


def _positive(a):
    return a * a + 0.25


def _lpoch(a, k):
    return mp.loggamma(a + k) - mp.loggamma(a)


SMOOTH = [
    *[(2, op, op) for op in (operator.add, operator.sub, operator.mul, operator.truediv) for _ in range(4)],
    *[(1, lambda a, p=p: a**p, lambda a, p=p: a**p) for p in (2, 2, 3, 4, -1, -2, -3, 0.5, -0.5, 1.5)],
    (1, operator.neg, operator.neg),
    (1, lambda a: 1 - a, lambda a: 1 - a),
    (1, lambda a: 1 + a, lambda a: 1 + a),
    (2, lambda a, b: _positive(a) ** b, lambda a, b: _positive(a) ** b),
    *[(1, _call(op), getattr(mp, op)) for op in ("exp", "exp", "expm1", "log", "sin", "cos", "atan")],
    (1, _call("ln"), lambda a: mp.log(abs(a))),
    (1, _call("ln"), lambda a: mp.log(abs(a))),
    (1, lambda a: build.call("ln", 1 + a**2), lambda a: mp.log(1 + a**2)),
    (1, _call("hold"), lambda a: a),
    (1, _call("expit"), lambda a: 1 / (1 + mp.exp(-a))),
    (1, _call("softplus"), lambda a: mp.log1p(mp.exp(a))),
    (1, _call("Phi"), mp.ncdf),
    (1, _call("log_Phi"), lambda a: mp.log(mp.ncdf(a))),
    (1, _call("log_i0"), lambda a: mp.log(mp.besseli(0, a))),
    (1, _call("log1mexp"), lambda a: mp.log(1 - mp.exp(a))),
    (2, _call("logaddexp"), lambda a, b: mp.log(mp.exp(a) + mp.exp(b))),
    (1, lambda a: build.call("lgamma", _positive(a)), lambda a: mp.loggamma(_positive(a))),
    (1, lambda a: build.call("gamma", _positive(a)), lambda a: mp.gamma(_positive(a))),
    (2, lambda a, b: build.call("lpoch", _positive(a), b**2), lambda a, b: _lpoch(_positive(a), b**2)),
]
BROKEN = [
    (1, _call("abs"), abs),
    (1, _call("abs"), abs),
    (1, _call("sign"), mp.sign),
    (1, lambda a: build.call("floor", a + 0.123), lambda a: mp.floor(a + 0.123)),
    (2, _call("min"), min),
    (2, _call("max"), max),
    (3, lambda a, b, c: build.where(build.call("lt", a, 0.321), b, c), lambda a, b, c: b if a < 0.321 else c),
    (
        2,
        lambda a, b: build.call("and", build.call("le", 0.321, a), build.call("not", build.call("lt", b, 0.321))),
        lambda a, b: mp.mpf(a >= 0.321 and b >= 0.321),
    ),
]


class OutOfRangeError(ArithmeticError):
    """Part of a formula is complex, or so large or small that floats would lose the comparison."""


def formula(rng, depth, operations=SMOOTH + BROKEN, symbols=SYMBOLS):
    if depth == 0 or rng.random() < 0.1:
        if rng.random() < 0.2:
            number = rng.choice([-2, -1, -0.5, 0.25, 1, 2, 3])
            return build.const(number), lambda point: mp.mpf(number)
        name = rng.choice(list(symbols))
        return symbols[name], lambda point: mp.mpf(point[name])
    count, construct, function = rng.choice(operations)
    parts = [formula(rng, depth - 1, operations, symbols) for _ in range(count)]

    def value(point):
        result = function(*[part(point) for _, part in parts])
        if not isinstance(result, mp.mpf) or not (result == 0 or 1e-4 < abs(result) < 1e3):
            raise OutOfRangeError
        return result

    return construct(*[e for e, _ in parts]), value


def cases(count, depth=3, operations=SMOOTH + BROKEN):
    """(expression, function, point, random generator), at points where the function is real and moderate."""
    for seed in range(count):
        rng = random.Random(seed)
        e, function = formula(rng, depth, operations)
        point = {"x": rng.uniform(-2, 2), "y": rng.uniform(-2, 2), "s": rng.uniform(0.1, 2)}
        if defined(function, point) is not None:
            yield e, function, point, rng


def defined(function, point):
    try:
        return function(point)
    except ArithmeticError:
        return None
