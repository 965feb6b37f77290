"""Mixtures of two or three components, whose priors may or may not tell them apart."""

import numpy as np
from calibration.case import Draft, column, number, pick
from calibration.sizes import ROWS, size
from scipy import stats


def _weights(draft, count):
    if count == 3:
        shares = pick(draft.rng, [[1 / 3] * 3, [0.5, 0.3, 0.2]])
        return ", ".join(map(repr, shares)), lambda values: shares
    if draft.rng.random() < 0.4:
        share = pick(draft.rng, [0.5, 0.25])
        return f"{share}, {1 - share}", lambda values: [share, 1 - share]
    a, b = pick(draft.rng, [(1, 1), (3, 3), (2, 5)])
    draft.parameter("w", f"Beta({a}, {b})", stats.beta(a, b))
    return "w, 1 - w", lambda values: [column(values, "w"), 1 - column(values, "w")]


def mixture(rng):
    draft, family = Draft(rng), pick(rng, ["Normal"] * 4 + ["Poisson", "Exponential"])
    count, rows, apart = pick(rng, [2] * 6 + [3]), size(rng, ROWS, 8, 300), pick(rng, [0, 0, 1])
    weights_text, weights = _weights(draft, count)
    width = number(rng, 1.5, 5)
    for k in range(count):
        scale = width * (1 + 2 * k * apart)
        rate = f"Gamma(2, scale={scale})", stats.gamma(2, scale=scale)
        mean = f"Normal({2 * k * apart}, {width})", stats.norm(2 * k * apart, width)
        draft.parameter(f"m{k}", *(mean if family == "Normal" else rate))
    sds = [("1", lambda values: 1.0)] * count
    if family == "Normal" and (which := pick(rng, ["known", "known", "common", "own"])) != "known":
        prior = pick(rng, [("LogNormal(0, 0.4)", stats.lognorm(0.4)), ("InverseGamma(6, 5)", stats.invgamma(6, 0, 5))])
        own = which == "own" and count == 2
        sds = [draft.known_or_not(name, 1, *prior) for name in (["s0", "s1"] if own else ["s"])] * (1 if own else count)

    def component(k, values):
        m = column(values, f"m{k}")
        laws = {"Normal": (stats.norm, m, sds[k][1](values)), "Poisson": (stats.poisson, m)}
        return laws.get(family, (stats.expon, 0, 1 / m))

    chosen = rng.choice(count, rows, p=np.ravel(weights(draft.truth)))
    laws = [component(k, draft.truth) for k in range(count)]
    y = draft.data["y"] = np.choose(chosen, [law.rvs(*rest, size=rows, random_state=rng) for law, *rest in laws])
    parts = [f"Normal(m{k}, {sds[k][0]})" if family == "Normal" else f"{family}(m{k})" for k in range(count)]
    draft.lines.append(f"y ~ Mixture([{weights_text}], [{', '.join(parts)}])")
    options = [
        ("min(m0, m1)", lambda v: np.minimum(v["m0"], v["m1"])),
        ("abs(m0 - m1)", lambda v: np.abs(v["m0"] - v["m1"])),
    ]
    draft.quantity(0.3, options)

    def log_likelihood(values):
        logs = []
        for k, weight in enumerate(weights(values)):
            law, *arguments = component(k, values)
            logs.append(np.log(weight) + (law.logpmf if family == "Poisson" else law.logpdf)(y, *arguments))
        return np.logaddexp.reduce(logs).sum(axis=-1)

    return draft.case(log_likelihood, cost=count * rows, rugged=True)
