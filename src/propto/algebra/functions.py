"""Every function that an expression may call, declared once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propto.algebra.build import ONE, PI, call, exp
from propto.algebra.logs import ln
from propto.algebra.node import MARKERS, Expr
from propto.numerics.special import elementary, extremes, incomplete, increments, log_gamma, skew_normal
from propto.numerics.special.elementary import from_scipy


@dataclass(frozen=True)
class Function:
    """How a function is evaluated, differentiated and bounded.

    `partials` gives one derivative per argument, None where it is unknown. Functions with kinks or jumps have none,
    and a rule in `calculus` instead.

    `slopes` has a character per argument: `+` rising, `-` falling, `~` one or the other according to the other
    arguments, `?` neither. A function of one argument that has `turns` has a character per stretch between them.
    They hold only where everything that `domain` lists is at least 0.

    `precise` takes an mpmath context and then the arguments. Without it a float's accuracy is the best there is.
    """

    evaluate: Callable[..., Any]
    partials: Callable[..., Sequence[Expr | None]] | None = None
    slopes: str = ""
    precise: Callable[..., Any] | None = None
    turns: tuple[float, ...] = ()
    domain: Callable[..., Sequence[Expr]] = lambda *_: ()


def _mp(name: str) -> Callable[..., Any]:
    return lambda mp, *args: getattr(mp, name)(*args)


def _mp_lgamma(mp: Any, x: Any) -> Any:
    return mp.inf if x <= 0 and mp.isint(x) else mp.re(mp.loggamma(x))


def _mp_lpoch(mp: Any, a: Any, k: Any) -> Any:
    with mp.extraprec(max(0, mp.mag(a + 1)) if mp.isfinite(a) else 0):
        return _mp_lgamma(mp, a + k) - _mp_lgamma(mp, a) if k else mp.zero


def _mp_log1p_ratio(mp: Any, n: Any, t: Any) -> Any:
    return mp.inf if t <= -1 else mp.hyp2f1(n + 1, n + 1, n + 2, -t) / (n + 1)


def _condition(test: Callable[..., Any], slopes: str) -> Function:
    return Function(test, None, slopes, lambda mp, *args: mp.mpf(bool(test(*args))))


def _mills_slope_partials(z: Expr) -> list[Expr]:
    ratio, slope = call("mills", z), call("mills_slope", z)
    return [ratio * (1 - slope) - slope * (z + ratio)]


def _probit_partials(log_odds: Expr) -> list[Expr]:
    log_slope = call("probit_of_logit", log_odds) ** 2 / 2 - call("softplus", log_odds) - call("softplus", -log_odds)
    return [(2 * PI) ** 0.5 * exp(log_slope)]


def _skew_partials(z: Expr, alpha: Expr) -> list[Expr]:
    rest, spread = -(z**2) / 2 - call("log_skew_cdf", z, alpha), 1 + alpha**2
    return [(2 / PI) ** 0.5 * exp(rest + call("log_Phi", alpha * z)), -exp(rest - (alpha * z) ** 2 / 2) / (PI * spread)]


def _bessel_slope_partials(x: Expr) -> list[Expr]:
    ratio, slope = call("bessel_ratio", x), call("bessel_slope", x)
    return [ratio / x**2 - slope / x - 2 * ratio * slope]


def _choose_partials(n: Expr, k: Expr) -> list[Expr]:
    value = call("choose", n, k)
    return [value * call("digamma_step", n - k + 1, k), value * call("digamma_step", k + 1, n - 2 * k)]


def _gamma_hazard(tail: str, a: Expr, x: Expr) -> Expr:
    return exp((a - 1) * ln(x) - x - call("lgamma", a) - call(tail, a, x))


def _beta_hazard(a: Expr, b: Expr, x: Expr) -> Expr:
    log_density = (a - 1) * ln(x) + (b - 1) * ln(1 - x) + call("lpoch", a, b) - call("lgamma", b)
    return exp(log_density - call("log_beta_lower", a, b, x))


def _itself(x: Expr) -> list[Expr]:
    return [x]


def _both_ends(a: Expr, k: Expr) -> list[Expr]:
    return [a, a + k]


_GAMMA_TURNS = (1.4616321449683623,)
_IDENTITY = Function(lambda x: x, lambda x: [ONE], "+", lambda mp, x: x)

_ELEMENTARY = {
    "exp": Function(np.exp, lambda x: [exp(x)], "+", _mp("exp")),
    "expm1": Function(np.expm1, lambda x: [exp(x)], "+", _mp("expm1")),
    "log": Function(np.log, lambda x: [1 / x], "+", _mp("log")),
    "ln": Function(lambda x: np.log(np.abs(x)), lambda x: [1 / x], "-+", lambda mp, x: mp.log(abs(x)), (0,)),
    "sin": Function(np.sin, lambda x: [call("cos", x)], "?", _mp("sin")),
    "cos": Function(np.cos, lambda x: [-call("sin", x)], "?", _mp("cos")),
    "atan": Function(np.arctan, lambda x: [1 / (1 + x**2)], "+", _mp("atan")),
    "tanh": Function(np.tanh, lambda x: [4 * call("expit", 2 * x) * call("expit", -2 * x)], "+", _mp("tanh")),
    "log1p_ratio": Function(
        extremes.log1p_ratio, lambda n, t: [None, -(n + 1) * call("log1p_ratio", n + 1, t)], "?-", _mp_log1p_ratio
    ),
    "hold": _IDENTITY,  # keeps a sum from merging with the sum around it
    "logarithm": _IDENTITY,  # marks a value that was computed as a logarithm, so that 0 times it is still 0
    "elapsed": Function(elementary.elapsed, lambda x: [ONE], "+"),  # the days between two dates
    "times": Function(elementary.times, lambda a, b: [b, a], "~~", lambda mp, a, b: a * b if a and b else mp.zero),
    "lorentz": Function(elementary.lorentz, lambda z: [2 / (1 + z**2) ** 2 - 1 / (1 + z**2)], "-+-", turns=(-1, 1)),
    "expit": Function(
        elementary.expit, lambda z: [call("expit", z) * call("expit", -z)], "+", lambda mp, z: 1 / (1 + mp.exp(-z))
    ),
    "softplus": Function(elementary.softplus, lambda z: [call("expit", z)], "+", lambda mp, z: mp.log1p(mp.exp(z))),
    "log1mexp": Function(
        elementary.log1mexp,
        lambda a: [exp(a) / call("expm1", a)],
        "-",
        lambda mp, a: mp.log(-mp.expm1(a)) if a > -1 else mp.log1p(-mp.exp(a)),
    ),
    "logaddexp": Function(
        elementary.logaddexp,
        lambda a, b: [call("expit", a - b), call("expit", b - a)],
        "++",
        lambda mp, a, b: mp.log(mp.exp(a) + mp.exp(b)),
    ),
    "blend": Function(
        elementary.blend,
        lambda z, a, b: [call("expit", z) * call("expit", -z) * (a - b), call("expit", z), call("expit", -z)],
        "~++",
    ),
}

_PIECEWISE = {
    "abs": Function(np.abs, None, "-+", _mp("fabs"), (0,)),
    "sign": Function(np.sign, None, "+", _mp("sign")),
    "floor": Function(np.floor, None, "+", _mp("floor")),
    "min": Function(np.minimum, None, "++", lambda mp, a, b: min(a, b)),
    "max": Function(np.maximum, None, "++", lambda mp, a, b: max(a, b)),
    "where": Function(elementary.where, None, "~++", lambda mp, c, a, b: a if c else b),
    "lt": _condition(np.less, "-+"),
    "le": _condition(np.less_equal, "-+"),
    "eq": _condition(np.equal, "??"),
    "and": _condition(np.logical_and, "++"),
    "or": _condition(np.logical_or, "++"),
    "not": _condition(np.logical_not, "-"),
    # Markers are 0 at every point. Over an interval in which the argument meets 0 a spike reaches +inf, and a dipole
    # both infinities. A pole is a dipole only where the argument goes right through 0.
    **dict.fromkeys(MARKERS, Function(lambda x: np.zeros(np.shape(x))[()])),
}

_NORMAL_AND_BESSEL = {
    "Phi": Function(from_scipy("ndtr"), lambda z: [exp(-(z**2) / 2) / (2 * PI) ** 0.5], "+", _mp("ncdf")),
    "log_Phi": Function(
        from_scipy("log_ndtr"),
        lambda z: [call("mills", z)],
        "+",
        lambda mp, z: mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z)),
    ),
    "probit_of_logit": Function(elementary.probit_of_logit, _probit_partials, "+"),
    "log_skew_cdf": Function(skew_normal.log_skew_cdf, _skew_partials, "+-"),
    "mills": Function(elementary.mills, lambda z: [-call("mills_slope", z)], "-"),
    "mills_slope": Function(elementary.mills_slope, _mills_slope_partials, "-"),
    "log_i0": Function(
        elementary.log_i0, lambda x: [call("bessel_ratio", x)], "-+", lambda mp, x: mp.log(mp.besseli(0, x)), (0,)
    ),
    "bessel_ratio": Function(elementary.bessel_ratio, lambda x: [call("bessel_slope", x)], "+"),
    "bessel_slope": Function(elementary.bessel_slope, _bessel_slope_partials, "+-", turns=(0,)),
}

_GAMMAS = {
    "gamma": Function(
        from_scipy("gamma"),
        lambda x: [call("gamma", x) * call("digamma", x)],
        "-+",
        _mp("gamma"),
        _GAMMA_TURNS,
        _itself,
    ),
    "lgamma": Function(from_scipy("gammaln"), lambda x: [call("digamma", x)], "-+", _mp_lgamma, _GAMMA_TURNS, _itself),
    "digamma": Function(log_gamma.digamma, lambda x: [call("trigamma", x)], "+", _mp("digamma"), domain=_itself),
    "trigamma": Function(log_gamma.trigamma, lambda x: [-2 * call("zeta", 3, x)], "-", domain=_itself),
    "zeta": Function(log_gamma.zeta, lambda s, x: [None, -s * call("zeta", s + 1, x)], "?-", domain=lambda s, x: [x]),
    "choose": Function(from_scipy("binom"), _choose_partials, "??", _mp("binomial")),
    "lpoch": Function(
        log_gamma.lpoch,
        lambda a, k: [call("digamma_step", a, k), call("digamma", a + k)],
        "~?",
        _mp_lpoch,
        domain=_both_ends,
    ),
    "digamma_step": Function(
        log_gamma.digamma_step,
        lambda a, k: [call("trigamma_step", a, k), call("trigamma", a + k)],
        "~+",
        domain=_both_ends,
    ),
    "trigamma_step": Function(
        log_gamma.trigamma_step,
        lambda a, k: [2 * (call("zeta", 3, a) - call("zeta", 3, a + k)), -2 * call("zeta", 3, a + k)],
        "~-",
        domain=_both_ends,
    ),
    "log_gamma_lower": Function(
        incomplete.log_gamma_lower, lambda a, x: [None, _gamma_hazard("log_gamma_lower", a, x)], "-+"
    ),
    "log_gamma_upper": Function(
        incomplete.log_gamma_upper, lambda a, x: [None, -_gamma_hazard("log_gamma_upper", a, x)], "+-"
    ),
    "log_beta_lower": Function(incomplete.log_beta_lower, lambda a, b, x: [None, None, _beta_hazard(a, b, x)], "-++"),
}

_STEPS = {
    step.__name__: Function(step)
    for step in (
        increments.log_step,
        increments.exp_step,
        increments.softplus_step,
        increments.lgamma_step,
        increments.lpoch_step,
    )
}

FUNCTIONS: dict[str, Function] = _ELEMENTARY | _PIECEWISE | _NORMAL_AND_BESSEL | _GAMMAS | _STEPS
PLAIN = frozenset({*_ELEMENTARY, *_PIECEWISE} - {"log1p_ratio", "elapsed"})  # these serve in any precision
LOGARITHMS = frozenset(  # 0 times any of these is 0, even where it is infinite
    {
        "ln",
        "log",
        "log_Phi",
        "log_skew_cdf",
        "log1mexp",
        "log_gamma_lower",
        "log_gamma_upper",
        "log_beta_lower",
        "log_step",
        "logarithm",
    }
)
FOLDED = frozenset({"min", "max", "and", "or"})  # declared for two arguments, and called with any number
