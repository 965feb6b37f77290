"""The Dirichlet posterior of probabilities that total 1, whose log kernel is a sum of counts times their logs.

An expression of them is written in independent Beta variables, by merging the categories that it treats alike and
splitting the rest in two, again and again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.collect import affine_parts, separate
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import Environment, Program, cache_of
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conditional import Conditional
from propto.engines.conjugate.gaussian import listed
from propto.engines.span import Span
from propto.engines.step import Block, Step
from propto.kernel.ledger import group_index

_MOST_WRITTEN = 30  # components in a sum that stays an expression, or in a description


def dirichlet_block(
    components: Sequence[Expr], prior: Sequence[Expr], log_kernel: Expr, keys: tuple[str, ...], unknowns: frozenset[str]
) -> Dirichlet:
    """The posterior under this prior, which is not among the terms of `log_kernel`."""
    names = tuple(component.name for component in components)
    features = separate(log_kernel, frozenset(names))
    counts = [features.get(ln(component), ZERO) for component in components]
    parents = frozenset().union(*[alpha.free for alpha in prior]) & unknowns
    block = Dirichlet(names, [alpha + count for alpha, count in zip(prior, counts, strict=True)], parents, keys)
    gains = [call("lpoch", alpha, count) for alpha, count in zip(prior, counts, strict=True)]
    block.log_mass = build.add(*gains, -call("lpoch", build.add(*prior), build.add(*counts)))
    return block


class Dirichlet(Block):
    method = "closed form"
    may_be_improper = False

    def __init__(
        self, names: tuple[str, ...], alpha: list[Expr], parents: frozenset[str], keys: tuple[str, ...]
    ) -> None:
        self.names, self.parts, self.parents, self.keys = names, alpha, parents, keys
        self._places = {name: place for place, name in enumerate(names)}

    def in_group(self, alias: Callable[[str], str], own: Callable[[Expr], Expr]) -> Dirichlet:
        names, parents = tuple(map(alias, self.names)), frozenset(map(alias, self.parents))
        return Dirichlet(names, list(map(own, self.parts)), parents, ())

    @cached_property
    def _alpha(self) -> Program:
        return Program(self.parts)

    def _numbers(self, environment: Environment) -> Array:
        """Alpha, if it has neither parents nor groups."""
        return np.asarray(cache_of(environment).get(self, lambda: np.array(self._alpha(environment))))

    def describe(self, environment: Environment) -> str:
        name = self.names[0].partition("[")[0]
        if self.parents or self.keys:
            each = f" for each {' and '.join(self.keys)}" if self.keys else ""
            return f"{name} ~ Dirichlet{each}" + (f", given {listed(sorted(self.parents))}" if self.parents else "")
        alpha = [f"{value:.12g}" for value in self._numbers(environment)]
        return f"{name} ~ Dirichlet(alpha=[{', '.join(alpha) if len(alpha) <= _MOST_WRITTEN else listed(alpha)}])"

    def _total(self, places: Sequence[int]) -> Expr:
        if self.parents or self.keys or len(self.names) <= _MOST_WRITTEN:
            return build.add(*[self.parts[place] for place in places])
        return build.opaque(partial(self._summed, np.array(places)))

    def _summed(self, places: Array, environment: Environment) -> Any:
        return self._numbers(environment)[places].sum()

    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """Components that `e` treats alike are one category, and the categories are halved by independent Betas."""
        forms = affine_parts(e, frozenset(self.names) & e.free)
        alike = defaultdict(list)
        for name in sorted(e.free & self._places.keys(), key=self._places.__getitem__):
            alike[tuple(slopes.get(name, ZERO) for slopes, _ in forms.values())].append(self._places[name])
        if not alike:
            return e, []
        steps: list[Step] = []
        means = self._means(list(alike.items()), steps)
        others = np.delete(np.arange(len(self.names)), np.concatenate(list(alike.values()))).tolist()
        used = self._share([place for places in alike.values() for place in places], others, steps) if others else ONE
        values = {form: rest + used * mean for (form, (_, rest)), mean in zip(forms.items(), means, strict=True)}
        return build.rewrite(build.rewrite(e, values.get), partial(_without_factor, used)), steps

    def _means(self, kinds: list[tuple[tuple[Expr, ...], list[int]]], steps: list[Step]) -> Sequence[Expr]:
        """Each form's slope, averaged over these categories by their shares of their own total."""
        if len(kinds) == 1:
            return kinds[0][0]
        halves = kinds[: len(kinds) // 2], kinds[len(kinds) // 2 :]
        first, second = ([place for _, places in half for place in places] for half in halves)
        share = self._share(first, second, steps)
        pairs = zip(self._means(halves[0], steps), self._means(halves[1], steps), strict=True)
        return [a if a is b else share * a + (1 - share) * b for a, b in pairs]

    def _share(self, first: list[int], second: list[int], steps: list[Step]) -> Expr:
        share = build.symbol(f"{self.names[0]}#share{len(steps)}", nonnegative=True)
        log_kernel = (self._total(first) - 1) * ln(share) + (self._total(second) - 1) * ln(1 - share)
        span = Span(log_kernel, share, ZERO, ONE, False, self.parents)
        steps.append(Conditional(share, [span], (), self.parents, self.keys))
        return share

    @cached_property
    def _statistic(self) -> str:
        """The name of any array that has an entry for each group."""
        return next(e.name for alpha in self.parts for e in alpha.walk() if e.op == "at")

    def _alpha_at(self, environment: Environment, size: int) -> Array:
        """Shape (components, draws of its parents, groups)."""
        groups = len(environment[self._statistic]) if self.keys else 1
        given = {name: np.reshape(environment[name], (size, -1)) for name in self.parents}
        values = self._alpha({**environment, **given, group_index(self.keys).name: np.arange(groups)})
        return np.array([np.broadcast_to(value, (size, groups)) for value in values])

    def log_density(self, environment: Environment) -> Array:
        from scipy.special import gammaln

        shares = np.array([environment[name] for name in self.names])
        alpha = self._alpha_at(environment, shares.shape[1])
        logs = (alpha - 1) * np.log(shares.reshape(alpha.shape)) - gammaln(alpha)
        return np.asarray((gammaln(alpha.sum(axis=0)) + logs.sum(axis=0)).sum(axis=1))

    def draw(self, environment: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        alpha = self._alpha_at(environment, size)
        # In logs, since Gamma draws with a tiny shape can all underflow to 0.
        logs = np.log(generator.standard_gamma(alpha + 1)) - generator.standard_exponential(alpha.shape) / alpha
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        return dict(zip(self.names, shares if self.keys else shares[:, :, 0], strict=True))


def _without_factor(positive: Expr, e: Expr) -> Expr | None:
    """A comparison does not depend on a positive factor of both its sides."""
    if e.op in ("lt", "le") and all(side is ZERO or positive in side.factors for side in e.args):
        return call(e.op, *[side / positive for side in e.args])
    return None
