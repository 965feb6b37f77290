"""What the names in a model's own statements mean."""

from collections.abc import Collection

from propto.algebra import build
from propto.algebra.node import Expr
from propto.language.syntax import Name
from propto.model.expressions import CONSTANTS, Translator, Value, entries
from propto.model.matrices import RegressionChain
from propto.model.roles import Roles
from propto.model.structure import Matrix


class Scope(Translator):
    def __init__(self, roles: Roles, nonnegative: Collection[str]) -> None:
        super().__init__()
        self._outline = roles.outline
        self._nonnegative = nonnegative
        self.dates = roles.outline.dates({name: shape.dates for name, shape in roles.shapes.items()})
        self.keys: dict[str, tuple[str, ...]] = {}
        self.chains: dict[tuple[Matrix, bool], RegressionChain] = {}  # by the matrix, and whether it is a precision
        self.values: dict[str, Value] = {name: self._supplied(name, s.sizes) for name, s in roles.shapes.items()}
        self.data = {e.name: e for value in self.values.values() for e in entries(value)}
        by_row = [name for name, shape in roles.shapes.items() if shape.kind in ("column", "matrix")]
        self.columns = {e.name for name in by_row for e in entries(self.values[name])}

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

    def text_column(self, node: Name) -> Expr:
        return self.data[node.name] if node.name in self.data and not node.indices else super().text_column(node)
