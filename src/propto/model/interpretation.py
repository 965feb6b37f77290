"""One pass over a model's statements, in an order in which each name is known before it is used."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.node import Expr
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model.context import context_of
from propto.model.distributions import signatures
from propto.model.distributions.categories import categorical
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.reading import Reader, Vague, title
from propto.model.distributions.requirements import Check, Ledger, Order, names_in
from propto.model.expressions import Value, entries, truth
from propto.model.known_bounds import Knowledge
from propto.model.observation import Rows, data_only
from propto.model.roles import Roles
from propto.model.scope import Scope
from propto.model.structure import Covariance, Observation, Parameter, Part, Quantity, Simplex
from propto.model.vectors import VectorStatement


class Interpretation:
    def __init__(
        self, roles: Roles, signs: Mapping[str, str], vague: Mapping[str, Vague], whole: frozenset[str]
    ) -> None:
        """`signs` has the data that are never negative, with their rules' words, and `vague` the Jeffreys priors.

        `whole` names the priors of vectors and matrices that are to be kept as `joints`.
        """
        self.whole = whole
        self.joints: dict[str, Simplex | Covariance] = {}
        self.roles, self.outline, self.signs, self._vague = roles, roles.outline, signs, vague
        self.scope, self.known = Scope(roles, signs), Knowledge()
        self.parameters: dict[str, Parameter] = {}
        self.observations: dict[str, Observation] = {}
        self.quantities: dict[str, Quantity] = {}
        self.vectors: dict[str, tuple[str, ...]] = {}
        self.distributions: dict[str, Distribution] = {}
        self.requirements: dict[str, list[Check | Order]] = {}
        self.ledgers: dict[str, Ledger] = {}
        self._reach: dict[str, tuple[str, ...]] = {}  # each parameter's keys, then those of the parameters above it
        for name in self.outline.order:
            statement = self.outline.statements[name]
            if statement.sign == "=":
                self._quantity(statement)
            elif name in roles.shapes:
                self._observation(statement)
            else:
                self._parameter(statement)

    def _components(self, name: str, value: Value) -> Iterator[tuple[str, Expr]]:
        if isinstance(value, Expr):
            yield name, value
            return
        self.vectors[name] = tuple(f"{name}[{i}]" for i in range(len(value)))
        for component, item in zip(self.vectors[name], value, strict=True):
            yield from self._components(component, item)

    def _quantity(self, statement: Statement) -> None:
        scope = self.scope
        value = scope.values[statement.name] = scope.value(statement.value)
        keys = _keys_in(_free(entries(value)), scope.keys)
        if statement.keys and not set(keys) <= set(statement.keys):
            full = written_name(statement.name, tuple(dict.fromkeys(statement.keys + keys)))
            raise statement.place.error(f"this varies with {' and '.join(keys)}, so write {full}.")
        scope.keys[statement.name] = statement.keys or keys
        self.name_quantities(statement, dict(self._components(statement.name, value)))

    def name_quantities(self, statement: Statement, values: Mapping[str, Expr]) -> None:
        keys, picks = self.scope.keys[statement.name], self.scope.picks
        for name, e in values.items():
            self.quantities[name] = Quantity(e, keys, {n: pick for n, pick in picks.items() if n in e.free})

    def _read(self, statement: Statement, reader: Reader, name: str, condition: Expr = ONE) -> Distribution:
        law = self.distributions[name] = reader.read(self.outline.calls[statement.name])
        self.require(statement, name, reader.requirements, condition)
        if not law.pieces or call("le", law.lower, law.upper) is ZERO:
            raise statement.place.error(f"the bounds leave {name} no possible value.")
        return law

    def require(
        self, statement: Statement, name: str, requirements: list[Check | Order], condition: Expr = ONE
    ) -> Ledger:
        """This must come before any formula meets an invalid number."""
        self.requirements[name] = requirements
        self._refuse_picks(statement, names_in(requirements) | condition.free)
        ledger = self.ledgers[name] = Ledger(self.known, condition)
        for requirement in requirements:
            if name not in self.known.parameters or name not in names_in([requirement]):
                ledger.require(requirement)
        return ledger

    def _refuse_picks(self, statement: Statement, used: set[str]) -> None:
        if picked := sorted(self.scope.picks.keys() & used):
            raise statement.place.error(
                f"a statement with '~' cannot use one group's value, {picked[0]}. Give that group a parameter of its "
                f"own, and choose it with where(column == 'label', a, b)."
            )

    def _parameter(self, statement: Statement) -> None:
        size = signatures.size_of(self.outline.calls[statement.name])
        self.scope.keys[statement.name] = statement.keys
        if self.outline.calls[statement.name].name in signatures.MULTIVARIATE:
            VectorStatement(self, statement).declare()
            return
        if size is None:
            self._scalar_parameter(statement, statement.name, None)
            return
        names = self.vectors[statement.name] = tuple(f"{statement.name}[{i}]" for i in range(size))
        symbols = [self._scalar_parameter(statement, name, (i, size)) for i, name in enumerate(names)]
        self.scope.values[statement.name] = tuple(symbols)

    def _prior(self, statement: Statement, symbol: Expr, component: tuple[int, int] | None) -> Distribution:
        self.scope.values[statement.name] = symbol
        reader = Reader(self.scope, symbol, observed=False, component=component, jeffreys=self._vague.get(symbol.name))
        return self._read(statement, reader, symbol.name)

    def _scalar_parameter(self, statement: Statement, name: str, component: tuple[int, int] | None) -> Expr:
        self.known.parameters.add(name)
        law = self._prior(statement, build.symbol(name), component)
        if self.known.bounds(law.lower)[0] >= 0:
            law = self._prior(statement, build.symbol(name, nonnegative=True), component)
        self.known.learn(name, law.pieces)
        ledger = self.ledgers[name]
        for requirement in self.requirements[name]:  # that a density is not negative depends on its own support
            if name in names_in([requirement]):
                ledger.require(requirement)
        parameter = Parameter(law.variable, statement.keys, law.pieces, tuple(ledger.constraints), tuple(ledger.ranges))
        self.enter(statement, parameter, self.reach_of(statement, name))
        return law.variable

    def enter(self, statement: Statement, parameter: Parameter, reach: tuple[str, ...]) -> None:
        name = parameter.name
        if name in self.scope.data or name in self.parameters:
            raise statement.place.error(f"{name} names both a component and something else. Rename one.")
        self.parameters[name], self._reach[name], self.scope.keys[name] = parameter, reach, parameter.keys

    def reach_of(self, statement: Statement, name: str) -> tuple[str, ...]:
        above = _keys_in(names_in(self.requirements[name]), self._reach)
        if above and not statement.keys:
            advice = f"so write {written_name(name, above)}"
            raise statement.place.error(f"the prior of {name} varies with {' and '.join(above)}, {advice}.")
        return tuple(dict.fromkeys(statement.keys + above))

    def _observation(self, statement: Statement) -> None:
        name, scope, node = statement.name, self.scope, self.outline.calls[statement.name]
        flag = data_only(statement.condition, "the condition", scope, self.known) if statement.condition else ONE
        if node.name not in signatures.VECTOR_ROWS:
            rows = self._categories if node.name == "Categorical" else self._numbers
        elif name in self.roles.awaited:  # it has no components until there are data
            return
        else:
            rows = self._vectors
        found = rows(statement, Observation(name, (name,), (), truth(flag), (), (), ()))
        ledger = self.ledgers[name]
        ledger.flag(flag, statement.place)
        used = _free([flag, *ledger.rules, *(e for part in found.parts for e in (part.condition, part.log_density))])
        used |= names_in(self.requirements[name]).union(found.columns)
        self._refuse_picks(statement, used)
        for other in sorted(used & self.signs.keys() - ledger.signs.keys()):
            ledger.rule(call("le", 0, scope.data[other]), self.signs[other], statement.place)
        self.observations[name] = replace(
            found,
            columns=(*found.columns, *sorted(used & scope.columns.difference(found.columns))),
            keys=_keys_in(used, self._reach),
            rules=tuple(ledger.rules.values()),
            ranges=tuple(ledger.ranges),
        )

    def _numbers(self, statement: Statement, blank: Observation) -> Observation:
        name, node = blank.name, self.outline.calls[blank.name]
        reader = Reader(self.scope, self.scope.data[name], observed=True)
        law = self._read(statement, reader, name, blank.condition)
        if node.name == "Censored" and "until" not in node.keywords:
            reader.refuse_angle(node)
        parts = Rows(node, law, self.scope, self.known, self.ledgers[name]).parts()
        context = context_of(node, law.variable, self.scope, self.known.parameters)
        return replace(blank, parts=parts, totals=tuple(reader.totals), context=context)

    def _categories(self, statement: Statement, blank: Observation) -> Observation:
        name, node, x = blank.name, self.outline.calls[blank.name], self.scope.data[blank.name]
        reader = Reader(self.scope, x, observed=True)
        chances = reader.probabilities(node, "p")
        ledger = self.require(statement, name, reader.requirements, blank.condition)
        self.distributions[name] = reader.categorical(chances)
        log_density, holds, words = categorical(node, x, chances, self.scope, self.roles)
        ledger.rule(holds, f"for {title(node)}, {written_name(name)} must be {words}", node.place, x)
        return replace(blank, parts=(Part(ONE, log_density, ()),))

    def _vectors(self, statement: Statement, blank: Observation) -> Observation:
        if statement.columns:
            x = [data_only(each, "a list of columns", self.scope, self.known) for each in statement.columns.items]
        else:
            x = entries(self.scope.values[blank.name])
        reading = VectorStatement(self, statement, blank.condition)
        part = Part(ONE, reading.log_density(x), ())
        return replace(blank, columns=tuple(sorted(_free(x))), parts=(part,), scatter=reading.scatter)


def _free(expressions: Iterable[Expr]) -> set[str]:
    return {name for e in expressions for name in e.free}


def _keys_in(names: Iterable[str], keys: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for name in sorted(names) for key in keys.get(name, ())))
