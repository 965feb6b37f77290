"""All that can be worked out about a model before the values of its data are known."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, lru_cache

from propto.algebra.node import Expr
from propto.algebra.program import Program
from propto.caching import cached_property
from propto.data.request import Request
from propto.errors import DataError
from propto.inference.identical_groups import sums_over_groups
from propto.inference.log_joint import LogJoint
from propto.inference.normalising_constants import computable
from propto.inference.plan import nested_in_each_group, plan_for
from propto.inference.remainder import Remainder
from propto.kernel.kernel import Kernel, row_by_row
from propto.kernel.ledger import group_index
from propto.model import Query, read_query
from propto.model.structure import Structure


class Analysis:
    def __init__(self, structure: Structure, *, group_by_group: bool = False) -> None:
        self.structure = structure
        self.plan = plan_for(structure, group_by_group)
        self.names = frozenset(parameter.name for parameter in structure.parameters)
        self.remainders = tuple(map(Remainder, self.plan.remainders))
        nested = [] if group_by_group else nested_in_each_group(self.plan)
        self.nested_groups = [(Remainder(pool), constant) for pool, constant in nested]
        self.requests: tuple[Request, ...] = tuple(ledger.request for ledger in self.plan.kernel.ledgers)
        self.group_tables = self._group_tables()
        self.query = lru_cache(maxsize=256)(self._query)
        self.log_joint = cache(LogJoint)
        self._rules = Program([computable(rule.holds) for rule in structure.rules])

    @cached_property
    def row_by_row(self) -> Kernel:
        return row_by_row(self.plan.structure)

    def _group_tables(self) -> dict[tuple[str, ...], dict[str, list[Expr]]]:
        """For each grouping, the names under which sums run over its groups, each with its summands."""
        tables = sums_over_groups(self.plan.steps, self.plan.remainders, self.plan.constant)
        groupings = {each.keys for each in self.structure.parameters if each.keys}
        groupings |= {each.keys for each in self.structure.observations if each.keys}
        return {keys: tables[group_index(keys).name,] for keys in groupings}

    def _query(self, text: str) -> Query:
        return read_query(text, self.structure)

    def check_scalars(self, scalars: Mapping[str, float]) -> None:
        for rule, holds in zip(self.structure.rules, self._rules(scalars), strict=True):
            if not holds:
                values = " and ".join(f"{name} = {scalars[name]:.15g}" for name in rule.shown)
                raise DataError(
                    f"{values}, but {rule.needs}." if values else f"{rule.needs[0].upper()}{rule.needs[1:]}."
                )
