"""nutpie on the multilevel jobs. Effects are non-centred, and likelihoods leave out their constants."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from peers_nutpie import Sampler


def sampler(model, *names):
    """Writing and compiling the model are timed. Another has been run first, so that imports are not."""

    def solve(data):
        compiled = Sampler(lambda: globals()[model](**data), lambda **_: {}, *names)
        compiled.compile(data)
        return compiled(data)

    solve.warm = lambda _: Sampler(lambda: pm.HalfNormal("x", 1), dict, "x").warm({})
    return solve


def _standard(name, column):
    """A standard normal for each label, and each row's place among them."""
    labels, place = np.unique(column, return_inverse=True)
    return pm.Normal(f"{name}_z", size=len(labels)), place


def _effects(name, sd, column):
    z, place = _standard(name, column)
    return pm.Deterministic(name, sd * z)[place]


def _line_by_group(a0, b0, sa, sb, rho, column, x):
    (first, place), (second, _) = _standard("a", column), _standard("b", column)
    a = pm.Deterministic("a", a0 + sa * first)
    b = pm.Deterministic("b", b0 + sb * (rho * first + pt.sqrt(1 - rho**2) * second))
    return a[place] + b[place] * x


def _walk(drift, year):
    steps = pm.Normal("steps", size=len(year) - 1) * np.sqrt(np.diff(year))
    return pm.Deterministic("level", drift * pt.concatenate([[0.0], pt.cumsum(steps)]))


def _linear(name, sd, *columns):
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float) @ pm.Normal(name, 0, sd, size=len(columns))


def _normal(y, mean, sd):
    pm.Potential("y", -len(y) * pt.log(sd) - ((y - mean) ** 2).sum() / (2 * sd**2))


def _binomial(y, logit, trials=1):
    pm.Potential("y", (y * logit - trials * pt.softplus(logit)).sum())


def _poisson(y, log_rate):
    pm.Potential("y", (y * log_rate - pt.exp(log_rate)).sum())


def sleep(subject, days, reaction):
    means, sds = (pm.Normal("a0", 250, 100), pm.Normal("b0", 0, 20)), (pm.HalfNormal("sa", 50), pm.HalfNormal("sb", 20))
    _normal(reaction, _line_by_group(*means, *sds, pm.Uniform("rho", -1, 1), subject, days), pm.HalfNormal("sigma", 50))


def river(year, flow):
    _normal(flow, pm.Normal("start", 1000, 300) + _walk(pm.HalfNormal("drift", 100), year), pm.HalfNormal("sigma", 200))


def herds(herd, period, animals, cases):
    fixed = pm.Normal("a", 0, 2.5) + sum(pm.Normal(f"b{n}", 0, 2.5) * (period == n) for n in (2, 3, 4))
    _binomial(cases, fixed + _effects("u", pm.HalfNormal("tau", 1), herd), animals)


def toenails(patient, treatment, month, severe):
    new = treatment == "terbinafine"
    _binomial(severe, _linear("b", 5, 1, new, month, new * month) + _effects("u", pm.HalfNormal("tau", 5), patient))


def aggression(person, item, anger, gender, behaviour, situation, would, **_):
    flags = gender == "M", behaviour == "scold", behaviour == "shout", situation == "self"
    effects = _effects("u", pm.HalfNormal("sp", 1), person) + _effects("v", pm.HalfNormal("si", 1), item)
    _binomial(would, _linear("b", 2.5, 1, (anger - 20) / 5, *flags) + effects)


def ticks(brood, location, year, height, ticks):
    levels = ("e", "sr", np.arange(len(ticks))), ("u", "sb", brood), ("v", "sl", location)
    effects = sum(_effects(name, pm.HalfNormal(sd, 1), column) for name, sd, column in levels)
    _poisson(ticks, _linear("b", 2.5, 1, year == 1996, year == 1997, (height - 462.24) / 100) + effects)


def contraception(district, children, age, urban, use):
    means, sds = [pm.Normal(name, 0, 2.5) for name in ("a0", "b0")], [pm.HalfNormal(name, 1) for name in ("sa", "sb")]
    rho = pm.Deterministic("R", 2 * pm.Beta("share", 2, 2) - 1)
    fixed = _linear("c", 1, age / 10, (age / 10) ** 2, children != "0")
    _binomial(use, fixed + _line_by_group(*means, *sds, rho, district, urban))


def short_tests(pupil, question, x, right):
    effects = _effects("u", pm.HalfNormal("sp", 2.5), pupil) + _effects("v", pm.HalfNormal("sq", 2.5), question)
    _binomial(right, pm.Normal("a", 0, 2.5) + pm.Normal("b", 0, 2.5) * x + effects)


def disasters(year, disasters):
    _poisson(disasters, pm.Normal("a", 1, 1) + _walk(pm.HalfNormal("drift", 0.3), year))
