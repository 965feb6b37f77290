"""What a model means once it is known which names the data supply.

Everything here is an expression in these symbols:

- a parameter's own (`theta`; `b[0]` for a component of a vector; plain `theta` for `theta[store]`, where it stands for
  the value in the row's group);
- a view's (`s[home]`, for the value of `s[team]` in the group that the column `home` names);
- a column's or a scalar's name (`X[2]` for a column of a matrix).

Quantities are already substituted. A symbol is marked non-negative wherever its support or a rule makes it so.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from propto.algebra.build import ONE, symbol
from propto.algebra.node import Expr
from propto.caching import cached_property
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.pieces import Piece

ROW = "row"
FROM_FIRST_FIT = "#first"  # ends the name of a scalar that no batch supplies, and that every update keeps

Matrix: TypeAlias = tuple[tuple[Expr, ...], ...]


@dataclass(frozen=True)
class Wanted:
    """The names to look for in the data, known from the model's text alone."""

    variables: tuple[str, ...]  # have `~`: observed if they are supplied
    inputs: tuple[str, ...]  # must be supplied
    keys: tuple[str, ...]  # stand in brackets to name a group; always labels, never numbers
    texts: tuple[str, ...]  # those variables and inputs that may hold text: compared with a label, or Categorical
    constants: tuple[str, ...]  # those inputs that are a whole vector or matrix, not a value for each row
    may_be_infinite: tuple[str, ...]  # the ends of censoring intervals: `inf` is allowed, a blank is refused
    vectors: tuple[str, ...] = ()  # those variables that have a vector in each row, so that a plain list is one row
    may_be_dates: tuple[str, ...] = ()  # those inputs that are compared, added or subtracted
    equal_to_dates: tuple[str, ...] = ()  # those texts that are compared with a label such as '2024-01-31'
    first_row: int = 1  # where the key `row` starts counting, if the data have no such column
    ranked: tuple[str, ...] = ()  # those variables whose distinct numbers are the categories of an OrderedLogistic
    ordered: tuple[str, ...] = ()  # those keys along which a process runs, which are numbers or dates


@dataclass(frozen=True)
class Shape:
    """What the data supply under one name."""

    kind: Literal["scalar", "column", "matrix", "constant"]
    sizes: tuple[int, ...] = ()  # a matrix's width; a constant's shape, whose entries are scalars `a[0]`, `S[0,1]`
    keyword: bool = True  # false for a column of a table
    labels: tuple[str, ...] = ()  # the distinct values of a column of categories, as sorted text
    dates: bool | None = None  # whether it holds dates, if the model allows them and a value shows it


@dataclass(frozen=True)
class Rule:
    """A condition that must hold, with the words for when it does not."""

    holds: Expr
    needs: str  # "Binomial(n, p) needs 0 <= k <= n"
    shown: tuple[str, ...]  # the symbols whose values the message gives, the main one first


@dataclass(frozen=True)
class Range:
    """A family's argument that involves parameters, and the values that it may take."""

    argument: Expr
    lower: float
    upper: float
    needs: str  # "Bernoulli(p=theta) needs 0 <= p <= 1"
    condition: Expr  # on the data: the rows to which it applies
    open: bool = False  # the ends themselves are invalid
    whole: bool = False  # only whole numbers are valid


@dataclass(frozen=True)
class Process:
    """A prior along the last of a parameter's keys. The other keys give independent copies."""

    kind: str  # "RandomWalk", "AR1" or "Smooth"
    name: str
    sd: Expr
    rho: Expr = ONE

    @property
    def arrays(self) -> tuple[Expr, Expr]:
        """In a Markov prior: each group's distance from the one before it, and whether there is one, as 1 or 0."""
        return symbol(f"{self.name}#gap", True), symbol(f"{self.name}#follows", True)


@dataclass(frozen=True)
class Parameter:
    """One scalar unknown, or one for each group."""

    symbol: Expr
    keys: tuple[str, ...]  # the columns that say which group a row is in; empty if it is shared
    pieces: tuple[Piece, ...]
    constraints: tuple[Expr, ...]  # on its prior's own parameters: the density is 0 unless each is >= 0
    ranges: tuple[Range, ...]
    of: str = ""  # for a view such as `s[home]`, the parameter whose values it takes. It has no prior of its own
    columns: frozenset[str] = frozenset()  # those that its prior uses, each constant within a group
    process: Process | None = None
    is_lag: bool = False  # whether it is the view of each group's predecessor along the last key, or else of itself

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def is_smooth(self) -> bool:
        return self.process is not None and self.process.kind == "Smooth"


class Covariate(NamedTuple):
    """A column, or its comparison with a label, that has one value in each group."""

    value: Expr
    keys: tuple[str, ...]

    @property
    def symbol(self) -> Expr:
        return symbol(f"({self.value})[{', '.join(self.keys)}]", self.value.nonnegative)


