"""One pass over a model's statements, in an order in which each name is known before it is used."""

from collections.abc import Iterable, Iterator, Mapping

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.node import Expr
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model import forms
from propto.model.checks import Check, Ledger, Order, names_in
from propto.model.distribution import Distribution
from propto.model.expressions import Value, entries, truth
from propto.model.knowledge import Knowledge
from propto.model.observation import Rows, data_only
from propto.model.reading import Reader, Vague
from propto.model.roles import Roles
from propto.model.scope import Scope
from propto.model.structure import Observation, Parameter, Quantity


class Interpretation:
    def __init__(self, roles: Roles, signs: Mapping[str, str], vague: Mapping[str, Vague]) -> None:
        """`signs` has the data that are never negative, with their rules' words, and `vague` the Jeffreys priors."""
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
        keys = scope.keys[statement.name] = statement.keys or keys
        for name, e in self._components(statement.name, value):
            self.quantities[name] = Quantity(e, keys, {n: pick for n, pick in scope.picks.items() if n in e.free})

    def _read(self, statement: Statement, reader: Reader, name: str, condition: Expr = ONE) -> Distribution:
        law = self.distributions[name] = reader.read(self.outline.calls[statement.name])
        self.requirements[name] = reader.requirements
        self._refuse_picks(statement, names_in(reader.requirements) | condition.free)
        ledger = self.ledgers[name] = Ledger(self.known, condition)
        for requirement in reader.requirements:  # before any formula meets an invalid number
            if name not in self.known.parameters or name not in names_in([requirement]):
                ledger.require(requirement)
        if not law.pieces or call("le", law.lower, law.upper) is ZERO:
            raise statement.place.error(f"the bounds leave {name} no possible value.")
        return law

    def _refuse_picks(self, statement: Statement, used: set[str]) -> None:
        if picked := sorted(self.scope.picks.keys() & used):
            raise statement.place.error(
                f"a statement with '~' cannot use one group's value, {picked[0]}. Give that group a parameter of its "
                f"own, and choose it with where(column == 'label', a, b)."
            )

    def _parameter(self, statement: Statement) -> None:
        size = forms.size_of(self.outline.calls[statement.name])
        self.scope.keys[statement.name] = statement.keys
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
        if name in self.scope.data or name in self.parameters:
            raise statement.place.error(f"{name} names both a component and something else. Rename one.")
        self.known.parameters.add(name)
        law = self._prior(statement, build.symbol(name), component)
        if self.known.bounds(law.lower)[0] >= 0:
            law = self._prior(statement, build.symbol(name, nonnegative=True), component)
        self.known.learn(name, law.pieces)
        ledger = self.ledgers[name]
        for requirement in self.requirements[name]:  # that a density is not negative depends on its own support
            if name in names_in([requirement]):
                ledger.require(requirement)
        above = _keys_in(names_in(self.requirements[name]), self._reach)
        if above and not statement.keys:
            advice = f"so write {written_name(name, above)}"
            raise statement.place.error(f"the prior of {name} varies with {' and '.join(above)}, {advice}.")
        self._reach[name] = tuple(dict.fromkeys(statement.keys + above))
        constraints, ranges = tuple(ledger.constraints), tuple(ledger.ranges)
        self.parameters[name] = Parameter(law.variable, statement.keys, law.pieces, constraints, ranges)
        return law.variable

    def _observation(self, statement: Statement) -> None:
        name, scope, node = statement.name, self.scope, self.outline.calls[statement.name]
        flag = data_only(statement.condition, "the condition", scope, self.known) if statement.condition else ONE
        reader, condition = Reader(scope, scope.data[name], observed=True), truth(flag)
        law = self._read(statement, reader, name, condition)
        if node.name == "Censored" and "until" not in node.keywords:
            reader.refuse_angle(node)
        ledger = self.ledgers[name]
        ledger.flag(flag, statement.place)
        parts = Rows(node, law, scope, self.known, ledger).parts()
        used = _free([condition, *ledger.rules, *(e for part in parts for e in (part.condition, part.log_density))])
        used |= names_in(reader.requirements) | {name}
        self._refuse_picks(statement, used)
        for other in sorted(used & self.signs.keys() - ledger.signs.keys()):
            ledger.rule(call("le", 0, scope.data[other]), self.signs[other], statement.place)
        self.observations[name] = Observation(
            name=name,
            columns=(name, *sorted(used & scope.columns - {name})),
            keys=_keys_in(used, self._reach),
            condition=condition,
            parts=parts,
            rules=tuple(ledger.rules.values()),
            ranges=tuple(ledger.ranges),
            totals=tuple(reader.totals),
        )


def _free(expressions: Iterable[Expr]) -> set[str]:
    return {name for e in expressions for name in e.free}


def _keys_in(names: Iterable[str], keys: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for name in sorted(names) for key in keys.get(name, ())))
