"""Reading what is to be predicted: one statement, and its distribution for each set of labels in the new rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.tables import Table
from propto.arrays import Array, distinct_rows
from propto.data import Source, open_source
from propto.data.columns import Column, refusal, shown
from propto.data.rows import common_length
from propto.decision.predictive.inputs import cells, columns_of, row_counts
from propto.decision.predictive.new_groups import NewGroups
from propto.decision.simulation.prior_predictive import require, value_of
from propto.errors import DataError, ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import as_label
from propto.language import Statement, parse, parse_expression
from propto.language.syntax import Call, Name, Node, near_miss, walk
from propto.language.writing import name_of
from propto.model.dates import Dates
from propto.model.distributions import signatures
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.reading import Reader
from propto.model.distributions.requirements import RuleBook
from propto.model.expressions import CONSTANTS, Translator, Value
from propto.model.known_bounds import Knowledge
from propto.model.outline import Outline
from propto.model.structure import ROW, Range, Simplex

NEW = "#new"
_MOST_KINDS = 60


@dataclass(frozen=True)
class Kind:
    """The new rows that have the same labels."""

    distribution: Distribution
    table: Table  # the distinct rows of the columns that vary, and how many there are of each
    ledger: RuleBook  # what the distribution requires of the parameters
    places: Array  # of each of the rows in the table


@dataclass(frozen=True)
class Inputs:
    """The new rows, copied from wherever they were given. Every array has an entry for each."""

    labels: dict[str, Array]
    numbers: dict[str, Array]
    dates: dict[str, bool | None]  # whether each name is a date
    counts: Array  # how many rows each stands for
    from_table: bool


@dataclass(frozen=True)
class Opened:
    """The columns that a prediction uses, as they were given."""

    source: Source
    columns: dict[str, Column]
    length: int
    from_table: bool


class NewRows:
    def __init__(self, joint: Joint, model: Sequence[Statement], what: str, has_table: bool) -> None:
        self.groups, self._joint, self._what = NewGroups(joint), joint, what
        self._statement, self.name = _statement(joint, model, what, has_table)
        others = [each for each in model if each.name != self._statement.name]
        vectors = {name.partition("[")[0] for name in joint.plan.structure.symbols if name.endswith("]")}
        self._outline = Outline([*others, self._statement], vectors)

    def read(self, table: Any, inputs: Mapping[str, Any], weights: Any, usual_weights: str | None) -> Inputs:
        """Without `weights`, the column that gave the fit its weights gives them, if the table has it."""
        opened = self.opened(table, inputs, weights, usual_weights)
        if opened.length > 1 and table is None and "~" not in self._what:
            raise ProptoError(
                f"The inputs have {opened.length} rows. For an answer for each, use predict({self._what!r}, ...). "
                f"For their total, pass them as a table, as in predictive({self._what!r}, {{...}})."
            )
        return self.inputs(opened, row_counts(opened.source, opened.length))

    @property
    def needs(self) -> tuple[str, ...]:
        """The inputs and keys that the prediction uses."""
        needs = self._outline.needs(self._statement.name)
        inputs = [name for name in needs if not _is_parameter(self._joint, name)]
        return tuple(dict.fromkeys((*inputs, *self.groups.keys_above(needs))))

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that the model compares with labels."""
        return self._outline.wanted().texts

    def opened(self, table: Any, inputs: Mapping[str, Any], weights: Any, usual_weights: str | None) -> Opened:
        structure, whole = self._joint.plan.structure, self._outline.wanted()
        needs = self._outline.needs(self._statement.name)
        keys = self.groups.keys_above(needs)
        needs = [name for name in needs if not _is_parameter(self._joint, name)]
        matrices = [n for n in inputs if f"{n}[0]" in structure.symbols and n in needs and n not in whole.constants]
        inputs = {**inputs, **{name: np.atleast_2d(inputs[name]) for name in matrices}}
        wanted = replace(whole, variables=(), inputs=tuple(needs), keys=keys, first_row=self.groups.next_row)
        source = open_source(table, inputs, wanted, weights=weights, usual_weights=usual_weights)
        columns = columns_of(source)
        length = common_length(columns, self.name)
        if table is not None and all(column.scalar for column in columns.values()):
            length = source.table.length() if source.table else _length_of(table, source.names)
        return Opened(source, columns, length, table is not None)

    def inputs(self, opened: Opened, counts: Array, with_gaps: bool = False) -> Inputs:
        """Those of the rows that count. `with_gaps` says that the others may lack values."""
        source, columns, length, structure = opened.source, opened.columns, opened.length, self._joint.plan.structure
        keys, needs, texts, kept = source.wanted.keys, source.wanted.inputs, source.wanted.texts, counts > 0
        labels, numbers = {}, {name: np.full(1, value) for name, value in source.scalars.items()}
        for name, column in columns.items():
            values, missing = cells(column, keys + texts)
            if (missing := missing & kept if with_gaps else missing).any():
                raise refusal(column.place(int(missing.argmax())), f"{name} is missing, but the prediction needs it.")
            if name in keys + texts:
                labels[name] = values
            is_number = name not in texts or column.as_days or (column.levels is None and values.dtype.kind != "M")
            if is_number and (name in needs or name not in keys):
                numbers[name] = cells(column, ())[0]
                if (endless := np.isinf(numbers[name])).any():
                    raise refusal(column.place(int(endless.argmax())), f"{name} is infinite, but it must be finite.")
        labels, numbers = ({n: np.broadcast_to(v, length)[kept] for n, v in each.items()} for each in (labels, numbers))
        dates = {**structure.dates, **{name: s.dates for name, s in source.shapes.items() if s.dates is not None}}
        return Inputs(labels, numbers, dates, counts[kept], opened.from_table)

    def along_curves(self, inputs: Inputs) -> Inputs:
        """With the keys that only smooths need as numbers, so that rows which differ in them can share a question."""
        needs = self._outline.needs(self._statement.name)
        curves = [self._joint.curves[name].parameter for name in needs if name in self._joint.curves]
        others = {*self.groups.keys_above(set(needs) - self._joint.curves.keys()), *self.texts}
        labels, numbers = dict(inputs.labels), dict(inputs.numbers)
        for *_, key in (each.keys for each in curves):
            if key in labels and key not in others and not any(key in each.keys[:-1] for each in curves):
                fitted = next(self._joint.labels(each.keys) for each in curves if each.keys[-1] == key)
                distinct, places = np.unique(labels.pop(key), return_inverse=True)
                numbers[key] = np.array([fitted.position_of(as_label(each)) for each in distinct])[places]
        return replace(inputs, labels=labels, numbers=numbers)

    def kinds(self, inputs: Inputs, copies: int) -> list[Kind]:
        if ROW in inputs.labels and (inputs.counts * copies > 1).any() and self.groups.next_row in inputs.labels[ROW]:
            raise ProptoError("Each new row has a parameter of its own. Pass a table that lists every row once.")
        if len(sets := rows_by_labels(inputs)) > _MOST_KINDS:
            raise ProptoError(
                f"A total can run over at most {_MOST_KINDS} values of {' and '.join(inputs.labels)}, but the table "
                f"has {len(sets):,}. Predict each group, or simulate from the posterior's draws."
            )
        kinds = [kind for chosen in sets if (kind := self.kind(inputs, chosen, copies))]
        if not kinds:
            raise ProptoError(f"There are no rows for which to predict {self.name}.")
        return kinds

    def kind(self, inputs: Inputs, chosen: Array, copies: int) -> Kind | None:
        """For rows that have the same labels. None if the statement's condition leaves none of them."""
        labels = {name: values[chosen[0]] for name, values in inputs.labels.items()}
        columns = {name: values[chosen] for name, values in inputs.numbers.items()}
        dates = self._outline.dates(inputs.dates)
        if self._statement.condition:
            names = _RowNames(self._joint, self._outline, self.groups, labels, columns, dates)
            condition = names.scalar(self._statement.condition)
            if not condition.free <= {*columns, *self._joint.reduced.scalars}:
                raise self._statement.condition.place.error("the condition must use data only.")
            kept = np.broadcast_to(value_of(condition, {**self._joint.environment, **columns}) != 0, len(chosen))
            chosen, columns = chosen[kept], {name: values[kept] for name, values in columns.items()}
        if not len(chosen):
            return None
        self._check_required(labels, columns, dates)
        names = _RowNames(self._joint, self._outline, self.groups, labels, columns, dates)
        distribution, ledger = self._distribution(names)
        for rule in ledger.rules.values():
            require(rule.holds, rule.needs, rule.shown, {**self._joint.environment, **columns})
        first, row = distinct_rows([columns[name] for name in names.varying] or [np.zeros(len(chosen))])
        counts = np.bincount(row, inputs.counts[chosen]) * copies
        return Kind(distribution, Table({name: columns[name][first] for name in names.varying}, counts), ledger, row)

    def _check_required(self, labels: Mapping[str, Any], columns: Mapping[str, Array], dates: Dates) -> None:
        """Of the model's conditions on its rows, those that are about the prediction's own inputs."""
        for node, needs in self._outline.required():
            used = {each.name for each in walk(node) if isinstance(each, Name) and not self._outline.is_constant(each)}
            if used and used <= {*labels, *columns}:
                holds = _RowNames(self._joint, self._outline, self.groups, labels, columns, dates).scalar(node)
                broken = np.atleast_1d(value_of(holds, {**self._joint.environment, **columns}) == 0)
                if broken.any():
                    row = {name: values[broken.argmax()] for name, values in columns.items()} | dict(labels)
                    stated = " and ".join(f"{name} = {shown(row[name])}" for name in sorted(used))
                    raise DataError(f"{stated}, but {needs}.")

    def _distribution(self, names: _RowNames) -> tuple[Distribution, RuleBook]:
        name, known = self._statement.name, Knowledge()
        for nonnegative in (False, True):  # the sign lets the algebra recognise more
            variable = names.known[name] = build.symbol(NEW, nonnegative)
            reader = Reader(names, variable, observed=True)
            distribution = reader.read(self._outline.calls[name])
            if not distribution.lower.nonnegative:
                break
        self.groups.picks.update(names.picks)
        self.groups.teach(known)
        known.learn(NEW, distribution.pieces)
        ledger = RuleBook(known)
        for requirement in reader.requirements:
            ledger.require(requirement)
        for total in reader.totals:
            ledger.ranges.append(Range(total, -1e-6, 1e-6, f"the density of {self.name} must total 1", build.ONE))
        return distribution, ledger


