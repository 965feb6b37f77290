"""What the names in a model's own statements mean."""

from collections.abc import Callable, Collection

from propto.algebra import build
from propto.algebra.node import Expr
from propto.language.syntax import Name
from propto.model.covariates import by_group
from propto.model.expressions import CONSTANTS, Translator, Value, entries, view_name
from propto.model.matrices import RegressionChain
from propto.model.roles import Roles
from propto.model.structure import Covariate, Matrix

OnView = Callable[[Expr, str, tuple[str, ...]], None]

_SPREADS = ("sd", "var")


class Scope(Translator):
    def __init__(self, roles: Roles, nonnegative: Collection[str], on_view: OnView) -> None:
        """`on_view` is given a view's symbol, its parameter's name and its keys, when it is first used."""
        super().__init__()
        self._on_view = on_view
        self.covariates: dict[str, Covariate] = {}
        self._outline = roles.outline
        self._nonnegative = nonnegative
        self.dates = roles.outline.dates({name: shape.dates for name, shape in roles.shapes.items()})
        self.keys: dict[str, tuple[str, ...]] = {}
        self.chains: dict[tuple[Matrix, bool], RegressionChain] = {}  # by the matrix, and whether it is a precision
        self.values: dict[str, Value] = {name: self._supplied(name, s.sizes) for name, s in roles.shapes.items()}
        self.data = {e.name: e for value in self.values.values() for e in entries(value)}
        by_row = [name for name, shape in roles.shapes.items() if shape.kind in ("column", "matrix")]
        self.columns = {e.name for name in by_row for e in entries(self.values[name])}
        for name, node in self._outline.summaries.items():
            if name in self.values or name in self._outline.statements:
                raise node.place.error(f"{name} is both a summary and a name in backticks. Rename the latter.")
            self.summaries[name] = self.data[name] = build.symbol(name, name in nonnegative or node.name in _SPREADS)
        if not roles.has_data:  # like their columns, they are still to come
            self.columns.update(self.summaries)

    def _supplied(self, name: str, sizes: tuple[int, ...], index: tuple[int, ...] = ()) -> Value:
        if len(index) < len(sizes):
            return tuple(self._supplied(name, sizes, (*index, i)) for i in range(sizes[len(index)]))
        full = f"{name}[{','.join(map(str, index))}]" if index else name
        return build.symbol(full, full in self._nonnegative)

    def lookup(self, node: Name) -> Value:
        value = CONSTANTS[node.name] if self._outline.is_constant(node) else self.values[node.name]
        if value == ():
            raise node.place.error(f"{node.name} is empty.")
        return value

    def keys_of(self, name: str) -> tuple[str, ...]:
        return self.keys.get(name, ())

    def view(self, node: Name, parameter: Expr, keys: tuple[str, ...]) -> Expr:
        if parameter.name in self.covariates:
            raise node.place.error(f"{node.name} uses a column, so only its own keys can index it.")
        symbol = build.symbol(view_name(parameter.name, keys), parameter.nonnegative)
        if symbol.name not in self.keys:
            self._on_view(symbol, parameter.name, keys)
        return symbol

    def by_group(self, name: str, e: Expr) -> Expr:
        keys = self._outline.statements[name].keys if name in self._outline.statements else ()
        return self.with_covariates(e, keys) if keys else e

    def with_covariates(self, e: Expr, keys: tuple[str, ...]) -> Expr:
        def noted(covariate: Covariate) -> Expr:
            self.covariates[covariate.symbol.name], self.keys[covariate.symbol.name] = covariate, keys
            return covariate.symbol

        return by_group(e, self.columns, keys, noted)

    def text_column(self, node: Name) -> Expr:
        return self.data[node.name] if node.name in self.data and not node.indices else super().text_column(node)
