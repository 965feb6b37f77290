"""From statements and the shapes of the data to a `Structure`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from propto.algebra import build
from propto.algebra.build import ONE, call
from propto.algebra.node import Expr
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model import forms
from propto.model.checks import Check, Ledger, Order
from propto.model.distribution import Distribution
from propto.model.expressions import Value, entries, truth
from propto.model.knowledge import Knowledge
from propto.model.observation import Rows, data_only
from propto.model.outline import Outline
from propto.model.reading import Reader, Vague
from propto.model.roles import Roles
from propto.model.scope import Scope
from propto.model.structure import Observation, Parameter, Quantity, Rule, Shape, Structure


def resolve(
    statements: Sequence[Statement], shapes: Mapping[str, Shape], *, has_data: bool, columns: Sequence[str] = ()
) -> Structure:
    """What the model means when the data supply these names. `columns` are the table's, for messages."""
    roles = Roles(Outline(statements), shapes, has_data, columns)
    reading = _Reading(roles, {}, {})
    vague = [
        name for name in roles.parameters if any(c.name == "Jeffreys" for c in forms.nested(roles.outline.calls[name]))
    ]
    if signs := reading.signs():  # the rules are known now, and with them the signs that let the algebra simplify
        reading = _Reading(roles, signs, {})
    if vague:
        from propto.model import jeffreys

        supports = jeffreys.supports(reading.sources(vague))
        reading = _Reading(roles, signs, supports)
        reading = _Reading(roles, signs, jeffreys.priors(reading.sources(vague), supports))
    return reading.structure()