def _length_of(table: Mapping[Any, Any], used: Collection[str]) -> int:
    """The rows of a mapping, none of whose columns the prediction needs."""
    others = [column for name, column in table.items() if name not in used and not isinstance(column, str)]
    lengths = {len(column) for column in others if isinstance(column, Sized) and np.iterable(column)}
    if len(lengths) > 1:
        raise ProptoError(f"The table's columns must be equally long, but they have {min(lengths)} and {max(lengths)}.")
    return max(lengths, default=1)


def rows_by_labels(inputs: Inputs) -> list[Array]:
    """The rows that have each set of labels."""
    if not len(inputs.counts):
        return []
    first, kind = distinct_rows(list(inputs.labels.values()) or [np.zeros(len(inputs.counts))])
    return np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[: len(first) - 1])


def _is_parameter(joint: Joint, name: str) -> bool:
    return name in joint.analysis.names or name in joint.plan.structure.vectors


def _observed_as(what: str, model: Sequence[Statement]) -> Statement | None:
    """The statement that observes this expression, however it is spaced."""
    if "~" in what or not any(each.observed for each in model):
        return None
    name = name_of(parse_expression(what))
    return next((each for each in model if each.observed and each.name == name), None)


def _is_plain_name(node: Node) -> bool:
    return isinstance(node, Name) and not node.indices


