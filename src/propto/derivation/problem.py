"""A model with no data: its kernel in named statistics, and what is known of every symbol's sign."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import partition
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.derivation.conversion import Converter
from propto.derivation.statistics import Names, SampleSymbols, Statistic
from propto.derivation.symbolic import Sym, number
from propto.errors import ModelError, ProptoError
from propto.inference.argument_checks import check_ranges
from propto.kernel.kernel import Kernel, Term, kernel_of
from propto.kernel.ledger import conjuncts
from propto.language.syntax import Name, Number, Statement, walk
from propto.model import resolve
from propto.model.outline import Outline
from propto.model.roles import Roles
from propto.model.structure import Covariance, Observation, Part, Shape, Structure

MOST_PARAMETERS = 12
MOST_NODES = 1500
_MOST_BRANCHES = 2


def shapes_without_data(statements: Sequence[Statement], given: Mapping[str, Shape]) -> dict[str, Shape]:
    """Inputs are scalars, but for flags and groups. The variables on which nothing depends are observed."""
    outline = Outline(statements)
    wanted = outline.wanted()
    arguments = {name for variable in outline.calls for name in outline.feeding(variable)}
    needed = {name for variable in outline.calls for name in outline.needs(variable)}
    by_row = (needed - arguments) | {*wanted.keys, *wanted.texts}
    by_row |= {node.name for node in walk(*outline.summaries.values()) if isinstance(node, Name)}
    shapes = {name: Shape("column" if name in by_row else "scalar") for name in (*wanted.inputs, *wanted.keys)}
    shapes |= given
    for name in Roles(outline, shapes, False, ()).awaited:
        shapes[name] = _row_shape(statements, shapes, name) if name in wanted.vectors else Shape("column")
    return shapes


def _row_shape(statements: Sequence[Statement], shapes: Mapping[str, Shape], name: str) -> Shape:
    """A vector in each row is as long as the vector of parameters that its distribution uses."""
    vectors = resolve(statements, shapes, has_data=False, joints=True).vectors
    sizes = [len(vectors[each]) for each in Outline(statements).needs(name) if each in vectors]
    return Shape("matrix", (min(sizes),)) if sizes else Shape("column")


@lru_cache(maxsize=4096)
def _nodes(e: Expr) -> int:
    return 1 + sum(map(_nodes, e.args))


def check_size(*parts: Expr, most: int = MOST_NODES) -> None:
    if sum(map(_nodes, parts)) > most:
        raise ProptoError(f"This model is too large to derive: a formula has over {most:,} symbols. Fit it.")


def _unwritten(*_: object) -> float:
    """Stands for a row's likelihood that is not written out. It is shown, and never evaluated."""
    return math.nan


def _summed_up(observation: Observation, structure: Structure) -> Observation:
    """A likelihood with many branches, which only serve its accuracy, becomes a function with no formula."""
    names = [parameter.name for parameter in structure.parameters]
    nodes = {e for part in observation.parts for e in part.log_density.walk()}
    if sum(e.op == "where" and not e.args[0].free.isdisjoint(names) for e in nodes) <= _MOST_BRANCHES:
        return observation
    used = frozenset().union(*[e.free for e in nodes])
    arguments = [structure.symbols[name] for name in (*observation.columns, *names) if name in used]
    return replace(observation, parts=(Part(ONE, ln(build.opaque(_unwritten, *arguments)), ()),), ranges=())


def _check_ranges(kernel: Kernel) -> None:
    """A fit's refusal of a prior that allows an invalid argument, wherever that needs no data and no inputs."""
    parameters = kernel.structure.parameters
    names = {parameter.name for parameter in parameters}
    if all((piece.lower.free | piece.upper.free) <= names for each in parameters for piece in each.pieces):
        plain = [each for each in kernel.ranges if not (each.extremes or each.table or each.is_total)]
        ranges = tuple(each for each in plain if each.range.argument.free <= names)
        with np.errstate(all="ignore"):
            check_ranges(replace(kernel, ranges=ranges), {})


