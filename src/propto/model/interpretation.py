"""One pass over a model's statements, in an order in which each name is known before it is used."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model.context import context_of
from propto.model.declarations import Declarations, keys_in
from propto.model.distributions import signatures
from propto.model.distributions.categories import categorical, number_categories, ordered
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.pieces import Piece
from propto.model.distributions.processes import declare_process
from propto.model.distributions.reading import Reader, Vague, title
from propto.model.distributions.requirements import RuleBook, names_in
from propto.model.expressions import Value, entries, truth
from propto.model.observation import RowLikelihood, data_only, definition_of
from propto.model.roles import Roles
from propto.model.structure import Observation, Parameter, Part
from propto.model.vectors import VectorStatement


class Interpretation(Declarations):
    def __init__(
        self, roles: Roles, signs: Mapping[str, str], vague: Mapping[str, Vague], whole: frozenset[str]
    ) -> None:
        """`vague` has the Jeffreys priors."""
        super().__init__(roles, signs, whole)
        self._vague = vague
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
        keys = keys_in(_free(entries(value)), scope.keys)
        if statement.keys and not set(keys) <= set(statement.keys):
            full = written_name(statement.name, tuple(dict.fromkeys(statement.keys + keys)))
            raise statement.place.error(f"this varies with {' and '.join(keys)}, so write {full}.")
        scope.keys[statement.name] = statement.keys or keys
        self.name_quantities(statement, dict(self._components(statement.name, value)))

    def _read(self, statement: Statement, reader: Reader, name: str, condition: Expr = ONE) -> Distribution:
        law = self.distributions[name] = reader.read(self.outline.calls[statement.name])
        self.require(statement, name, reader.requirements, condition)
        if not law.pieces or call("le", law.lower, law.upper) is ZERO:
            raise statement.place.error(f"the bounds leave {name} no possible value.")
        return law

    def _parameter(self, statement: Statement) -> None:
        size = signatures.size_of(self.outline.calls[statement.name])
        self.scope.keys[statement.name] = statement.keys
        if self.outline.is_multivariate(statement.name):
            VectorStatement(self, statement).declare()
            return
        if size is None and self.outline.calls[statement.name].name in signatures.PROCESSES:
            declare_process(self, statement)
            return
        if size is None:
            self._scalar_parameter(statement, statement.name, None)
            return
        names = self.vectors[statement.name] = tuple(f"{statement.name}[{i}]" for i in range(size))
        symbols = [self._scalar_parameter(statement, name, (i, size)) for i, name in enumerate(names)]
        self.scope.values[statement.name] = tuple(symbols)

    def _prior(self, statement: Statement, symbol: Expr, component: tuple[int, int] | None) -> Distribution:
        self.scope.values[statement.name] = symbol
        if statement.among:
            return VectorStatement(self, statement).effect(symbol)
        before = self.vectors[statement.name][component[0] - 1] if component and component[0] else None
        previous = self.parameters[before].symbol if before else None
        reader = Reader(self.scope, symbol, False, component, self._vague.get(symbol.name), previous)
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
        if columns := names_in(self.requirements[name]).union(_free(_parts(law.pieces))) & self.scope.columns:
            if bounding := _free(e for piece in law.pieces for e in (piece.lower, piece.upper)) & columns:
                raise statement.place.error(f"the bounds of a prior cannot use a column, such as {min(bounding)}.")
            for e in (*_parts(law.pieces), *parameter.constraints):
                self.scope.with_covariates(e, statement.keys)
            parameter = replace(parameter, columns=frozenset(columns))
        self.enter(statement, parameter, self.reach_of(statement, name))
        return law.variable

    def _observation(self, statement: Statement) -> None:
        name, scope, node = statement.name, self.scope, self.outline.calls[statement.name]
        flag = data_only(statement.condition, "the condition", scope, self.known) if statement.condition else ONE
        if node.name not in signatures.VECTOR_ROWS:
            rows = {"Categorical": self._categories, "OrderedLogistic": self._ranks}.get(node.name, self._numbers)
            for each in signatures.nested(node):
                if each.name == "OrderedLogistic":
                    number_categories(each, name, scope, self.roles)
        elif name in self.roles.awaited:  # it has no components until there are data
            return
        else:
            rows = self._vectors
        found = rows(statement, Observation(name, (name,), (), truth(flag), (), (), ()))
        ledger = self.ledgers[name]
        ledger.flag(flag, statement.place)
        for condition, needs in self.outline.required():
            ledger.rule(truth(scope.scalar(condition)), needs, condition.place)
        definition = None
        if statement.observed:
            first = RuleBook(self.known)
            definition = definition_of(statement.observed, scope, self.known, first)
            ledger.rules = first.rules | ledger.rules
        used = _free([flag, *ledger.rules, *(e for part in found.parts for e in (part.condition, part.log_density))])
        used |= names_in(self.requirements[name]).union(found.columns, definition.free if definition else ())
        self._refuse_picks(statement, used)
        for other in sorted(used & self.signs.keys() - ledger.signs.keys()):
            ledger.rule(call("le", 0, scope.data[other]), self.signs[other], statement.place)
        self.observations[name] = replace(
            found,
            columns=(*found.columns, *sorted(used & scope.columns.difference(found.columns))),
            keys=keys_in(used, self._reach),
            rules=tuple(ledger.rules.values()),
            ranges=tuple(ledger.ranges),
            definition=definition,
        )

    def _numbers(self, statement: Statement, blank: Observation) -> Observation:
        name, node = blank.name, self.outline.calls[blank.name]
        reader = Reader(self.scope, self.scope.data[name], observed=True)
        law = self._read(statement, reader, name, blank.condition)
        if node.name == "Censored" and "until" not in node.keywords:
            reader.refuse_angle(node)
        parts = RowLikelihood(node, law, self.scope, self.known, self.ledgers[name]).parts()
        context = context_of(node, law.variable, self.scope, self.known.parameters)
        return replace(blank, parts=parts, totals=tuple(reader.totals), context=context)

    def _categories(self, statement: Statement, blank: Observation) -> Observation:
        name, node, x = blank.name, self.outline.calls[blank.name], self.scope.data[blank.name]
        reader = Reader(self.scope, x, observed=True)
        chances = reader.chances(node)
        ledger = self.require(statement, name, reader.requirements, blank.condition)
        self.distributions[name] = reader.categorical(chances)
        log_density, holds, words = categorical(node, x, chances, self.scope, self.roles)
        ledger.rule(holds, f"for {title(node)}, {written_name(name)} must be {words}", node.place, x)
        return replace(blank, parts=(Part(ONE, log_density, ()),))

    def _ranks(self, statement: Statement, blank: Observation) -> Observation:
        """Each category is a part, so that a row meets only its own two cutpoints."""
        name, node, x = blank.name, self.outline.calls[blank.name], self.scope.data[blank.name]
        reader = Reader(self.scope, x, observed=True)
        chances = reader.chances(node)
        ledger = self.require(statement, name, reader.requirements, blank.condition)
        values = reader.numbers(node, len(chances))
        self.distributions[name] = reader.categorical(chances, values)
        matches, words = ordered(node, x, values)
        ledger.rule(call("or", *matches), f"for {title(node)}, {written_name(name)} must be {words}", node.place, x)
        parts = [Part(match, ln(p), tuple(ledger.constraints)) for match, p in zip(matches, chances, strict=True)]
        return replace(blank, parts=tuple(parts))

    def _vectors(self, statement: Statement, blank: Observation) -> Observation:
        if statement.columns:
            x = [data_only(each, "a list of columns", self.scope, self.known) for each in statement.columns.items]
        else:
            x = entries(self.scope.values[blank.name])
        reading = VectorStatement(self, statement, blank.condition)
        part = Part(ONE, reading.log_density(x), ())
        return replace(blank, columns=tuple(sorted(_free(x))), parts=(part,), scatter=reading.scatter)


def _parts(pieces: Iterable[Piece]) -> list[Expr]:
    return [e for piece in pieces for e in piece.parts]


def _free(expressions: Iterable[Expr]) -> set[str]:
    return {name for e in expressions for name in e.free}