def _statement(joint: Joint, model: Sequence[Statement], what: str, has_table: bool) -> tuple[Statement, str]:
    """The statement to predict, uncensored, and its name."""
    if not isinstance(what, str):
        raise ProptoError(f"Say what to predict with text, as in predictive('x'), not with {what!r:.80}.")
    by_name = {each.name: each for each in model}
    if found := by_name.get(what) or by_name.get(what.strip().strip("`")) or _observed_as(what, model):
        if found.sign == "=" or _is_parameter(joint, found.name):
            value = Call(found.place, "Point", (Name(found.place, found.name, backticks=True),), {})
            return Statement(found.place, NEW, (), "~", value), found.name
        found = found if has_table else replace(found, condition=None)
    elif "~" not in what and not _is_plain_name(node := parse_expression(what)):
        return Statement(node.place, NEW, (), "~", Call(node.place, "Point", (node,), {})), what
    elif "~" not in what:
        for each in model:
            if each.observed and any(isinstance(node, Name) and node.name == what for node in walk(each.observed)):
                raise ProptoError(
                    f"The model observes {each.name}, so predict that. To predict {what} itself, give it the "
                    "distribution: for log(y) ~ Normal(...), write y ~ LogNormal(...)."
                )
        raise ProptoError(
            f"The model has no name {what:.80}.{near_miss(what, by_name)} Name one of its variables, or write a "
            "statement such as 'k ~ Binomial(20, p)'."
        )
    else:
        found, *others = parse(what)
        if others or found.sign != "~" or found.keys:
            raise (others[0] if others else found).place.error("give one statement with '~', without brackets.")
        if found.name in by_name and (by_name[found.name].sign == "=" or _is_parameter(joint, found.name)):
            raise found.place.error(f"the model already has {found.name}. Give the new variable another name.")
    found, call = replace(found, observed=None), signatures.spelt_out(found.value)
    if "size" in call.keywords or call.name in signatures.MULTIVARIATE:
        raise found.place.error(
            "a prediction is of one number. Write a statement for one component, such as 'k ~ Binomial(20, p[0])'."
        )
    call = replace(call, keywords={keyword: node for keyword, node in call.keywords.items() if keyword != "labels"})
    return replace(found, value=signatures.inner(call)[0] if call.name == "Censored" else call), found.name


