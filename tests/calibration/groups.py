"""Hierarchies: 2 to 200 groups with unequal rows, ties and covariates, and models with two groupings."""

# ruff: noqa: E731

import numpy as np
from calibration import inner
from calibration.case import Draft, column, number, pick
from calibration.outcomes import DISCRETE, coefficient, counted, covariates, observe, shape, spread
from calibration.sizes import GROUPS, size
from scipy import sparse, special, stats


def _members(rng, groups, most_rows):
    """Each row's group, in no order. Every group has a row."""
    typical = min(pick(rng, [1, 2, 4, 10, 30]), max(most_rows // groups, 2))
    counts = np.full(groups, typical) if rng.random() < 0.3 else rng.geometric(1 / typical, groups)
    return rng.permutation(np.repeat(np.arange(groups), counts))


def _labels(rng, g):
    return pick(rng, [g, 10 * g + 3, np.char.mod("g%03d", g)])


def _totals(g):
    """A function that adds up rows, which are the last axis, by group."""
    member = sparse.csr_array((np.ones(len(g)), (g, np.arange(len(g)))))
    return lambda rows: (member @ rows.T).T


def conjugate_groups(rng):
    """Each group has sufficient statistics and a closed form."""
    draft, groups = Draft(rng), size(rng, GROUPS, 1, 200)
    g = _members(rng, groups, 600)
    n, total = rng.integers(0, pick(rng, [3, 30]), len(g)), _totals(g)
    a_text, a = draft.known_or_not("a", 0.85, "Normal(0, 1)", stats.norm())
    b_text, b = draft.known_or_not("b", 0.85, *shape(rng))
    form = pick(rng, ["binomial", "poisson", "normal"])
    if form == "binomial":
        text = f"Beta(mean=expit({a_text}), concentration=10 * {b_text}); y ~ Binomial(n, t[g])"
        effect = lambda v: (stats.beta, 10 * b(v) * special.expit(a(v)), 10 * b(v) * special.expit(-a(v)))
        given = lambda t: (stats.binom, n, t)
        posterior = lambda v: (stats.beta, effect(v)[1] + total(y), effect(v)[2] + total(n - y))
    elif form == "poisson":
        text = f"Gamma({b_text}, {b_text} / exp({a_text})); y ~ Poisson(n * t[g])"
        effect = lambda v: (stats.gamma, b(v), 0, np.exp(a(v)) / b(v))
        given = lambda t: (stats.poisson, n * t)
        posterior = lambda v: (stats.gamma, b(v) + total(y), 0, 1 / (b(v) / np.exp(a(v)) + total(n)))
    else:
        text, sd = f"Normal({a_text}, {b_text}); y ~ Normal(t[g], 1 + n / 10)", 1 + n / 10
        effect = lambda v: (stats.norm, a(v), b(v))
        given = lambda t: (stats.norm, t, sd)
        variance = lambda v: 1 / (b(v) ** -2 + total(sd**-2))
        posterior = lambda v: (stats.norm, variance(v) * (a(v) / b(v) ** 2 + total(y / sd**2)), np.sqrt(variance(v)))
    draft.truth["t"] = _drawn(rng, effect(draft.truth), groups)
    y = _drawn(rng, given(draft.truth["t"][g]), len(g))
    draft.lines.append(f"t[g] ~ {text}")
    draft.data = {"y": y, "n": n, "g": _labels(rng, g)}

    def log_groups(t, values):
        return _log(effect(values), t) + total(_log(given(t[..., g]), y))

    def at_each_point(values):
        family, *arguments = posterior(values)
        return family, *[each * np.ones((len(values["#"]), groups)) for each in arguments]

    exact = inner.conjugate("t", log_groups, at_each_point)
    return draft.case(lambda v: log_groups(v["t"], v).sum(axis=-1), inner=exact, cost=len(g) + 3 * groups + 100)


def _drawn(rng, law, count):
    return law[0].rvs(*law[1:], size=count, random_state=rng)


def _log(law, x):
    return (law[0].logpmf if isinstance(law[0], stats.rv_discrete) else law[0].logpdf)(x, *law[1:])


def mixed_model(rng):
    """An intercept or a slope for each group, in any family, with up to four shared parameters."""
    family = pick(rng, ["normal"] * 5 + ["logit"] * 4 + ["poisson"] * 2 + ["binomial", "probit", "t", "exponential"])
    draft, normal = Draft(rng), family == "normal"
    shared = pick(rng, [2, 3, 3, 4] if normal else [0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3])
    groups = size(rng, GROUPS, 2, 200 if normal or shared < 2 or rng.random() < 0.25 else 32)
    g, tied = _members(rng, groups, 400 if normal else 150), rng.random() < 0.4
    free = list(rng.permutation(["a", "tau", "b", "s"] if normal else ["a", "tau", "b"])[:shared])
    a_text, a = draft.known_or_not("a", "a" in free, *coefficient(rng, 1))
    tau_text, tau = draft.known_or_not("tau", "tau" in free, *spread(rng, number(rng, 0.3, 1.2)))
    x, b_text, b = np.zeros(len(g)), "", lambda values: 0.0
    if "b" in free or rng.random() < 0.7:
        x = draft.data["x"] = covariates(rng, len(g), 1, tied)[:, 0]
        b_text, b = draft.known_or_not("b", 1, *coefficient(rng, 0.7)) if "b" in free else ("0.8", lambda values: 0.8)
    centred, sloped = rng.random() < 0.5, bool(b_text) and rng.random() < 0.15
    effect, *df = (stats.norm,) if normal or rng.random() < (0.85 if shared < 2 else 0.97) else (stats.t, 7)
    z = x if sloped else np.ones(len(g))
    if sloped:
        mean_text, mean = (b_text, b) if centred else ("0", lambda values: 0.0)
        text = f"{a_text} + u[g] * x" if centred else f"{a_text} + ({b_text} + u[g]) * x"
    else:
        mean_text, mean = (a_text, a) if centred else ("0", lambda values: 0.0)
        text = " + ".join([a_text] * (not centred) + [f"{b_text} * x"] * bool(b_text) + ["u[g]"])
    draft.lines.append(f"u[g] ~ {'StudentT(7, ' if df else 'Normal('}{mean_text}, {tau_text})")
    truth, total = draft.truth, _totals(g)
    truth["u"] = _drawn(rng, (effect, *df, mean(truth), tau(truth)), groups)

    def predictor(u, values):
        return a(values) + b(values) * x + (u - mean(values))[..., g] * z

    outcome = observe(draft, family, text, predictor(truth["u"], truth), free_scale="s" in free, censored=0.1)
    draft.data["g"] = _labels(rng, g)
    if tied and family in DISCRETE and rng.random() < 0.3:
        kinds, counts = counted(draft)
        draft.data = {name: each[kinds] for name, each in draft.data.items()} | {"weights": counts}
    options = [("tau^2 / (tau^2 + 3.29)", lambda v: v["tau"] ** 2 / (v["tau"] ** 2 + 3.29))] * ("tau" in free)
    options += [("tau^2 / (tau^2 + s^2)", lambda v: 1 / (1 + (v["s"] / v["tau"]) ** 2))] * ({"tau", "s"} <= {*free})
    options += [("expit(a + b)", lambda v: special.expit(v["a"] + v["b"]))] * ({"a", "b"} <= {*free})
    draft.quantity(0.2, options)

    def log_groups(u, values):
        return effect.logpdf(u, *df, mean(values), tau(values)) + total(outcome.log_rows(predictor(u, values), values))

    def start(values):
        offset = (truth["u"] - mean(truth)) * np.minimum(tau(values) / tau(truth), 1)
        return (mean(values) + offset) * np.ones((len(values["#"]), 1)), tau(values)

    integral = inner.by_group("u", log_groups, start)
    return draft.case(lambda v: log_groups(v["u"], v).sum(axis=-1), inner=integral, cost=40 * (len(g) + groups))


def two_groupings(rng):
    """Crossed or nested intercepts, or an intercept and a slope for each group. Only Normal ones have a reference."""
    draft, family = Draft(rng), pick(rng, ["normal", "normal", "normal", "logit", "poisson"])
    layout, first, second = pick(rng, ["crossed", "crossed", "nested", "slopes"]), *rng.integers(2, [18, 7])
    g = np.repeat(np.arange(first), rng.integers(3, 9, first))
    h = rng.permutation(np.arange(len(g)) % second)
    x, z = covariates(rng, len(g), 1, tied=False)[:, 0], np.ones(len(g))
    draft.data = {"g": g, "x": x} | ({} if layout == "slopes" else {"h": h})
    index = {"crossed": "h", "nested": "g, h", "slopes": "g"}[layout]
    if layout == "nested":
        draft.data["h"] = h % 2
        h = np.unique(2 * g + h % 2, return_inverse=True)[1]
    elif layout == "slopes":
        family, h, z = "normal", g, x
    draft.parameter("a", *coefficient(rng, 1, normal=True))
    draft.parameter("b", *coefficient(rng, 0.5, normal=True))
    sds, counts = {}, {"u": first, "v": h.max() + 1}
    for name, key in (("u", "g"), ("v", index)):
        text, sds[name] = draft.known_or_not(f"tau_{name}", 0.6, *spread(rng, number(rng, 0.3, 1)))
        draft.lines.append(f"{name}[{key}] ~ Normal(0, {text})")
        draft.truth[name] = rng.normal(0, sds[name](draft.truth), counts[name])

    def predictor(v):
        return column(v, "a") + column(v, "b") * x + v["u"][..., g] + v["v"][..., h] * z

    text = f"a + b * x + u[g] + v[{index}]" + " * x" * (layout == "slopes")
    outcome = observe(draft, family, text, predictor(draft.truth), censored=0)

    def log_likelihood(values):
        effects = sum(stats.norm.logpdf(values[name], 0, sd(values)).sum(axis=-1) for name, sd in sds.items())
        return effects + outcome.log_rows(predictor(values), values).sum(axis=-1)

    if family != "normal":
        return draft.case(log_likelihood)
    design = np.column_stack([np.ones(len(g)), x, np.eye(first)[g], np.eye(counts["v"])[h] * z[:, None]])
    places = {"a": [0], "b": [1], "u": 2 + np.arange(first), "v": 2 + first + np.arange(counts["v"])}

    def prior_sds(values):
        each = np.ones((len(values["#"]), 1))
        return np.hstack([each, each / 2, *[each * sds[name](values) * np.ones(counts[name]) for name in sds]])

    exact = inner.gaussian(outcome, lambda values: design, prior_sds, places)
    return draft.case(log_likelihood, ("a", "b"), inner=exact, cost=len(g) + 2 * design.shape[1] ** 2)