@dataclass(frozen=True)
class Simplex:
    """A Dirichlet prior that is kept whole. Each of its components is a `Parameter` whose own density is NaN."""

    components: tuple[Expr, ...]
    alpha: tuple[Expr, ...]
    keys: tuple[str, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(component.name for component in self.components)


@dataclass(frozen=True)
class Covariance:
    """Likewise a Wishart prior on a precision, or an inverse one on a covariance, with any mean that scales with it."""

    name: str
    matrix: Matrix
    precision: bool
    df: Expr
    scale: Matrix
    mean_name: str = ""
    mean: tuple[Expr, ...] = ()
    centre: tuple[Expr, ...] = ()
    weight: Expr = ONE  # the mean's prior is worth this many rows

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.name for row in (*self.matrix, self.mean) for entry in row))


@dataclass(frozen=True)
class Scatter:
    """The part of a normal row's log likelihood that involves a `Covariance`."""

    matrix: str
    values: tuple[Expr, ...]  # less their means, unless those are the `Covariance`'s own
    weight: Expr  # the row's covariance is the matrix's over this
    about_mean: bool


@dataclass(frozen=True)
class Part:
    """The log likelihood of one row, for the rows on which `condition` holds. Censoring makes several parts."""

    condition: Expr
    log_density: Expr  # with every constant
    constraints: tuple[Expr, ...]  # involve parameters: the likelihood is 0 unless each is >= 0
    censored: bool = False


@dataclass(frozen=True)
class Observation:
    """One observed variable."""

    name: str
    columns: tuple[str, ...]  # every name that varies by row, keys aside; the variable itself even if it is a scalar
    keys: tuple[str, ...]  # the key columns of the grouped parameters that it involves, each once
    condition: Expr  # its `if`, or 1
    parts: tuple[Part, ...]
    rules: tuple[Rule, ...]  # on each row's data
    ranges: tuple[Range, ...]
    totals: tuple[Expr, ...] = ()  # `integral`s of users' densities, which must come to log(1) at any parameter values
    scatter: Scatter | None = None  # is added to its parts
    context: Mapping[str, Expr] = field(
        default_factory=dict
    )  # data that qualify a value: trials, censoring, truncation
    definition: Expr | None = None  # of an observed expression. Elsewhere it is a column, whose name is its text


class ColumnSummary(NamedTuple):
    """One number from all the rows, as in `sd(log(x))`. Elsewhere it is a scalar, whose name is that text."""

    kind: str
    of: Expr


class Pick(NamedTuple):
    """One group's value of a grouped parameter, as in `p['A']`."""

    parameter: str
    labels: tuple[str | float, ...]  # in the order of the parameter's keys
    in_new_copy: bool = False  # of a process: whether the fit has no copy with these labels

    @property
    def name(self) -> str:
        return f"{self.parameter}[{', '.join(map(repr, self.labels))}]"


@dataclass(frozen=True)
class Quantity:
    """A name given with `=`, or an expression that is asked about."""

    value: Expr
    keys: tuple[str, ...]
    picks: Mapping[str, Pick] = field(default_factory=dict)  # by the names of the symbols that stand for them


@dataclass(frozen=True)
class Structure:
    parameters: tuple[Parameter, ...]  # each after those that its prior involves
    observations: tuple[Observation, ...]
    quantities: Mapping[str, Quantity]
    scalars: tuple[str, ...]  # the inputs that have one value
    rules: tuple[Rule, ...]  # on those inputs
    vectors: Mapping[str, tuple[str, ...]]  # a vector's components: "b" -> ("b[0]", "b[1]")
    lines: tuple[str, ...]  # the model as it was read, with every keyword spelt out
    distributions: Mapping[str, Distribution] = field(default_factory=dict)  # of each scalar one, supplied or not
    symbols: Mapping[str, Expr] = field(default_factory=dict)  # of every parameter, scalar and column
    unqueryable: Mapping[str, str] = field(default_factory=dict)  # why each other name has no posterior: "is a column"
    by_row: Mapping[str, Quantity] = field(default_factory=dict)  # those quantities among them that use columns
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the components of a Dirichlet, if any
    joints: tuple[Simplex | Covariance, ...] = ()
    dates: Mapping[str, bool | None] = field(default_factory=dict)  # whether each input and quantity is a date
    summaries: Mapping[str, ColumnSummary] = field(default_factory=dict)  # each after any that it uses
    covariates: Mapping[str, Covariate] = field(default_factory=dict)  # by the names of their symbols

    @cached_property
    def named(self) -> dict[str, Quantity]:
        """Everything with one value, or one for each group, that a query may name."""
        return {
            **{name: Quantity(self.symbols[name], ()) for name in self.scalars},
            **{each.name: Quantity(each.symbol, each.keys) for each in self.parameters},
            **{name: Quantity(each.symbol, each.keys) for name, each in self.covariates.items()},
            **self.quantities,
        }