class _RowNames(Translator):
    """The model's names, on rows with these labels. An input that does not vary is a plain number."""

    def __init__(
        self,
        joint: Joint,
        outline: Outline,
        groups: NewGroups,
        labels: Mapping[str, Any],
        columns: Mapping[str, Array],
        dates: Dates,
    ) -> None:
        super().__init__()
        self._structure, self._outline, self._groups, self._labels = joint.plan.structure, outline, groups, labels
        self._depth, self.labels, self.dates = 0, dict(self._structure.labels), dates
        for prior in self._structure.joints:
            self.simplices |= {prior.components} if isinstance(prior, Simplex) else set()
        self.varying = [name for name, values in columns.items() if np.ptp(values) != 0]
        symbols = self._structure.symbols
        self.summaries = {name: symbols[name] for name in self._structure.summaries}
        self._inputs = {name: symbols[name] for name in joint.reduced.scalars if name in symbols}
        for name, values in columns.items():
            varies = name in self.varying
            exact = int(labels[name]) if isinstance(labels.get(name), np.integer) else float(values[0])
            self._inputs[name] = build.symbol(name, bool(values.min() >= 0)) if varies else build.const(exact)
        self.known: dict[str, Value] = {name: symbols[name] for name in joint.analysis.names}

    def value(self, node: Node) -> Value:
        """Groups are filled in last, so that p['A'] can still pick one of its own."""
        self._depth += 1
        value = super().value(node)
        self._depth -= 1
        return value if self._depth else self._placed(value)

    def _placed(self, value: Value) -> Value:
        if isinstance(value, Expr):
            return self._groups.placed(value, self._labels, self._inputs)
        return tuple(map(self._placed, value))

    def lookup(self, node: Name) -> Value:
        name, statement = node.name, self._outline.statements.get(node.name)
        if self._outline.is_constant(node):
            return CONSTANTS[name]
        if name not in self.known:
            self.known[name] = self.value(statement.value) if statement and statement.sign == "=" else self._given(node)
        return self.known[name]

    def _given(self, node: Name) -> Value:
        name = node.name
        if name in self._structure.vectors:
            return tuple(self.lookup(replace(node, name=each)) for each in self._structure.vectors[name])
        if name in self._structure.quantities:
            return self._structure.quantities[name].value
        if name in self._inputs:
            return self._inputs[name]
        entries = [self._inputs.get(f"{name}[{place}]") for place in range(len(self._inputs))]
        if not any(entries):
            raise node.place.error(
                f"the prediction needs a value of {name}. Pass {name}=, or a table with that column."
            )
        return tuple(entry for entry in entries if entry)

    def keys_of(self, name: str) -> tuple[str, ...]:
        quantity, statement = self._structure.named.get(name), self._outline.statements.get(name)
        return quantity.keys if quantity else statement.keys if statement else ()

    def text_column(self, node: Name) -> Expr:
        if node.name not in self._labels:
            raise node.place.error(f"the prediction needs a label for {node.name}. Pass {node.name}=.")
        return build.symbol(node.name)
