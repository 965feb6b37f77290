"""A model before its data: its prior, simulated samples, and their posteriors as the groups of one fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from propto.algebra.build import call
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.data import Source, open_source
from propto.data.request import Reduced
from propto.decision.simulation.planned_censoring import limit_inputs, recorded
from propto.decision.simulation.prior_predictive import draw_samples, require, value_of
from propto.decision.simulation.samples import Samples, statistics_of
from propto.decision.simulation.statistic import Aggregate
from propto.errors import ImproperError, ProptoError
from propto.inference.analysis import Analysis
from propto.inference.argument_checks import check_ranges
from propto.inference.joint import Joint
from propto.kernel.kernel import RangeCheck
from propto.kernel.ledger import Ledger
from propto.language import Statement
from propto.laws.law import Law
from propto.model import Query, resolve
from propto.model.distributions.distribution import floor
from propto.model.outline import Outline
from propto.model.roles import Roles
from propto.model.structure import Observation, Parameter, Shape, Structure
from propto.queries import law_of

SAMPLE: tuple[str, ...] = ("a sample`",)  # the groups' key; no model's name ends in a lone backtick
EARLIER = "earlier data`"


def planned(statements: Sequence[Statement], values: Mapping[str, Any]) -> tuple[Structure, Source]:
    """The model with these inputs, in which the variables on which nothing depends are observed."""
    outline = Outline(statements)
    if given := [name for name in values if name in outline.calls]:
        raise ProptoError(f"{given[0]} has a distribution, so it is drawn and cannot be given. Give only inputs.")
    for each in statements:
        if each.observed:
            raise each.place.error(f"simulated data have no columns to compute {each.name} from. Give it a plain name.")
    for name, node in outline.summaries.items():
        raise node.place.error(f"{name} is a constant of a first fit, which a simulation lacks. Write its value.")
    if outline.keys:
        key, statement = next(iter(outline.keys.items()))
        raise ProptoError(f"{statement.name} has a value for each {key}. Judge one group: drop the brackets.")
    source = open_source(None, values, outline.wanted())
    observed = Roles(outline, dict.fromkeys(outline.inputs, Shape("scalar")), False, ()).awaited
    if not observed:
        raise ProptoError("The model has nothing to observe. Add a statement such as x ~ Bernoulli(theta).")
    shapes = {**source.shapes, **dict.fromkeys(observed, Shape("column"))}
    missing = [name for name in outline.inputs if name not in values]
    flags = {name for variable in observed for name in {*outline.needs(variable)} - {*outline.feeding(variable)}}
    if flags.issuperset(missing):  # a missing flag is better met with how to write its limit
        structure = resolve(statements, dict.fromkeys(missing, Shape("column")) | shapes, has_data=True)
        limit_inputs(structure)
    if missing:
        raise outline.inputs[missing[0]].place.error(f"the input {missing[0]} needs a value.")
    return structure, source


def is_fixed(parameter: Parameter) -> bool:
    return [piece.kind for piece in parameter.pieces] == ["atom"]


@dataclass(eq=False)
class Experiment:
    """`earlier` is the log likelihood of data already seen, as an observation with one row and no columns."""

    structure: Structure
    constants: dict[str, Any]  # the scalar inputs, and any tables that `earlier` sums over
    columns: Mapping[str, Array] = field(default_factory=dict)  # the inputs that have a value for each row
    earlier: Observation | None = None

    @classmethod
    def of(cls, statements: Sequence[Statement], values: Mapping[str, Any]) -> Experiment:
        structure, source = planned(statements, values)
        columns = {name: column.numbers() for name, column in source.held.items() if not column.scalar}
        if blank := [name for name, column in columns.items() if not (len(column) and np.isfinite(column).all())]:
            raise ProptoError(f"{blank[0]} must be a finite number, or a list with one for each row.")
        check_arguments(structure, {**source.scalars, **columns})
        return cls(structure, dict(source.scalars), columns)

    @property
    def observed(self) -> list[str]:
        return [observation.name for observation in self.structure.observations]

    @property
    def unknowns(self) -> list[Parameter]:
        return [parameter for parameter in self.structure.parameters if not is_fixed(parameter)]

    @cached_property
    def known(self) -> dict[str, Any]:
        """The constants, and the parameters whose prior is one number."""
        known = dict(self.constants)
        for parameter in filter(is_fixed, self.structure.parameters):
            if (value := parameter.pieces[0].lower).free <= known.keys():
                known[parameter.name] = float(value_of(value, known))
        return known

    @cached_property
    def before(self) -> Analysis:
        return Analysis(replace(self.structure, observations=(self.earlier,) if self.earlier else ()))

    @cached_property
    def prior(self) -> Joint:
        """What is known before the sample."""
        self.before.check_scalars(self.constants)
        known = {*self.constants, *self.before.names}
        ranges = [RangeCheck(r, {}) for o in self.structure.observations for r in o.ranges if r.argument.free <= known]
        with np.errstate(all="ignore"):
            check_ranges(replace(self.before.plan.kernel, ranges=tuple(ranges)), self.constants)
        statistics = [statistics_of(request, self.constants, np.ones((1, 1))) for request in self.before.requests]
        try:
            return Joint(self.before, Reduced(self.constants, {}, tuple(statistics), {}))
        except ImproperError:
            raise ImproperError("The prior is improper, so there is no average over it. Give a proper one.") from None

    def prior_of(self, value: Expr, text: str | None = None) -> Law:
        return law_of(self.prior, Query(value, ()), text or str(value))

    @cached_property
    def after(self) -> Analysis:
        """The model with a group for each sample."""
        self.before.check_scalars(self.constants)
        observations = (*self.structure.observations, *filter(None, [self.earlier]))
        analysis = Analysis(
            replace(
                self.structure,
                parameters=tuple(p if is_fixed(p) else replace(p, keys=SAMPLE) for p in self.structure.parameters),
                observations=tuple(replace(each, keys=SAMPLE) for each in observations),
            )
        )
        analysis.nested_groups = []  # the samples stay in one batch
        if analysis.remainders:
            raise ProptoError(
                "This model has too many linked parameters to find the posteriors of thousands of samples at once."
            )
        return analysis

    @property
    def depth(self) -> int:
        """How many numerical integrals lie one inside another in each posterior, which is what makes it costly."""
        return self.after.plan.depth

    def posterior(self, samples: Samples) -> Joint:
        if self not in samples.fits:
            rows = [samples.rows[name] for name in self.observed]
            rows += [({}, np.ones((samples.size, 1)))] if self.earlier else []
            statistics = tuple(
                statistics_of(request, {**self.constants, **columns}, counts)
                for request, (columns, counts) in zip(self.after.requests, rows, strict=True)
            )
            labels = {SAMPLE: (np.arange(samples.size),)}
            samples.fits[self] = Joint(self.after, Reduced(self.constants, labels, statistics, {}))
        return samples.fits[self]  # type: ignore[no-any-return]

    def law(self, samples: Samples, value: Expr) -> Law:
        """The posterior of an expression, with a member for each sample."""
        if (self, value) not in samples.fits:
            samples.fits[self, value] = law_of(self.posterior(samples), Query(value, SAMPLE), str(value))
        return samples.fits[self, value]  # type: ignore[no-any-return]

    @cached_property
    def needs(self) -> list[Aggregate]:
        """The statistics on which the posterior depends. The kind "rows" stands for all the values."""
        read = self.after.plan.statistics_read
        return [need for ledger in self.after.plan.kernel.ledgers for name, need in _meanings(ledger) if name in read]

    def inputs(self, rows: int) -> dict[str, Array]:
        return {name: values[:rows] for name, values in self.columns.items()}

    def simulated(
        self, parameters: Mapping[str, Array], rows: Any, rng: np.random.Generator, inputs: Environment | None = None
    ) -> Samples:
        """A sample for each set of the parameters. Given `inputs`, `rows` may have a number for each variable."""
        inputs = self.inputs(rows) if inputs is None else inputs
        known = {**self.constants, **inputs}
        drawn = draw_samples(self.structure, known, parameters, rows, rng)
        return Samples.of(recorded(self.structure, drawn, known), inputs)


def check_arguments(structure: Structure, values: Mapping[str, Any]) -> None:
    """Refuse values that no sample can be drawn from. Rules that involve other names are passed over."""
    for observation in structure.observations:
        tests = [(rule.holds, rule.needs) for rule in observation.rules]
        for each in observation.ranges:
            within = "lt" if each.open else "le"
            holds = call("and", call(within, each.lower, each.argument), call(within, each.argument, each.upper))
            whole = [call("eq", each.argument, floor(each.argument))] if each.whole else []
            tests.append((call("and", holds, *whole), each.needs))
        for holds, needs in tests:
            if holds.free <= values.keys():
                require(holds, needs, sorted(holds.free), values)


def _meanings(ledger: Ledger) -> Iterator[tuple[str, Aggregate]]:
    yield from ((symbol.name, Aggregate("sum", e)) for (e, _), symbol in ledger.sums.items())
    yield from ((symbol.name, Aggregate("min", e)) for (e, _), symbol in ledger.minima.items())
    for (asked, _), symbols in ledger.centred.items():
        yield symbols.weight.name, Aggregate("sum", asked.weight)
        for mean, value in zip(symbols.means, asked.values, strict=True):
            yield mean.name, Aggregate("sum", asked.weight * value)
            yield from ((symbols.spread_name(apart), Aggregate("var", value)) for apart in (True, False))
    for tally, rows in ledger.tallies.items():
        yield rows.table, Aggregate("sum", tally.weight)
        for value in tally.values:
            yield from ((rows.table, Aggregate("rows", e)) for e in (value, tally.weight))
