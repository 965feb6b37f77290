"""Random multilevel models, with the designs and the spreads that are hard for an approximation.

They have two to thousands of groups, one row a group, groups of all zeros, sds near 0 and near 5, correlations near 1,
disconnected designs, and uneven gaps in time. Most have no reference, so the ranks of the true values judge them.
"""

import numpy as np
from calibration.case import Draft, column, number, pick
from calibration.outcomes import FAMILIES, coefficient, covariates, observe, spread
from scipy import stats

LAYOUTS = ("intercepts", "crossed", "disconnected", "nested", "slopes", "walk", "ar1")
_OUTCOMES = [*["normal"] * 6, *["logit"] * 3, *["poisson"] * 2, *FAMILIES]
_EXPONENTIAL = ("poisson", "negative binomial", "lognormal", "exponential", "gamma", "weibull")


class _Effects:
    """Each is added with its text in the predictor, its value in each row, and its log prior."""

    def __init__(self, draft, family):
        self.draft, self.rng, self.family = draft, draft.rng, family
        self.texts, self.parts, self.priors = [], [], []

    def sd(self, name, unit=1.0):
        large = (2 if self.family in _EXPONENTIAL else 5) * unit
        options = [
            *[spread(self.rng, unit * number(self.rng, 0.3, 1.5))] * 4,
            (f"HalfNormal({unit / 100})", stats.halfnorm(0, unit / 100)),
            (f"LogNormal(log({large}), 0.2)", stats.lognorm(0.2, scale=large)),
        ]
        self.draft.parameter(name, *pick(self.rng, options))
        return lambda values: column(values, name)

    def add(self, name, text, rows, mean, sd, truth, by=1.0):
        self.draft.truth[name] = truth
        self.texts.append(text)
        self.parts.append(lambda values: values[name][..., rows] * by)
        self.priors.append(lambda values: stats.norm.logpdf(values[name], mean(values), sd(values)).sum(axis=-1))

    def independent(self, name, keys, labels):
        rows, sd = np.unique(labels, return_inverse=True)[1], self.sd(f"tau_{name}")
        z = self.rng.normal(size=rows.max() + 1)
        if self.rng.random() < 0.25:  # written non-centred
            self.draft.lines.append(f"{name}[{keys}] ~ Normal(0, 1)")
            self.add(name, f"tau_{name} * {name}[{keys}]", rows, lambda v: 0, lambda v: 1, z)
            self.parts[-1] = lambda values: sd(values) * values[name][..., rows]
        else:
            self.draft.lines.append(f"{name}[{keys}] ~ Normal(0, tau_{name})")
            self.add(name, f"{name}[{keys}]", rows, lambda v: 0, sd, sd(self.draft.truth) * z)

    def correlated(self, g, x):
        draft, first, second = self.draft, self.sd("tau_u"), self.sd("tau_v", 0.5)
        options = [("Uniform(-1, 1)", stats.uniform(-1, 2)), ("Uniform(0.97, 1)", stats.uniform(0.97, 0.03))]
        draft.parameter("rho", *pick(self.rng, options))
        draft.lines.append("[u[g], v[g]] ~ MvNormal([0, 0], sd=[tau_u, tau_v], corr=rho)")

        def mean(values):
            return column(values, "rho") * second(values) / first(values) * values["u"]

        def sd(values):
            return second(values) * np.sqrt(1 - column(values, "rho") ** 2)

        self.add("u", "u[g]", g, lambda v: 0, first, self.rng.normal(0, first(draft.truth), g.max() + 1))
        self.add("v", "v[g] * x", g, mean, sd, self.rng.normal(mean(draft.truth), sd(draft.truth)), x)

    def process(self, kind, g):
        draft, count = self.draft, g.max() + 1
        gaps = pick(self.rng, [np.ones(count), self.rng.geometric(0.3, count).astype(float)])
        draft.data["t"], follows = np.cumsum(gaps)[g], np.arange(count) > 0
        tau = self.sd("tau_u", float(f"{gaps.sum() ** -0.5:.2g}") if kind == "walk" else 1.0)
        if kind == "walk":
            draft.lines.append("u[t] ~ RandomWalk(tau_u)")
            steps = np.where(
                follows, gaps, 2.0**-60 * min(1, gaps[1:].min())
            )  # the fit's own stand-in for a start at 0
            carry, sd = lambda v: 1.0 * follows, lambda v: tau(v) * np.sqrt(steps)
        else:
            options = [("Uniform(-1, 1)", stats.uniform(-1, 2)), ("Beta(30, 1.5)", stats.beta(30, 1.5))]
            draft.parameter("rho", *pick(self.rng, options))
            draft.lines.append("u[t] ~ AR1(rho, tau_u)")
            carry, sd = lambda v: follows * column(v, "rho") ** gaps, lambda v: tau(v) * np.sqrt(1 - carry(v) ** 2)
        truth, last = self.rng.normal(0, sd(draft.truth)), 0.0
        for place, share in enumerate(carry(draft.truth)):
            truth[place] = last = truth[place] + share * last
        self.add("u", "u[t]", g, lambda v: carry(v) * np.roll(v["u"], 1, axis=-1), sd, truth)


def multilevel(rng):
    draft, family, layout = Draft(rng), pick(rng, _OUTCOMES), pick(rng, LAYOUTS)
    most = 2500 if rng.random() < 0.08 else 80
    groups = round(number(rng, 2 if most < 100 else 300, most))
    groups = min(groups + 18, 400 if family != "normal" else most) if layout in ("walk", "ar1") else groups
    g = np.repeat(np.arange(groups), rng.integers(1, pick(rng, [2, 4, 8, 8 if groups > 100 else 25]), groups))
    x = draft.data["x"] = covariates(rng, len(g), 1, tied=rng.random() < 0.3)[:, 0]
    rare = family in ("logit", "binomial", "poisson") and rng.random() < 0.3  # which leaves groups of all zeros
    draft.parameter("a", *(("Normal(-3, 0.7)", stats.norm(-3, 0.7)) if rare else coefficient(rng, 1)))
    draft.parameter("b", *coefficient(rng, 0.5))
    effects = _Effects(draft, family)
    if layout in ("walk", "ar1"):
        effects.process(layout, g)
    elif layout == "slopes":
        draft.data["g"] = g
        effects.correlated(g, x)
    else:
        draft.data["g"] = g
        effects.independent("u", "g", g)
        levels = round(number(rng, 2, 30))
        if layout == "nested":
            h = draft.data["h"] = rng.integers(min(levels, 4), size=len(g))
            effects.independent("v", "g, h", g * 4 + h)
        elif layout != "intercepts":
            h = draft.data["h"] = rng.integers(levels, size=len(g)) + (layout == "disconnected") * levels * (g % 2)
            effects.independent("v", "h", h)

    def predictor(values):
        return column(values, "a") + column(values, "b") * x + sum(part(values) for part in effects.parts)

    outcome = observe(draft, family, " + ".join(["a + b * x", *effects.texts]), predictor(draft.truth), free_scale=0.8)

    def log_likelihood(values):
        return sum(prior(values) for prior in effects.priors) + outcome.log_rows(predictor(values), values).sum(axis=-1)

    return draft.case(log_likelihood)
