"""Expressions that are asked of a posterior."""

from collections import ChainMap
from collections.abc import Mapping
from typing import TypeAlias

from propto.algebra.node import Expr
from propto.language import limits, parse_expression
from propto.language.syntax import Name, near_miss
from propto.model.expressions import CONSTANTS, Translator, Value
from propto.model.outline import extent
from propto.model.structure import Pick, Quantity, Structure

__all__ = ["Pick", "Query", "read_query"]

Query: TypeAlias = Quantity


def read_query(text: str, structure: Structure, extra: Mapping[str, Expr] | None = None) -> Query:
    """An expression in the parameters, quantities and scalars, and in the `extra` names."""
    names = _Asked(structure, extra or {})
    if isinstance(text, str) and text in names.known:  # so `Units sold` needs no backticks on its own
        text = "`" + text.replace("`", "``") + "`"
    node = parse_expression(text)
    if extent([node], {})[0] > limits.DEPTH:
        raise node.place.error(f"an expression may be nested at most {limits.DEPTH} deep.")
    value = names.scalar(node)
    keys = [key for name in sorted(value.free) for key in names.keys_of(name)]
    if isinstance(node, Name) and keys:  # a quantity may order its keys in its own way
        keys = list(names.keys_of(node.name))
    return Query(value, tuple(dict.fromkeys(keys)), {name: p for name, p in names.picks.items() if name in value.free})


class _Asked(Translator):
    def __init__(self, structure: Structure, extra: Mapping[str, Expr]) -> None:
        super().__init__()
        self._structure, self.labels = structure, dict(structure.labels)
        self.summaries = {name: structure.symbols[name] for name in structure.summaries}
        self.known = ChainMap({name: Quantity(value, ()) for name, value in extra.items()}, structure.named)

    def lookup(self, node: Name) -> Value:
        structure, name = self._structure, node.name
        if name in self.known or name in structure.vectors:
            return self._value(name)
        if name in structure.unqueryable:
            raise node.place.error(f"{name} has no posterior, as it {structure.unqueryable[name]}.")
        if name in CONSTANTS:
            return CONSTANTS[name]
        names = [each for each in (*structure.vectors, *self.known) if not each.endswith("]")]
        advice = near_miss(name, names) or f" It has {', '.join(names[:30])}."
        raise node.place.error(f"the model has no name {name}.{advice}")

    def _value(self, name: str) -> Value:
        if name not in self.known:
            return tuple(map(self._value, self._structure.vectors[name]))
        self.picks.update(self.known[name].picks)
        return self.known[name].value

    def keys_of(self, name: str) -> tuple[str, ...]:
        while name in self._structure.vectors:
            name = self._structure.vectors[name][0]
        return self.known[name].keys if name in self.known else ()