class _Reading:
    """One pass over the statements, given the data that are never negative and the priors that are derived."""

    def __init__(self, roles: Roles, signs: Mapping[str, str], vague: Mapping[str, Vague]) -> None:
        self._roles, self._outline, self._signs, self._vague = roles, roles.outline, signs, vague
        self._scope, self._known = Scope(roles, signs), Knowledge()
        self._parameters: dict[str, Parameter] = {}
        self._observations: dict[str, Observation] = {}
        self._quantities: dict[str, Quantity] = {}
        self._distributions: dict[str, Distribution] = {}
        self._requirements: dict[str, list[Check | Order]] = {}
        self._ledgers: dict[str, Ledger] = {}
        self._vectors: dict[str, tuple[str, ...]] = {}
        self._reach: dict[str, tuple[str, ...]] = {}  # each parameter's keys, then those of the parameters above it
        for name in self._outline.order:
            statement = self._outline.statements[name]
            if statement.sign == "=":
                self._quantity(statement)
            elif name in roles.shapes:
                self._observation(statement)
            else:
                self._parameter(statement)

    def _keys_in(self, names: Iterable[str], keys: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for name in sorted(names) for key in keys.get(name, ())))

    def _components(self, name: str, value: Value) -> list[tuple[str, Expr]]:
        if isinstance(value, Expr):
            return [(name, value)]
        found = [each for i, item in enumerate(value) for each in self._components(f"{name}[{i}]", item)]
        self._vectors[name] = tuple(f"{name}[{i}]" for i in range(len(value)))
        return found

    def _quantity(self, statement: Statement) -> None:
        scope = self._scope
        value = scope.values[statement.name] = scope.value(statement.value)
        keys = self._keys_in(_free(entries(value)), scope.keys)
        if statement.keys and not set(keys) <= set(statement.keys):
            full = written_name(statement.name, tuple(dict.fromkeys(statement.keys + keys)))
            raise statement.place.error(f"this varies with {' and '.join(keys)}, so write {full}.")
        keys = scope.keys[statement.name] = statement.keys or keys
        for name, e in self._components(statement.name, value):
            self._quantities[name] = Quantity(e, keys, {n: pick for n, pick in scope.picks.items() if n in e.free})

    def _read(self, statement: Statement, reader: Reader, name: str) -> Distribution:
        node = self._outline.calls[statement.name]
        law = self._distributions[name] = reader.read(node)
        self._requirements[name] = reader.requirements
        if picked := sorted(self._scope.picks.keys() & _required(reader.requirements)):
            raise statement.place.error(
                f"a distribution cannot use one group's value, {picked[0]}. Give that group a parameter of its own, "
                f"and choose it with where(column == 'label', a, b)."
            )
        return law

    def _parameter(self, statement: Statement) -> None:
        size = forms.size_of(self._outline.calls[statement.name])
        self._scope.keys[statement.name] = statement.keys
        if size is None:
            self._scalar_parameter(statement, statement.name, None)
            return
        names = self._vectors[statement.name] = tuple(f"{statement.name}[{i}]" for i in range(size))
        symbols = [self._scalar_parameter(statement, name, (i, size)) for i, name in enumerate(names)]
        self._scope.values[statement.name] = tuple(symbols)

    def _scalar_parameter(self, statement: Statement, name: str, component: tuple[int, int] | None) -> Expr:
        known = self._known
        if name in self._scope.data or name in self._parameters:
            raise statement.place.error(f"{name} names both a component and something else. Rename one.")
        known.parameters.add(name)
        for nonnegative in (False, True):
            symbol = self._scope.values[statement.name] = build.symbol(name, nonnegative)
            reader = Reader(self._scope, symbol, False, component, self._vague.get(name))
            law = self._read(statement, reader, name)
            self._refuse_numbers(reader)
            if not law.pieces or call("le", law.lower, law.upper) is build.ZERO:
                raise statement.place.error(f"the bounds leave {name} no possible value.")
            if nonnegative or not (law.lower.nonnegative or known.bounds(law.lower)[0] >= 0):
                break
        known.learn(name, law.pieces)
        ledger = self._ledgers[name] = self._ledger(reader, ONE)
        above = self._keys_in(_required(reader.requirements) - {name}, self._reach)
        if above and not statement.keys:
            raise statement.place.error(
                f"the prior of {name} varies with {' and '.join(above)}, so write {written_name(name, above)}."
            )
        self._reach[name] = tuple(dict.fromkeys(statement.keys + above))
        self._parameters[name] = Parameter(
            symbol, statement.keys, law.pieces, tuple(ledger.constraints), tuple(ledger.ranges)
        )
        return symbol

    def _refuse_numbers(self, reader: Reader) -> None:
        """Invalid numbers are refused before any formula meets them."""
        ledger = Ledger(self._known)
        for requirement in reader.requirements:
            if not _required([requirement]):
                ledger.require(requirement)

    def _ledger(self, reader: Reader, condition: Expr) -> Ledger:
        ledger = Ledger(self._known, condition)
        for requirement in reader.requirements:
            ledger.require(requirement)
        return ledger

    def _observation(self, statement: Statement) -> None:
        name, scope, node = statement.name, self._scope, self._outline.calls[statement.name]
        reader = Reader(scope, scope.data[name], observed=True)
        law = self._read(statement, reader, name)
        flag = data_only(statement.condition, "the condition", scope, self._known) if statement.condition else ONE
        condition = truth(flag)
        ledger = self._ledgers[name] = self._ledger(reader, condition)
        ledger.flag(flag, statement.place)
        ledger.check_parts(flag, "the condition must be true or false", statement.place)
        if not law.pieces:
            raise statement.place.error(f"the bounds leave {name} no possible value.")
        if node.name == "Censored" and "until" not in node.keywords:
            reader.refuse_angle(node)
        parts = Rows(node, law, scope, self._known, ledger).parts()
        used = _free(
            [condition, *ledger.rules, *(e for p in parts for e in (p.condition, p.log_density, *p.constraints))]
        )
        used |= _required(reader.requirements) | {name}
        if not used.isdisjoint(scope.picks):
            raise statement.place.error("a condition must use data only, not one group's value of a parameter.")
        for other in sorted(used & self._signs.keys() - ledger.signs.keys()):
            ledger.rule(call("le", 0, scope.data[other]), self._signs[other], statement.place)
        columns = (name, *[each for each in scope.data if each in used and each in scope.columns and each != name])
        keys = self._keys_in(used, self._reach)
        rules = tuple(ledger.rules.values())
        self._observations[name] = Observation(
            name, columns, keys, condition, parts, rules, tuple(ledger.ranges), tuple(reader.totals)
        )

    def signs(self) -> dict[str, str]:
        """The data that can be taken as never negative, because every statement that uses them may insist on it."""
        found: dict[str, str] = {}
        for name, ledger in self._ledgers.items():
            if name in self._roles.awaited:
                continue
            observation = self._observations.get(name)
            for signed, needs in ledger.signs.items():
                if not observation or observation.condition is ONE or self._only_in(signed, name):
                    found.setdefault(signed, needs)
        return found

    def _only_in(self, column: str, name: str) -> bool:
        others = [each for each in self._observations.values() if each.name != name]
        return column in self._scope.columns and not any(column in each.columns for each in others)

    def sources(self, vague: Collection[str]) -> "list[Source]":
        from propto.model.jeffreys import Source

        found = []
        for statement in map(self._outline.statements.__getitem__, vague):
            for name in self._vectors.get(statement.name, (statement.name,)):
                users = [
                    other for other, each in self._requirements.items() if other != name and name in _required(each)
                ]
                laws = {other: self._distributions[other] for other in users if other in self._observations}
                requirements = [each for other in laws for each in self._requirements[other]]
                symbol = self._parameters[name].symbol
                found.append(
                    Source(symbol, statement.place, laws, requirements, self._known.parameters, self._scope.columns)
                )
        return found

    def structure(self) -> Structure:
        scope, outline = self._scope, self._outline
        observations = [self._observations[name] for name in self._roles.observed]
        quantities = {name: q for name, q in self._quantities.items() if q.value.free.isdisjoint(scope.columns)}
        mentioned = {name for used in outline.mentions.values() for name in used}
        supplied = [
            e.name
            for name, value in scope.values.items()
            if name in self._roles.shapes and name in mentioned
            for e in entries(value)
        ]
        scalars = tuple(name for name in supplied if name not in scope.columns)
        rules: dict[Expr, Rule] = {h: r for name in self._parameters for h, r in self._ledgers[name].rules.items()}
        for place, each in enumerate(observations):
            shared = [r for r in each.rules if each.condition is ONE and r.holds.free <= set(scalars) - {each.name}]
            rules |= {rule.holds: rule for rule in shared}
            observations[place] = replace(each, rules=tuple(rule for rule in each.rules if rule not in shared))
        unqueryable = {
            **{
                name: "is data, with a value for each row"
                for name in (*outline.keys, *scope.columns, *self._roles.shapes)
                if name not in scalars
            },
            **dict.fromkeys(
                self._observations.keys() - set(scalars), "is an observed variable: ask for its predictive"
            ),
            **{
                name: f"varies with the column {min(q.value.free & scope.columns)}"
                for name, q in self._quantities.items()
                if name not in quantities
            },
        }
        return Structure(
            parameters=tuple(self._parameters.values()),
            observations=tuple(observations),
            quantities=quantities,
            scalars=scalars,
            rules=tuple(rules.values()),
            vectors={name: each for name, each in self._vectors.items() if unqueryable.keys().isdisjoint(each)},
            lines=outline.lines(),
            distributions=self._distributions,
            symbols={**scope.data, **{name: each.symbol for name, each in self._parameters.items()}},
            unqueryable=unqueryable,
        )


def _free(expressions: Iterable[Expr]) -> set[str]:
    return {name for e in expressions for name in e.free}


def _required(requirements: Iterable[Check | Order]) -> set[str]:
    """The names in a distribution's arguments, each of which has a requirement."""
    return _free(e for each in requirements for e in each[:2] if isinstance(e, Expr))
