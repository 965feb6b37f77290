"""The normal law and Student's t."""

import numpy as np
from scipy import special

from propto.arrays import Array, Numbers
from propto.laws.named.base import Named
from propto.numerics.special.stirling import HALF_LOG_TAU, log_gamma_ratio

_FAR = 1e100  # from here a t's tail is a pure power, and soon its square overflows


class Normal(Named):
    def __init__(self, mean: Numbers, sd: Numbers) -> None:
        self.loc, self.scale = self._hold(mean, sd)

    def support(self) -> tuple[Array, Array]:
        return self._between(-np.inf, np.inf)

    def logpdf(self, x: Array) -> Array:
        return np.asarray(-0.5 * ((x - self.loc) / self.scale) ** 2 - (np.log(self.scale) + HALF_LOG_TAU))

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(special.ndtr((self.loc - x if upper else x - self.loc) / self.scale))

    def _quantile(self, q: Array, upper: bool) -> Array:
        offset: Array = self.scale * special.ndtri(q)
        return self.loc - offset if upper else self.loc + offset

    def mean(self) -> Array:
        return self.loc

    def var(self) -> Array:
        return self.scale**2

    def mode(self) -> Array:
        return self.loc

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return self.loc + self.scale * generator.standard_normal((*shape, self.size))


class StudentT(Named):
    def __init__(self, df: Numbers, loc: Numbers, scale: Numbers) -> None:
        self.df, self.loc, self.scale = self._hold(df, loc, scale)

    def support(self) -> tuple[Array, Array]:
        return self._between(-np.inf, np.inf)

    def logpdf(self, x: Array) -> Array:
        return np.asarray(_log_density(self.df, (x - self.loc) / self.scale) - np.log(self.scale))

    def _tail(self, x: Array, upper: bool) -> Array:
        t = (self.loc - x if upper else x - self.loc) / self.scale
        tail: Array = special.stdtr(self.df, t)
        far = np.abs(t) > _FAR
        if not far.any():
            return tail
        beyond = np.where(np.isinf(t), 0.0, np.exp(_log_density(self.df, t) + np.log(np.abs(t)) - np.log(self.df)))
        return np.where(far, np.where(t < 0, beyond, 1 - beyond), tail)

    def _quantile(self, q: Array, upper: bool) -> Array:
        df = self.df[:1] if self.size > 1 and (self.df == self.df[0]).all() else self.df
        standard = StudentT(df, np.zeros(len(df)), np.ones(len(df)))
        offset: Array = self.scale * standard._checked(special.stdtrit(df, q), q, False)
        return self.loc - offset if upper else self.loc + offset

    def mean(self) -> Array:
        return np.where(self.df > 1, self.loc, np.nan)

    def var(self) -> Array:
        return np.where(self.df > 2, self.scale**2 * self.df / (self.df - 2), np.inf)

    def mode(self) -> Array:
        return self.loc

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return np.asarray(self.loc + self.scale * generator.standard_t(self.df, (*shape, self.size)))


def _log_density(df: Array, t: Array) -> Array:
    spread = np.where(np.abs(t) > _FAR, 2 * np.log(np.abs(t)) - np.log(df), np.log1p(t * t / df))
    return np.asarray(log_gamma_ratio(df / 2, 0.5) - HALF_LOG_TAU - (df + 1) / 2 * spread)
