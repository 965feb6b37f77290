"""A law as a frozen SciPy distribution."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from propto import laws
from propto.api.marginal.frozen_law import FrozenLaw
from propto.arrays import Array
from propto.errors import ProptoError
from propto.laws.law import Law
from propto.laws.repeated import Repeated


def _named(law: Law) -> tuple[Any, list[Array], Any, Any] | None:
    """SciPy's family, its shapes, its location and its scale."""
    match law:
        case Repeated():
            return _named(law.law.take(law.kinds))
        case laws.Affine() if (law.scale > 0).all() and (inner := _named(law.law)):
            return inner[0], inner[1], law.shift + law.scale * inner[2], law.scale * inner[3]
        case laws.Normal():
            return stats.norm, [], law.loc, law.scale
        case laws.StudentT():
            return stats.t, [law.df], law.loc, law.scale
        case laws.Beta() | laws.BetaPrime():
            return stats.beta if isinstance(law, laws.Beta) else stats.betaprime, [law.alpha, law.beta], 0.0, 1.0
        case laws.PowerGamma():
            family = {1.0: stats.gamma, -1.0: stats.invgamma}.get(law.power, stats.gengamma)
            shapes = [law.shape, *[np.full(law.size, law.power)] * (family is stats.gengamma)]
            return family, shapes, 0.0, law.rate ** (-1 / law.power)
        case laws.Ramp() | laws.PowerLaw():
            return _elementary(law)
    return None


def _elementary(law: laws.Ramp | laws.PowerLaw) -> tuple[Any, list[Array], Any, Any] | None:
    if isinstance(law, laws.PowerLaw):  # its slope is that of the density of log x
        return (stats.pareto, [-law.slope], 0.0, law.lower) if np.isinf(law.upper).all() else None
    if not law.slope.any():
        return stats.uniform, [], law.lower, law.upper - law.lower
    return (stats.expon, [], law.lower, -1 / law.slope) if np.isinf(law.upper).all() else None


def _backed(base: Any, marginal: FrozenLaw) -> Any:
    # SciPy makes a new instance in order to freeze one, so that the marginal must belong to the class.
    def asking(method: str) -> Any:
        return lambda _, x: getattr(marginal, method)(x)

    density = ("pdf", "logpdf") if base is stats.rv_continuous else ("pmf",)
    methods = {f"_{method}": asking(method) for method in (*density, "cdf", "sf", "ppf", "isf")}
    methods["_stats"] = lambda _: (marginal.mean(), marginal.var(), None, None)
    methods["_rvs"] = lambda _, size=None, random_state=None: marginal.rvs(size, random_state)
    methods["__reduce__"] = lambda _: (_backed, (base, marginal))
    lower, upper = marginal.support()
    return type("Posterior", (base,), methods)(a=lower, b=upper, name=marginal.name)


def frozen(marginal: FrozenLaw) -> Any:
    law = marginal.law
    if named := _named(law):
        family, shapes, loc, scale = named
        given = [each if marginal.query.keys else float(np.ravel(each)[0]) for each in (*shapes, loc, scale)]
        return family(*given[:-2], loc=given[-2], scale=given[-1])
    if marginal.query.keys:
        raise ProptoError(
            f"{marginal.name} is not one of SciPy's families, so only one group can be converted at a time. "
            "Pick one first, as in post[\"p['A']\"].to_scipy()."
        )
    if law.kind == "mixed":
        raise ProptoError(f"{marginal.name} has both point masses and a density, which SciPy cannot hold. Use rvs.")
    if law.kind == "continuous":
        return _backed(stats.rv_continuous, marginal)()
    values = law.atoms()[:, 0]
    values = np.unique(values[~np.isnan(values)])
    if not len(values):
        return _backed(stats.rv_discrete, marginal)()
    masses = marginal.pmf(values)
    if not abs(masses.sum() - 1) < 1e-9:
        raise ProptoError(f"{marginal.name} has too many values, not all whole, for SciPy to list. Use rvs.")
    return stats.rv_discrete(name=marginal.name, values=(values, masses))()
