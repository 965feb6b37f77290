"""Regressions with up to 12 coefficients, and ones with very many rows."""

import numpy as np
from calibration import inner
from calibration.case import Draft, number, pick
from calibration.outcomes import DISCRETE, FAMILIES, coefficient, counted, covariates, observe
from calibration.sizes import MANY_ROWS, ROWS, size
from scipy import special


def functions_of(a, b):
    """Nonlinear quantities, each with its function."""
    return [
        (f"expit({a} + {b})", lambda v: special.expit(v[a] + v[b])),
        (f"expit({a} + {b}) - expit({a})", lambda v: special.expit(v[a] + v[b]) - special.expit(v[a])),
        (f"{a} * {b}", lambda v: v[a] * v[b]),
        (f"sqrt({a}^2 + {b}^2)", lambda v: np.hypot(v[a], v[b])),
        (f"max({a}, {b})", lambda v: np.maximum(v[a], v[b])),
        (f"{a} / (1 + {b}^2)", lambda v: v[a] / (1 + v[b] ** 2)),
    ]


def _predictor(draft, x, sd, normal):
    """The text of the linear predictor, and the coefficients' names. The first column of `x` is all 1."""
    rng, count = draft.rng, x.shape[1]
    if count > 1 and rng.random() < 0.5:
        text, prior = coefficient(rng, sd, normal)
        names, draft.data["X"] = [f"b[{k}]" for k in range(count)], x
        draft.lines.append(f"b ~ {text[:-1]}, size={count})")
        for name in names:
            draft.parameter(name, None, prior)
        return "X @ b", names
    names = [f"b{k}" for k in range(count)]
    for k, name in enumerate(names):
        unit = 10.0 ** int(rng.integers(-3, 5)) if k > 1 and rng.random() < 0.2 else 1
        x[:, k] *= unit
        draft.parameter(name, *coefficient(rng, sd / unit, normal))
    draft.data |= {f"x{k}": x[:, k] for k in range(1, count)}
    return " + ".join(["b0", *[f"b{k} * x{k}" for k in range(1, count)]]), names


def _regression(rng, family, rows, count, tied):
    draft, normal = Draft(rng), family == "normal" and rng.random() < 0.8
    x = np.column_stack([np.ones(rows), covariates(rng, rows, count - 1, tied)])
    text, names = _predictor(draft, x, number(rng, 0.7, 2) / np.sqrt(count), normal)

    def coefficients(values):
        return np.stack([values[name] for name in names], axis=-1)

    outcome = observe(draft, family, text, x @ coefficients(draft.truth))
    draft.quantity(0.3, functions_of(*names[:2]) if count > 1 else [])
    kinds, counts = slice(None), np.ones(rows)
    if tied and family in DISCRETE:
        kinds, counts = counted(draft)
        if rows < min(MANY_ROWS) - 1 and rng.random() < 0.5:
            draft.data = {name: each[kinds] for name, each in draft.data.items()} | {"weights": counts}

    def log_likelihood(values):
        return outcome.log_rows(coefficients(values) @ x[kinds].T, values, kinds) @ counts

    if normal and outcome.is_normal and not draft.quantities:
        sds, places = [draft.priors[name].std() for name in names], {name: [k] for k, name in enumerate(names)}
        exact = inner.gaussian(outcome, lambda values: x, lambda values: sds, places)
        return draft.case(log_likelihood, names, inner=exact, cost=rows + 3 * count**2)
    return draft.case(log_likelihood, cost=len(counts))


def regression(rng):
    family = pick(rng, [*FAMILIES, "normal", "normal", "logit", "logit", "poisson"])
    count = pick(rng, [1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 11, 12])
    rows = size(rng, ROWS, 3, 2500 if count < 4 or rng.random() < 0.3 else 300)
    return _regression(rng, family, rows, count, tied=rng.random() < 0.3)


def tall(rng):
    """Tied covariates, so that SciPy need see each kind of row only once; or else just one block of distinct rows."""
    if rng.random() < 0.15:
        rows = min(MANY_ROWS) + int(rng.integers(-1, 2))
        return _regression(rng, pick(rng, ["normal", "logit", "poisson"]), rows, pick(rng, [1, 2]), tied=False)
    rows = size(rng, MANY_ROWS, 20_000, 1_100_000 if rng.random() < 0.3 else 300_000)
    return _regression(rng, pick(rng, ["logit", "probit", "poisson"]), rows, pick(rng, [1, 2, 3, 4]), tied=True)
