"""Prior elicitation: the member of a family that has given quantiles or moments.

The misses are minimised by nonlinear least squares, from several starts suggested by the method of moments.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri, ndtri_exp

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.arrays import Array
from propto.errors import ProptoError
from propto.families import Domain, Family, Spelling
from propto.model.distributions.distribution import Standard, WithTails

_MET = 1e-7  # in normal scores for a quantile, and relatively for a moment
_STARTS = 12
_WORTH: dict[str, Callable[..., Expr]] = {
    "Beta": lambda alpha, beta: alpha + beta,
    "Gamma": lambda shape, rate: rate,
}  # in Bernoulli or Poisson rows


@dataclass(frozen=True)
class Beliefs:
    quantiles: Mapping[float, float]
    mean: float | None = None
    sd: float | None = None
    rows: float | None = None

    @property
    def count(self) -> int:
        return len(self.quantiles) + sum(each is not None for each in (self.mean, self.sd, self.rows))

    @property
    def centre(self) -> float:
        return self.mean if self.mean is not None else float(np.mean(list(self.quantiles.values()) or [1.0]))

    @property
    def spread(self) -> float:
        """Roughly, the sd."""
        points = {**({} if self.mean is None else {0.5: self.mean}), **self.quantiles}
        width = np.ptp(list(points.values())) / np.ptp(ndtri(list(points))) if len(points) > 1 else 0.0
        return self.sd or float(width) or abs(self.centre) or 1.0


def written(family: Family, arguments: Mapping[str, float]) -> str:
    return f"{family.name}({', '.join(f'{name}={number_text(value)}' for name, value in arguments.items())})"


def number_text(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


def elicited(family: Family, beliefs: Beliefs, fixed: Mapping[str, float]) -> dict[str, float]:
    """All the arguments, by keyword. Refuses beliefs that no member meets, or that several do."""
    spelling = _spelling(family, fixed)
    if beliefs.count < len(spelling.keywords) - len(fixed):
        fixed = {**family.defaults, **fixed}
    free = [name for name in spelling.keywords if name not in fixed]
    if whole := [name for name in free if spelling.keywords[name].whole]:
        raise ProptoError(f"In {family.name}, {whole[0]} is a whole number, which you must give, as in {whole[0]}=10.")
    if not 0 < len(free) <= beliefs.count:
        raise ProptoError(
            f"{family.name} has {len(free)} arguments to find, so it needs as many beliefs (quantiles, mean=, sd= or "
            f"rows=), and has {beliefs.count}. You may also fix an argument by its keyword."
        )
    with np.errstate(all="ignore"):
        return _Matching(family, spelling, beliefs, fixed, free).only_solution()


def _spelling(family: Family, fixed: Mapping[str, float]) -> Spelling:
    spelling = next((each for each in family.spellings if fixed.keys() <= each.keywords.keys()), None)
    if spelling is None:
        known = ", ".join(family.spellings[0].keywords)
        raise ProptoError(f"{family.name} cannot take {' and '.join(fixed)}. Its arguments are {known}.")
    for name, value in fixed.items():
        if not _is_in(spelling.keywords[name], value):
            raise ProptoError(f"In {family.name}, {name} must be {spelling.keywords[name].words}, but it is {value:g}.")
    return spelling


def _is_in(domain: Domain, value: float) -> bool:
    on_open_end = (domain.open_lower and value == domain.lower) or (domain.open_upper and value == domain.upper)
    return domain.lower <= value <= domain.upper and not on_open_end and not (domain.whole and value % 1)


class _Matching:
    """Works in coordinates that range over the whole line."""

    def __init__(
        self, family: Family, spelling: Spelling, beliefs: Beliefs, fixed: Mapping[str, float], free: list[str]
    ) -> None:
        self._family, self._domains, self._beliefs, self._fixed, self._free = (
            family,
            spelling.keywords,
            beliefs,
            fixed,
            free,
        )
        arguments = spelling.convert(*[build.symbol(name, each.lower >= 0) for name, each in self._domains.items()])
        member = (WithTails if family.log_cdf else Standard)(family, build.symbol("#x"), arguments)
        self._program = compiled(*self._tails(member), *self._moments(member))

    def _tails(self, member: Standard) -> list[Expr]:
        if self._beliefs.quantiles and (member.family.integer or not member.family.log_cdf):
            raise ProptoError(f"Quantiles do not determine a {member.family.name}. Give mean= and sd= instead.")
        points = [(q, build.exact(x)) for q, x in self._beliefs.quantiles.items()]
        return [member.log_cdf(x) if q < 0.5 else member.log_sf(x) for q, x in points]

    def _moments(self, member: Standard) -> list[Expr]:
        beliefs, name, misses = self._beliefs, member.family.name, []
        if beliefs.mean is not None:
            positive = member.lower.nonnegative and beliefs.mean > 0
            ratio = member.mean / build.exact(beliefs.mean) if positive else None
            misses.append(build.call("log", ratio) if ratio else (member.mean - beliefs.mean) / beliefs.spread)
        if beliefs.sd is not None:
            if member.variance is None:
                raise ProptoError(f"{name} has no formula for its sd, so it cannot be found from one.")
            misses.append(build.call("log", member.variance) / 2 - np.log(beliefs.sd))
        if beliefs.rows is not None:
            if name not in _WORTH:
                raise ProptoError(
                    f"rows= is for a Beta prior on a chance, or a Gamma prior on a Poisson rate. For {name}, give sd=: "
                    "a prior on a mean that is worth m rows has the sd of one row over sqrt(m)."
                )
            misses.append(build.call("log", _WORTH[name](*member.arguments) / beliefs.rows))
        return misses

    def _misses(self, arguments: Mapping[str, Array | float]) -> Array:
        values = np.array(np.broadcast_arrays(*self._program(arguments), *arguments.values())[: self._beliefs.count])
        for place, q in enumerate(self._beliefs.quantiles):
            values[place] = ndtri_exp(values[place]) - ndtri(min(q, 1 - q))
        return np.asarray(np.nan_to_num(np.arcsinh(values), nan=1e3, posinf=1e3, neginf=-1e3))

    def _arguments(self, point: Array) -> dict[str, Array | float]:
        found: dict[str, Array | float] = dict(self._fixed)
        for name, u in zip(self._free, point, strict=True):
            domain = self._domains[name]
            found[name] = u if domain.lower < 0 else np.exp(u) if domain.upper > 1 else expit(u)
        return {name: found[name] for name in self._domains}

    def _guesses(self, domain: Domain) -> Array:
        """Matching moments gives most families' arguments as one of these."""
        c, s = np.float64(self._beliefs.centre), np.float64(self._beliefs.spread)
        if domain.lower < 0:
            guesses = np.array([c, c - s, c + s, c - 9 * s, c + 9 * s, np.log(c), *(np.log(c) - [1, 4])])
        else:
            total = c * (1 - c) / s**2
            sizes = [c, s, s / c, c / s, c / s**2, (c / s) ** 2, c**3 / s**2, 1 / c, c * total, (1 - c) * total]
            sizes += [c - s, c + s, c - 9 * s, c + 9 * s, c / 100, c * 100, *10.0 ** np.arange(-3, 3.1, 0.5)]
            guesses = np.log(sizes) if domain.upper > 1 else logit(sizes)
        return np.unique(guesses[np.isfinite(guesses)])

    def _attempts(self) -> list[Array]:
        from scipy.optimize import least_squares

        grid = np.array(list(itertools.product(*[self._guesses(self._domains[name]) for name in self._free])))
        order = np.argsort((self._misses(self._arguments(grid.T)) ** 2).sum(axis=0))
        starts = grid[order[np.unique(np.geomspace(1, len(order) // 3 + 1, _STARTS).astype(int)) - 1]]
        in_logs = self._family.name == "LogNormal"
        units = np.array(
            [self._beliefs.spread if self._domains[n].lower < 0 and not in_logs else 1 for n in self._free]
        )

        def from_start(start: Array) -> Array:
            found = least_squares(
                lambda step: self._misses(self._arguments(start + step * units)),
                np.zeros(len(start)),
                jac="3-point",
                xtol=1e-14,
                ftol=1e-14,
                gtol=None,
                max_nfev=100,
            )
            return np.asarray(start + found.x * units)

        return [from_start(start) for start in starts]

    def only_solution(self) -> dict[str, float]:
        members = [{name: float(value) for name, value in self._arguments(u).items()} for u in self._attempts()]
        members.sort(key=self._worst)
        best, name = members[0], self._family.name
        if self._worst(best) > _MET:
            nearest = f" The nearest is {written(self._family, _rounded(best, 4))}." if self._worst(best) < 0.3 else ""
            raise ProptoError(f"No {name} meets these beliefs.{nearest} Change one, or try another family.")
        for other in (each for each in members if self._worst(each) < _MET):
            if not np.allclose(list(other.values()), list(best.values()), rtol=1e-3, atol=1e-6 * self._beliefs.spread):
                both = " and ".join(written(self._family, _rounded(each, 6)) for each in (best, other))
                raise ProptoError(f"These beliefs do not determine a {name}: {both} both meet them. Add another.")
        return next((each for digits in (10, 13) if self._worst(each := self._tidy(best, digits)) < _MET), best)

    def _tidy(self, arguments: dict[str, float], digits: int) -> dict[str, float]:
        """Rounded, and with a location that is only rounding error made 0."""
        noise = {
            n for n in self._free if self._domains[n].lower < 0 and abs(arguments[n]) < 1e-11 * self._beliefs.spread
        }
        return _rounded(arguments, digits) | dict.fromkeys(noise, 0.0)

    def _worst(self, arguments: Mapping[str, float]) -> float:
        return float(np.abs(self._misses({name: np.float64(value) for name, value in arguments.items()})).max())


def _rounded(arguments: Mapping[str, float], digits: int) -> dict[str, float]:
    return {name: float(f"{value:.{digits}g}") for name, value in arguments.items()}
