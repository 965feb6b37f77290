"""What a model asks of the data, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array
from propto.data.provenance import Provenance
from propto.model.structure import ROW, Rule


@dataclass(frozen=True)
class AskedMoments:
    """Asks for the weighted means and centred co-moments of `values`, in each group."""

    weight: Expr  # never negative; times the row's own weight
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class Tally:
    """Asks for the distinct combinations of `values`, each with its total weight. Rows of weight 0 are dropped."""

    weight: Expr  # never negative; times the row's own weight
    values: tuple[Expr, ...]  # may be empty
    grouped: bool  # whether each group is tallied apart


@dataclass(frozen=True, eq=False)
class Request:
    """The statistics of one observed variable. Expressions involve its columns and the scalar inputs alone."""

    name: str
    columns: tuple[str, ...]
    keys: tuple[str, ...]
    condition: Expr  # rows on which it is 0 are no concern of this variable
    rules: tuple[Rule, ...]
    censored: Expr  # 1 on the rows to be reported as censored
    sums: tuple[Expr, ...]  # weighted, in each group
    minima: tuple[Expr, ...]  # over rows of positive weight, in each group; inf where there are none
    moments: tuple[AskedMoments, ...]
    tallies: tuple[Tally, ...]
    evidence_only: frozenset[Expr | Tally] = frozenset()  # those sums and tallies that may be NaN if they cannot be had
    context: Mapping[str, Expr] = field(default_factory=dict)  # by role, what is fingerprinted beside the value
    definition: Expr | None = None  # how to compute the column `name` from the others, if it is not supplied


@dataclass(frozen=True)
class CoMoments:
    weight: Array  # (groups,)
    mean: Array  # (groups, values); 0 where the weight is 0
    centred: Array  # (groups, values, values): the weighted sums of products of deviations from the mean


@dataclass(frozen=True)
class Tallied:
    """Sorted by group, then by the first value. Rows may be left unmerged where few would merge."""

    group: Array  # (rows,); all 0 unless grouped
    values: tuple[Array, ...]  # each (rows,)
    weight: Array  # (rows,)


@dataclass(frozen=True)
class Statistics:
    """The answer to one `Request`, in its order. Without keys there is one group, even with no rows."""

    rows: Array  # (groups,): how many rows were used
    weight: float  # their total weight
    censored: int
    left_out: int  # for a missing value
    sums: tuple[Array, ...]  # each (groups,)
    minima: tuple[Array, ...]  # each (groups,)
    moments: tuple[CoMoments, ...]
    tallies: tuple[Tallied, ...]
    provenance: Provenance | None = None  # None for a summary, and in a file that has no record of it

    def agrees_with(self, other: "Statistics") -> bool:
        """To within rounding, for answers to one request."""
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-10, atol=0) for a, b in pairs)

    def _arrays(self) -> list[Array]:
        moments = [part for each in self.moments for part in (each.weight, each.mean, each.centred)]
        tallies = [np.array([each.group, *each.values, each.weight]) for each in self.tallies]
        return [self.rows, *self.sums, *self.minima, *moments, *(rows[:, np.lexsort(rows)] for rows in tallies)]


@dataclass(frozen=True)
class Reduced:
    """All that a fit keeps of its data."""

    scalars: Mapping[str, float]
    labels: Mapping[tuple[str, ...], tuple[Array, ...]]  # for each set of keys, its groups in sorted order, by column
    statistics: tuple[Statistics, ...]  # one for each request; those with the same keys share their groups
    fingerprints: Mapping[str, int]  # of each observed variable's used values and weights, whatever their order


def next_row(reduced: Reduced) -> int:
    """Where the key `row` goes on counting after these data."""
    columns = [labels[keys.index(ROW)] for keys, labels in reduced.labels.items() if ROW in keys]
    return 1 + max((int(each.max(initial=0)) for each in columns if each.dtype.kind in "iuf"), default=0)