class Setting:
    def __init__(self, structure: Structure, rows: int | None, decimals: Collection[Sym] = ()) -> None:
        self.structure, self.rows = structure, rows
        self.decimals = decimals
        """Those in the model's text. If it has any, its formulas are written in decimals too."""
        self.parameters = {parameter.name: parameter for parameter in structure.parameters}
        self._check()
        rules = [*structure.rules, *(rule for each in structure.observations for rule in each.rules)]
        self._rules = [each for rule in rules for each in conjuncts(rule.holds)]
        self.convert = Converter({name: self._symbol(e) for name, e in structure.symbols.items() if e.op == "sym"})
        self.names = Names({*structure.symbols, *structure.quantities})
        self.row = sympy.Symbol(self.names.fresh("i", "j", "l"), integer=True, positive=True)
        observations = tuple(_summed_up(each, structure) for each in structure.observations)
        self.is_abridged = observations != structure.observations
        priors = [piece.log_density for parameter in structure.parameters for piece in parameter.pieces]
        check_size(*priors, *(part.log_density for each in observations for part in each.parts))
        kernel = kernel_of(replace(structure, observations=observations))
        _check_ranges(kernel)
        several = len(kernel.ledgers) > 1
        self.samples = [
            SampleSymbols(
                kernel, place, self._size_name(ledger.observation.name, several), rows, self.names, self.convert
            )
            for place, ledger in enumerate(kernel.ledgers)
        ]
        for sample in self.samples:
            self.convert.sizes[sample.table.table] = self.row, self.convert(sample.size)
        constraints = tuple(Term(self._named(each.value), each.keys) for each in kernel.constraints)
        self.kernel = replace(kernel, terms=tuple(self._terms(kernel.terms)), constraints=constraints)
        self._learn_signs()

    @classmethod
    def of(cls, statements: Sequence[Statement], given: Mapping[str, Shape], rows: int | None = None) -> Setting:
        structure = resolve(statements, shapes_without_data(statements, given), has_data=True, joints=True)
        numbers = [node.value for node in walk(*[each.value for each in statements]) if isinstance(node, Number)]
        return cls(structure, rows, {number(each) for each in numbers if each % 1})

    def _check(self) -> None:
        structure = self.structure
        if not structure.observations:
            raise ModelError(
                "There is nothing to derive without both a prior and an observed variable that depends on it, as in "
                "'theta ~ Beta(a, b); x ~ Bernoulli(theta)'. To find a prior for a likelihood, use conjugate_prior."
            )
        if not structure.parameters:
            raise ModelError("This model has no parameter to estimate: every variable with '~' is observed.")
        if process := next(filter(None, (each.process for each in structure.parameters)), None):
            raise ProptoError(f"Nothing is derived for a model with {process.kind}. Fit it.")
        if any(each.of or each.columns for each in structure.parameters):
            raise ProptoError("Nothing is derived where other columns index a parameter, or enter its prior. Fit it.")
        if any(isinstance(joint, Covariance) for joint in structure.joints):
            raise ProptoError("Formulas for a matrix are not derived. A fit finds this posterior in closed form.")
        if len(structure.parameters) > MOST_PARAMETERS:
            raise ProptoError(f"This model is too large to derive: it has over {MOST_PARAMETERS} parameters. Fit it.")

    def _size_name(self, variable: str, several: bool) -> str:
        return self.names.fresh(f"n_{variable}") if several else self.names.fresh("n", "m", "N", "k", "r")

    def _symbol(self, e: Expr) -> Sym:
        if parameter := self.parameters.get(e.name):
            kinds = {piece.kind for piece in parameter.pieces}
            whole, positive = kinds == {"integer"}, e.nonnegative and kinds == {"continuous"}
        else:
            whole = any(set(rule.args) == {e, build.call("floor", e)} for rule in self._rules if rule.op == "eq")
            positive = any(rule.args in ((ZERO, e), (ZERO, 1 / e)) for rule in self._rules if rule.op == "lt")
        signed = e.nonnegative or any(rule.args == (ZERO, e) for rule in self._rules if rule.op == "le")
        known = {"real": True, "integer": whole, "positive": positive, "nonnegative": signed}
        return sympy.Symbol(e.name, **{fact: True for fact, holds in known.items() if holds})

    def _named(self, e: Expr) -> Expr:
        return build.rewrite(e, lambda part: next(filter(None, (each.meaning(part) for each in self.samples)), None))

    def _terms(self, terms: Sequence[Term]) -> Iterator[Term]:
        """Factors such as 1 / x!, which no parameter touches, are gathered into one product for each variable."""
        constants: dict[SampleSymbols, Expr] = defaultdict(lambda: ZERO)
        for term in terms:
            owner = next((each for each in self.samples if any(map(each.owns, term.value.walk()))), None)
            scalar, summed = partition(
                term.value, lambda factor: factor.free <= {*self.structure.scalars} and factor.op != "sum"
            )
            if owner and term.value.free.isdisjoint(self.parameters) and (summand := owner.logs_in(summed)):
                constants[owner] += scalar * summand
            else:  # every statistic is that of one group
                yield Term(self._named(term.value), owner.observation.keys if owner else term.keys)
        for sample, summand in constants.items():
            yield Term(sample.log_product(summand), sample.observation.keys)

    def _learn_signs(self) -> None:
        convert = self.convert
        orders = [rule for rule in self._rules if rule.op in ("le", "lt")]
        convert.strict += [
            gap for r in orders if r.op == "lt" and (gap := convert(r.args[1] - r.args[0])).is_Add and gap.is_finite
        ]
        gaps = [rule.args[1] - rule.args[0] for rule in orders] + [fact for s in self.samples for fact in s.facts()]
        self.convert = convert.assuming(gap for gap in map(convert, gaps) if not gap.is_nonnegative)
        gaps = [each.value for each in self.kernel.constraints]
        for parameter in self.parameters.values():
            lowers, uppers = zip(*[(piece.lower, piece.upper) for piece in parameter.pieces], strict=True)
            gaps += [parameter.symbol - build.call("min", *lowers), build.call("max", *uppers) - parameter.symbol]
            gaps += parameter.constraints
        for observation in self.kernel.structure.observations:
            gaps += [constraint for part in observation.parts for constraint in part.constraints]
            gaps += [gap for r in observation.ranges for gap in (r.argument - r.lower, r.upper - r.argument)]
        self.inside = self.convert.assuming(gap for gap in map(self.convert, gaps) if not gap.is_nonnegative)
        """Converts what need only be right where the joint density is not 0."""

    @property
    def statistics(self) -> dict[Sym, Statistic]:
        return {each.symbol: each for sample in self.samples for each in sample.statistics.values()}
