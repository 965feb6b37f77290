"""What a model's statements have declared so far: parameters, observations, quantities and their requirements."""

from collections.abc import Iterable, Mapping

from propto.algebra.build import ONE, substitution
from propto.algebra.node import Expr
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.requirements import Check, Order, RuleBook, names_in
from propto.model.known_bounds import Knowledge
from propto.model.roles import Roles
from propto.model.scope import Scope
from propto.model.structure import Covariance, Observation, Parameter, Quantity, Simplex


class Declarations:
    def __init__(self, roles: Roles, signs: Mapping[str, str], whole: frozenset[str]) -> None:
        """`signs` has the data that are never negative, with their rules' words.

        `whole` names the priors of vectors and matrices that are to be kept as `joints`.
        """
        self.whole = whole
        self.joints: dict[str, Simplex | Covariance] = {}
        self.roles, self.outline, self.signs = roles, roles.outline, signs
        self.scope, self.known = Scope(roles, signs, self._enter_view), Knowledge()
        self.parameters: dict[str, Parameter] = {}
        self.observations: dict[str, Observation] = {}
        self.quantities: dict[str, Quantity] = {}
        self.vectors: dict[str, tuple[str, ...]] = {}
        self.distributions: dict[str, Distribution] = {}
        self.requirements: dict[str, list[Check | Order]] = {}
        self.ledgers: dict[str, RuleBook] = {}
        self._reach: dict[str, tuple[str, ...]] = {}  # each parameter's keys, then those of the parameters above it

    def name_quantities(self, statement: Statement, values: Mapping[str, Expr]) -> None:
        keys, picks = self.scope.keys[statement.name], self.scope.picks
        for name, e in values.items():
            self.quantities[name] = Quantity(
                self.scope.by_group(statement.name, e), keys, {n: pick for n, pick in picks.items() if n in e.free}
            )

    def require(
        self, statement: Statement, name: str, requirements: list[Check | Order], condition: Expr = ONE
    ) -> RuleBook:
        """This must come before any formula meets an invalid number."""
        self.requirements[name] = requirements
        self._refuse_picks(statement, names_in(requirements) | condition.free)
        ledger = self.ledgers[name] = RuleBook(self.known, condition)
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

    def enter(self, statement: Statement, parameter: Parameter, reach: tuple[str, ...]) -> None:
        name = parameter.name
        if name in self.scope.data or name in self.parameters:
            raise statement.place.error(f"{name} names both a component and something else. Rename one.")
        self.parameters[name], self._reach[name], self.scope.keys[name] = parameter, reach, parameter.keys

    def _enter_view(self, symbol: Expr, of: str, keys: tuple[str, ...]) -> None:
        name, viewed = symbol.name, self.parameters[of]
        pieces = tuple(piece.changed(substitution({of: symbol})) for piece in viewed.pieces)
        self.parameters[name] = Parameter(symbol, keys, pieces, (), (), of=viewed.of or of)
        self._reach[name] = self.scope.keys[name] = keys
        self.known.parameters.add(name)
        self.known.learn(name, pieces)

    def reach_of(self, statement: Statement, name: str) -> tuple[str, ...]:
        above = keys_in(names_in(self.requirements[name]), self._reach)
        if above and not statement.keys:
            advice = f"so write {written_name(name, above)}"
            raise statement.place.error(f"the prior of {name} varies with {' and '.join(above)}, {advice}.")
        return tuple(dict.fromkeys(statement.keys + above))


def keys_in(names: Iterable[str], keys: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for name in sorted(names) for key in keys.get(name, ())))
