"""Jeffreys priors. With several parameters, each gets its own, with the others held fixed."""

import math
from collections.abc import Iterator

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, MINUS_ONE, ZERO, call
from propto.algebra.collect import separate
from propto.algebra.node import Expr, Intractable
from propto.algebra.solve import bounds
from propto.errors import ProptoError
from propto.model.distributions.fisher_information import log_information
from propto.model.distributions.reading import Vague
from propto.model.distributions.requirements import Check, Order, is_partial, names_in
from propto.model.interpretation import Interpretation


class Jeffreys:
    """The prior of one parameter, from the observed variables that it feeds."""

    def __init__(self, model: Interpretation, statement: str, name: str) -> None:
        self._model, self._name = model, name
        self._place = model.outline.calls[statement].place
        self._users = [user for user, each in model.requirements.items() if user != name and name in names_in(each)]
        self._varying = (model.known.parameters | model.scope.columns) - {name}
        if not self._users:
            raise self._refusal("no observed variable depends on it")
        if others := [user for user in self._users if user not in model.observations]:
            raise self._refusal(f"it feeds the prior of {others[0]}, and only a likelihood defines one")
        if vectors := [user for user in self._users if user not in model.distributions]:
            raise self._refusal(f"it is derived only from single numbers, and {vectors[0]} is a vector")

    def _refusal(self, reason: str) -> ProptoError:
        return self._place.error(f"{self._name} has no Jeffreys prior: {reason}. Write a prior with Flat or Density.")

    def support(self) -> Vague:
        """The values at which every argument is valid, as far as they can be solved for. `Range`s guard the rest."""
        ends: dict[str, list[Expr]] = {"lower": [MINUS_INF], "upper": [INF]}
        slacks = [
            slack for user in self._users for each in self._model.requirements[user] for slack in self._slacks(each)
        ]
        for side, end in (bound for slack in slacks for bound in bounds(slack, self._name) or ()):
            if end.free.isdisjoint(self._varying):
                ends[side].append(end)
        return Vague(ZERO, call("max", *ends["lower"]), call("min", *ends["upper"]))

    def _slacks(self, requirement: Check | Order) -> Iterator[Expr]:
        """Expressions that are not negative where the requirement is met."""
        if isinstance(requirement, Order):
            yield requirement.large - requirement.small
            return
        value, domain = requirement.value, requirement.domain
        if value.op == "where" and value.args[2] is ZERO:  # a user's density, within its bounds
            value = value.args[1]
        if domain.whole and self._name in value.free:
            raise self._refusal("it is a whole number, so the likelihood has no slope in it")
        yield from (part.args[0] for part in value.walk() if is_partial(part))
        if self._model.known.within(value, domain):
            return
        if math.isfinite(domain.upper):
            yield domain.upper - value
        if domain.lower == 0 and not value.nonnegative:  # a factor such as an exposure must itself not be negative
            signed = [f for f in value.factors if not f.nonnegative and (self._name in f.free or not f.free)]
            yield build.mul(*[1 / f if f.op == "pow" and f.args[1] is MINUS_ONE else f for f in signed])

    def log_density(self) -> Expr:
        first, *others = map(self._from_one, self._users)
        if any(other is not first for other in others):
            raise self._refusal(
                f"{' and '.join(self._users)} each give another, so it would depend on their numbers of rows"
            )
        return first

    def _from_one(self, user: str) -> Expr:
        symbol = self._model.parameters[self._name].symbol
        try:
            information = log_information(self._model.distributions[user], symbol)
        except Intractable as error:
            raise self._refusal(str(error)) from None
        if information is MINUS_INF:
            raise self._refusal(f"{user} holds no information about it")
        terms = separate(information, frozenset((self._name,)))
        log_density = build.add(*[c * feature / 2 for feature, c in terms.items() if self._name in feature.free])
        if entangled := sorted(log_density.free & self._varying):
            kind = "column" if entangled[0] in self._model.scope.columns else "parameter"
            raise self._refusal(
                f"its Fisher information depends on the {kind} {entangled[0]}, and not just by a factor"
            )
        return log_density
