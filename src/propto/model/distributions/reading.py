"""A distribution's syntax to a `Distribution`, with what it requires of its arguments."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call, where
from propto.algebra.logs import ln, log_sum
from propto.algebra.node import Expr
from propto.families import FAMILIES
from propto.families.family import INTEGER, NONNEGATIVE, PROBABILITY, REAL, Domain
from propto.language import written
from propto.language.syntax import Call
from propto.model.distributions import ordinal, signatures
from propto.model.distributions.compound import Mixture, NextInOrder, Shifted, Truncated
from propto.model.distributions.distribution import Custom, Distribution, Periodic, Point, Standard, WithTails
from propto.model.distributions.requirements import TOTAL, Check, Order
from propto.model.expressions import Translator
from propto.model.scope import Scope

_LONGEST_SHOWN = 120


class Vague(NamedTuple):
    """A prior that is worked out from the rest of the model."""

    log_density: Expr = ZERO
    lower: Expr = MINUS_INF
    upper: Expr = INF


def title(node: Call) -> str:
    text = written(signatures.shown(node))
    return text if len(text) <= _LONGEST_SHOWN else f"{node.name}(...)"


class Reader:
    """Reads the distribution of one variable, and collects its requirements."""

    def __init__(
        self,
        names: Translator,
        variable: Expr,
        observed: bool,
        component: tuple[int, int] | None = None,
        jeffreys: Vague | None = None,
        previous: Expr | None = None,
    ) -> None:
        """`component` is the variable's place in a vector, and the vector's size. `previous` is the one before it."""
        self._previous = previous
        self._names, self._variable, self._observed = names, variable, observed
        self._component, self._jeffreys = component, jeffreys or Vague()
        self.requirements: list[Check | Order] = []
        self.totals: list[Expr] = []

    def read(self, node: Call) -> Distribution:
        """The distribution of a spelt-out call. That of a censored variable is that of its real value."""
        match node.name:
            case "Censored":
                return self.read(signatures.inner(node)[0])
            case "Point":
                return Point(self._variable, self._argument(node, "value", REAL))
            case "Choice":
                return self._choice(node)
            case "Categorical":
                return self.categorical(self.chances(node))
            case "OrderedLogistic":
                chances = self.chances(node)
                return self.categorical(chances, self.numbers(node, len(chances)))
            case "ZeroInflated":
                p, counts = self._argument(node, "p", PROBABILITY), self._components(node)
                return Mixture([p, 1 - p], [Point(self._variable, ZERO), *counts])
            case "Shifted":
                return self._shifted(node)
            case "Ordered":
                return self._ordered(node)
            case "Mixture":
                return self._mixture(node)
            case "Truncated":
                return self._truncated(node)
            case "RandomWalk" | "AR1" | "Smooth":
                raise node.place.error(
                    f"{node.name} can only be the whole prior of a parameter, as in level[time] ~ {title(node)}. "
                    "Add that parameter to the mean of what is observed."
                )
            case "Density" | "Mass" | "Flat" | "Jeffreys":
                return self._custom(node, *self._bounds(node))
        return self._standard(node)

    def _scalar(self, node: Call, keyword: str) -> Expr:
        argument = node.keywords[keyword]
        if self._component is None:
            return self._names.scalar(argument)
        value, (place, size) = self._names.value(argument), self._component
        if isinstance(value, Expr):
            return value
        if len(value) != size or not isinstance(entry := value[place], Expr):
            raise argument.place.error(f"with size={size}, {keyword} must be one number or a list of {size}.")
        return entry

    def _argument(self, node: Call, keyword: str, domain: Domain) -> Expr:
        value = self._scalar(node, keyword)
        needs = f"in {title(node)}, {keyword} must be {domain.words}"
        self.requirements.append(Check(value, domain, needs, node.keywords[keyword].place))
        return value

    def _order(self, node: Call, values: Mapping[str, Expr], small: str, large: str, strict: bool) -> None:
        needs = f"in {title(node)}, {small} must be {'below' if strict else 'at most'} {large}"
        self.requirements.append(Order(values[small], values[large], strict, needs, node.place))

    def _standard(self, node: Call) -> Distribution:
        family, spelling = FAMILIES[node.name], signatures.spelling_of(node)
        values = {keyword: self._argument(node, keyword, domain) for keyword, domain in spelling.keywords.items()}
        for small, large in family.ordered:
            self._order(node, values, small, large, strict=not family.integer)
        for small, large in family.at_most:
            self._order(node, values, small, large, strict=False)
        kind = WithTails if family.log_cdf else Periodic if family.periodic and self._observed else Standard
        return kind(family, self._variable, spelling.convert(*values.values()))

    def _bounds(self, node: Call) -> tuple[Expr, Expr]:
        ends = {"lower": MINUS_INF, "upper": INF}
        for keyword in ends:
            if keyword in node.keywords and self._scalar(node, keyword) is not ends[keyword]:
                ends[keyword] = self._argument(node, keyword, REAL)
        if ends["lower"] is not MINUS_INF and ends["upper"] is not INF:
            self._order(node, ends, "lower", "upper", strict=not _may_be_discrete(node))
        return ends["lower"], ends["upper"]

    def _custom(self, node: Call, lower: Expr, upper: Expr) -> Distribution:
        if node.name == "Jeffreys":
            lower, upper = call("max", lower, self._jeffreys.lower), call("min", upper, self._jeffreys.upper)
        if "expr" in node.keywords:
            log_density = self._log_of_density(node, lower, upper)
        elif self._observed:
            raise node.place.error(f"{node.name} can only be a prior, but the data supply {self._variable}.")
        elif node.name == "Flat" and lower is not MINUS_INF and upper is not INF:
            return WithTails(FAMILIES["Uniform"], self._variable, (lower, upper))
        else:
            log_density = self._jeffreys.log_density if node.name == "Jeffreys" else ZERO
        custom = Custom(self._variable, log_density, lower, upper, node.name == "Mass", given=self._observed)
        self.totals += [custom.log_total] if self._observed else []
        return custom

    def _log_of_density(self, node: Call, lower: Expr, upper: Expr) -> Expr:
        density, x = self._scalar(node, "expr"), self._variable
        if density is ZERO:
            raise node.place.error("this density is 0 everywhere.")
        inside = call("and", call("le", lower, x), call("le", x, upper))
        needs = f"in {title(node)}, the density must be {NONNEGATIVE.words}"
        self.requirements.append(Check(where(inside, density, 0), NONNEGATIVE, needs, node.keywords["expr"].place))
        return ln(density)

    def _truncated(self, node: Call) -> Distribution:
        lower, upper = self._bounds(node)
        (whole,) = signatures.inner(node)
        while whole.name == "Truncated" or (whole.name in _NORMALISED_HERE and not self._observed):
            inner_lower, inner_upper = self._bounds(whole)
            lower, upper = call("max", lower, inner_lower), call("min", upper, inner_upper)
            if whole.name != "Truncated":  # so an improper prior can be truncated to a proper one
                return self._custom(whole, lower, upper)
            (whole,) = signatures.inner(whole)
        if lower is MINUS_INF and upper is INF:
            return self.read(whole)
        if lower is MINUS_INF or upper is INF:
            self.refuse_angle(node)
        law = self.read(whole)
        if self._observed and isinstance(law, Standard) and self._can_drift(law.arguments, lower.free | upper.free):
            law = law.seen_between(lower, upper)
        return Truncated(law, lower, upper)

    def _can_drift(self, arguments: tuple[Expr, ...], in_bounds: frozenset[str]) -> bool:
        """Whether a location and a scale are both unknown, and are the same in every row, as the bounds are."""
        if not isinstance(self._names, Scope):  # a new row's law, at known values
            return False
        unknown = all(each.free - self._names.data.keys() for each in arguments)
        return unknown and self._names.columns.isdisjoint(in_bounds.union(*[each.free for each in arguments]))

    def refuse_angle(self, node: Call) -> None:
        if self._observed and any(
            each.name in FAMILIES and FAMILIES[each.name].periodic for each in signatures.nested(node)
        ):
            raise node.place.error("an observed angle is periodic, so an arc of it needs both of its ends.")

    def _weights(self, node: Call, keyword: str, count: int) -> tuple[Expr, ...]:
        weights = self.probabilities(node, keyword)
        if len(weights) != count:
            raise node.keywords[keyword].place.error(
                f"{node.name} has {count} components, but {len(weights)} {keyword}."
            )
        return weights

    def probabilities(self, node: Call, keyword: str) -> tuple[Expr, ...]:
        place, weights = node.keywords[keyword].place, self._names.vector(node.keywords[keyword])
        what = "probabilities" if keyword == "p" else keyword
        needs = f"in {title(node)}, each of the {what} must be {PROBABILITY.words}"
        self.requirements += [Check(weight, PROBABILITY, needs, place) for weight in weights]
        if weights not in self._names.simplices:
            needs = f"in {title(node)}, the total of the {what} must be 1"
            self.requirements.append(Check(build.add(*weights), TOTAL, needs, place))
        return weights

    def chances(self, node: Call) -> tuple[Expr, ...]:
        """Of the categories of a `Categorical` or an `OrderedLogistic`."""
        if "p" in node.keywords:
            return self.probabilities(node, "p")
        if "logit" in node.keywords:
            logits = self._finite_values(node, "logit")
            return tuple(build.exp(logit - log_sum(logits)) for logit in logits)
        eta, cuts = self._argument(node, "eta", REAL), self._finite_values(node, "cut")
        needs = f"in {title(node)}, each cutpoint must be below the next"
        self.requirements += [Order(a, b, True, needs, node.keywords["cut"].place) for a, b in pairwise(cuts)]
        return tuple(map(build.exp, ordinal.log_chances(eta, cuts)))

    def numbers(self, node: Call, count: int) -> list[Expr]:
        """Those of an `OrderedLogistic`'s categories: as they are given, or as the model has found them."""
        known = self._names.labels.get(ordinal.scale_of(node))
        numbers = ordinal.given_numbers(node) or known or ordinal.numbers_in(node, "", (), count)
        if len(numbers) != count:
            raise node.place.error(f"{count - 1} cutpoints make {count} categories, but labels= has {len(numbers)}.")
        return ordinal.values_of(numbers)

    def categorical(self, chances: Sequence[Expr], values: Sequence[Expr] = ()) -> Distribution:
        """That of the categories' values, or else of their positions."""
        values = values or [build.const(code) for code in range(len(chances))]
        return Mixture(chances, [Point(self._variable, value) for value in values])

    def _finite_values(self, node: Call, keyword: str) -> tuple[Expr, ...]:
        values = self._names.vector(node.keywords[keyword])
        needs = f"in {title(node)}, each {_ONE_OF[keyword]} must be {REAL.words}"
        self.requirements += [Check(value, REAL, needs, node.keywords[keyword].place) for value in values]
        return values

    def _of_families(self, node: Call, variable: Expr, component: tuple[int, int] | None) -> Distribution:
        """The distribution inside, which must be made of named ones."""
        for each in signatures.nested(node):
            if each.name in _NORMALISED_HERE or (each.name in FAMILIES and FAMILIES[each.name].periodic):
                raise each.place.error(f"{node.name} cannot take {each.name}. Use a family such as Normal.")
        reader = Reader(self._names, variable, self._observed, component)
        law = reader.read(signatures.inner(node)[0])
        self.requirements += reader.requirements
        if not law.pieces:
            raise node.place.error("the bounds leave no possible value.")
        return law

    def _shifted(self, node: Call) -> Distribution:
        law = self._of_families(node, build.symbol(f"{self._variable.name} unshifted`"), self._component)
        by = self._argument(node, "by", INTEGER if any(piece.kind == "integer" for piece in law.pieces) else REAL)
        return Shifted(self._variable, law, by)

    def _ordered(self, node: Call) -> Distribution:
        assert self._component is not None
        (place, size), law = self._component, self._of_families(node, self._variable, None)
        if any(piece.kind != "continuous" for piece in law.pieces):
            raise node.place.error("Ordered needs a continuous distribution, since a discrete one has ties.")
        return NextInOrder(law, size - place, self._previous)

    def _choice(self, node: Call) -> Distribution:
        values = self._finite_values(node, "values")
        probs = self._weights(node, "probs", len(values)) if "probs" in node.keywords else None
        return Mixture(probs or [ONE / len(values)] * len(values), [Point(self._variable, value) for value in values])

    def _mixture(self, node: Call) -> Distribution:
        components = self._components(node)
        return Mixture(self._weights(node, "weights", len(components)), components)

    def _components(self, node: Call) -> list[Distribution]:
        components = [self.read(each) for each in signatures.inner(node)]
        for component, each in zip(components, signatures.inner(node), strict=True):
            if each.name == "Flat" and isinstance(component, Custom):
                raise each.place.error("this component is improper, so its weight has no meaning. Give it bounds.")
        return components


_NORMALISED_HERE = ("Density", "Mass", "Flat", "Jeffreys")
_ONE_OF = {"values": "of the values", "logit": "logit", "cut": "cutpoint"}
_WITH_ATOMS = ("Mass", "Point", "Choice", "Categorical", "OrderedLogistic", "ZeroInflated")


def _may_be_discrete(node: Call) -> bool:
    names = [each.name for each in signatures.nested(node)]
    return any(name in _WITH_ATOMS or (name in FAMILIES and FAMILIES[name].integer) for name in names)
