"""Nonlinear curves, and cycles of unknown period."""

import numpy as np
from calibration import inner
from calibration.case import Draft, column, number, pick
from calibration.outcomes import observe
from calibration.sizes import ROWS, size
from scipy import special, stats

_HEIGHT = ("LogNormal(1, 0.4)", stats.lognorm(0.4, scale=np.e))
_RATE = ("Gamma(3, 5)", stats.gamma(3, scale=0.2))
_PLACE = ("Uniform(1, 9)", stats.uniform(1, 8))
_LEVEL = ("Normal(0, 2)", stats.norm(0, 2))
_WIDTH = ("LogNormal(0, 0.5)", stats.lognorm(0.5))

# For x from 0 to 10: the text, the function, the priors of a, b and c, and whether there may be several modes.
CURVES = [
    ("{a} * exp(-{b} * x) + {c}", lambda x, a, b, c: a * np.exp(-b * x) + c, (_HEIGHT, _RATE, _LEVEL), False),
    ("{a} * x / ({b} + x) + {c}", lambda x, a, b, c: a * x / (b + x) + c, (_HEIGHT, _WIDTH, _LEVEL), False),
    (
        "{a} * expit((x - {b}) / {c})",
        lambda x, a, b, c: a * special.expit((x - b) / c),
        (_HEIGHT, _PLACE, _WIDTH),
        False,
    ),
    ("{a} * (x / 5)^{b} + {c}", lambda x, a, b, c: a * (x / 5) ** b + c, (_LEVEL, _RATE, _LEVEL), False),
    (
        "{a} * exp(-((x - {b}) / {c})^2)",
        lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)),
        (_LEVEL, _PLACE, _WIDTH),
        True,
    ),
    (
        "{a} * max(x - {b}, 0) / 4 + {c}",
        lambda x, a, b, c: a * np.maximum(x - b, 0) / 4 + c,
        (_LEVEL, _PLACE, _LEVEL),
        True,
    ),
    ("where(x < {b}, {a}, {c})", lambda x, a, b, c: np.where(x < b, a, c), (_LEVEL, _PLACE, _LEVEL), True),
    (
        "{a} * (exp(-{b} * x) - exp(-{c} * x))",
        lambda x, a, b, c: a * (np.exp(-b * x) - np.exp(-c * x)),
        (_HEIGHT, _RATE, _WIDTH),
        True,
    ),
]


def curve(rng):
    draft, (form, function, priors, rugged) = Draft(rng), pick(rng, CURVES)
    rows = size(rng, ROWS, 5, 130 if rugged or rng.random() < 0.7 else 1100)
    x = draft.data["x"] = rng.uniform(0.1, 10, rows).round(pick(rng, [1, 3]))
    parts = {
        name: draft.known_or_not(name, chance, *prior)
        for name, chance, prior in zip("abc", (0.8, 1, 0.5), priors, strict=True)
    }

    def height(values):
        return function(x, *[part(values) for _, part in parts.values()])

    text = form.format(**{name: text for name, (text, _) in parts.items()})
    family = pick(rng, ["normal"] * 4 + ["t", "logit"])
    outcome = observe(draft, family, text, height(draft.truth), free_scale=0.5, censored=0.1, unit=0.5)
    options = [("log(2) / (0.1 + b)", lambda v: np.log(2) / (0.1 + v["b"]))]
    draft.quantity(0.3, options + [("a / (1 + b)", lambda v: v["a"] / (1 + v["b"]))] * 2 * ("a" in draft.priors))
    return draft.case(lambda values: outcome.log_rows(height(values), values).sum(axis=-1), cost=rows, rugged=rugged)


def periodic(rng):
    """One or two cycles, each with a sine and a cosine, or one with an amplitude and a phase."""
    draft, rows, span = Draft(rng), size(rng, ROWS, 15, 200), pick(rng, [30, 100, 365])
    t = draft.data["t"] = np.linspace(0, span, rows) if rng.random() < 0.5 else rng.uniform(0, span, rows).round(2)
    form = pick(rng, ["one", "one", "two", "phase"])
    ranges = (
        [(span / 30, span / 10), (span / 6, span / 2)] if form == "two" else [(span / pick(rng, [8, 25]), span / 2)]
    )
    for k, ends in enumerate(ranges):
        low, high = (round(each, 1) for each in ends)
        uniform = f"Uniform({low}, {high})", stats.uniform(low, high - low)
        draft.parameter(f"p{k}", *pick(rng, [uniform, (f"LogUniform({low}, {high})", stats.loguniform(low, high))]))
    unit = number(rng, 0.5, 2)
    if form == "phase":
        draft.parameter("a", "Gamma(4, 4)", stats.gamma(4, scale=0.25))
        draft.parameter("phase", "Uniform(-pi, pi)", stats.uniform(-np.pi, 2 * np.pi))

        def wave(v):
            return column(v, "a") * np.sin(2 * np.pi * t / column(v, "p0") + column(v, "phase"))

        family = pick(rng, ["normal", "normal", "poisson"])
        outcome = observe(draft, family, "a * sin(2 * pi * t / p0 + phase)", wave(draft.truth), 0.3, 0, unit=unit)
        return draft.case(lambda v: outcome.log_rows(wave(v), v).sum(axis=-1), cost=rows, rugged=True)
    waves = {f"{f.__name__[0]}{k}": (f, f"p{k}") for k in range(len(ranges)) for f in (np.sin, np.cos)}
    for name in waves:
        draft.parameter(name, "Normal(0, 1)", stats.norm())

    def design(values):
        return np.stack([f(2 * np.pi * t / column(values, period)) for f, period in waves.values()], axis=-1)

    def height(values):
        return (design(values) @ np.stack([values[name] for name in waves], axis=-1)[..., None])[..., 0]

    text = " + ".join(f"{name} * {f.__name__}(2 * pi * t / {period})" for name, (f, period) in waves.items())
    outcome = observe(draft, "normal", text, height(draft.truth), 0.2 if form == "two" else 0.5, 0, unit=unit)
    exact = inner.gaussian(outcome, design, lambda values: 1.0, {name: [k] for k, name in enumerate(waves)})
    cost = rows * len(waves)
    return draft.case(lambda v: outcome.log_rows(height(v), v).sum(axis=-1), waves, inner=exact, cost=cost, rugged=True)
