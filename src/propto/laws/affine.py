"""A law shifted and scaled."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto.arrays import Array, Numbers
from propto.caching import cached_property
from propto.laws.law import Law
from propto.laws.sorted_columns import SLACK, pick, search


class Affine(Law):
    """The law of shift + scale * x, for a scale of either sign."""

    def __init__(self, law: Law, shift: Numbers, scale: Numbers) -> None:
        self.size = np.broadcast(shift, scale, np.empty(law.size)).size
        self.law, self.kind = law, law.kind
        self.shift, self.scale = np.full(self.size, shift, dtype=float), np.full(self.size, scale, dtype=float)

    def take(self, members: Array) -> Affine:
        return Affine(self.law.at(members), self.shift[members], self.scale[members])

    def forward(self, inner: Array) -> Array:
        return np.asarray(self.shift + self.scale * inner)

    def forward_interval(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        ends = self.forward(lower), self.forward(upper)
        return np.minimum(*ends), np.maximum(*ends)

    @cached_property
    def _inner_atoms(self) -> Array:
        return np.sort(self.law.atoms(), axis=0)

    def _backward(self, x: Array) -> Array:
        """The inner value. The image of an atom goes back to that very atom, whatever the rounding."""
        inner: Array = (x - self.shift) / self.scale
        if self.kind == "continuous":
            return inner
        atoms, nearby = self._inner_atoms, [np.round(inner)]
        if len(atoms):
            place = search(atoms, inner)
            nearby = [pick(atoms, place), pick(atoms, np.maximum(place - 1, 0))]
        for atom in nearby:
            inner = np.where(self.forward(atom) == x, atom, inner)
        return inner

    def _by_sign(self, kept: Callable[[Array], Array], mirrored: Callable[[Array], Array], at: Array) -> Array:
        negative = self.scale < 0
        if not negative.any():
            return kept(at)
        return mirrored(at) if negative.all() else np.where(negative, mirrored(at), kept(at))

    def support(self) -> tuple[Array, Array]:
        return self.forward_interval(*self.law.support())

    def logpdf(self, x: Array) -> Array:
        inner = (x - self.shift) / self.scale
        for end in self.law.support():
            inner = np.where(self.forward(end) == x, end, inner)
        return np.asarray(self.law.logpdf(inner) - np.log(np.abs(self.scale)))

    def pmf(self, x: Array) -> Array:
        return self.law.pmf(self._backward(x))

    def atoms(self) -> Array:
        return self.forward(self.law.atoms())

    def cdf(self, x: Array) -> Array:
        return self._by_sign(self.law.cdf, lambda inner: self.law.sf(self._just_below(inner)), self._backward(x))

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        if self.kind != "continuous":
            return super().cdf_and_pdf(x)
        below, density = self.law.cdf_and_pdf(self._backward(x))
        return np.where(self.scale < 0, 1 - below, below), density / np.abs(self.scale)

    def sf(self, x: Array) -> Array:
        return self._by_sign(self.law.sf, lambda inner: self.law.cdf(self._just_below(inner)), self._backward(x))

    def _just_below(self, inner: Array) -> Array:
        return inner if self.kind == "continuous" else np.nextafter(inner, -np.inf)

    @property
    def _past_step(self) -> float:
        """In the mirror, a probability that is exactly at a step belongs to the value on its other side."""
        return 0.0 if self.kind == "continuous" else 3 * SLACK

    def ppf(self, q: Array) -> Array:
        return self.forward(self._by_sign(self.law.ppf, lambda p: self.law.isf(p * (1 - self._past_step)), q))

    def isf(self, q: Array) -> Array:
        def mirrored(p: Array) -> Array:
            return self.law.ppf(p + np.minimum(p * self._past_step, (1 - p) / 2))

        return self.forward(self._by_sign(self.law.isf, mirrored, q))

    def mean(self) -> Array:
        return self.forward(self.law.mean())

    def var(self) -> Array:
        return np.asarray(self.scale**2 * self.law.var())

    def mode(self) -> Array | None:
        inner = self.law.mode()
        return None if inner is None else self.forward(inner)

    def landmarks(self) -> Array:
        return self.forward(self.law.landmarks())

    def single_peaked(self) -> bool:
        return self.law.single_peaked()

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return self.forward(self.law.draw_for(self.size, shape, generator))
