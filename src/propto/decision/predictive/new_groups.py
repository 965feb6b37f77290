"""The groups that new rows fall in: those of the fit, and new ones, whose parameters follow their priors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from propto import queries
from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.data.columns import column_of
from propto.data.request import next_row
from propto.errors import ProptoError
from propto.families import FAMILIES
from propto.inference.joint import Joint
from propto.misspelt_labels import meant
from propto.model import Query
from propto.model.distributions.distribution import Standard
from propto.model.known_bounds import Knowledge
from propto.model.structure import Parameter, Pick, Process

_REST = "#rest"


class NewGroups:
    def __init__(self, joint: Joint) -> None:
        self._joint = joint
        self._parameters = joint.parameters
        self.picks: dict[str, Pick] = {}
        self.has_new_labels = False  # whether a process is wanted in a new copy, or a Markov one at a new label
        self._new: dict[str, Parameter] = {}  # parents first

    def keys_above(self, names: Iterable[str]) -> tuple[str, ...]:
        """The key columns of these parameters, and of those in their priors."""
        keys: list[str] = []
        names = [each for name in names for each in self._joint.plan.structure.vectors.get(name, (name,))]
        for parameter in (self._parameters[name] for name in names if name in self._parameters):
            above = {name for piece in parameter.pieces for name in piece.log_density.free} - {parameter.name}
            above |= parameter.process.sd.free if parameter.process else set()
            keys += [*parameter.keys, *self.keys_above(sorted(above))] if parameter.keys else []
            keys += [key for view in self._parameters.values() if view.of == parameter.name for key in view.keys]
            keys += sorted(parameter.columns)  # a new group's covariates, which are as constant as its labels
        return tuple(dict.fromkeys(keys))

    def placed(self, e: Expr, labels: Mapping[str, Any], inputs: Mapping[str, Expr] | None = None) -> Expr:
        """`e` on a row with these labels. A parameter whose keys have none still stands for each group.

        A smooth may find its last key among the `inputs` instead.
        """

        def rule(part: Expr) -> Expr | None:
            if part.op == "is":
                column = part.args[0]
                compared = [each.value for each in e.walk() if each.op == "is" and each.args[0] is column]
                if isinstance(label := labels[column.name], str):
                    check_spelling(column.name, str(label), compared)
                return build.const(int(column_of(column.name, np.array([label])).equals(part.value)[0] == 1))
            parameter = self._parameters.get(part.name) if part.op == "sym" else None
            if (
                parameter
                and parameter.is_smooth
                and (key := parameter.keys[-1]) not in labels
                and key in (inputs or {})
            ):
                return self.placed(self._curve_at(parameter, (inputs or {})[key]), labels)
            if parameter is None or labels.keys().isdisjoint(parameter.keys):
                return None
            if missing := [key for key in parameter.keys if key not in labels]:
                raise ProptoError(f"{parameter.name} also has a value for each {missing[0]}. Pass {missing[0]}= too.")
            return self._in_group(parameter, labels)

        return build.rewrite(e, rule)

    def _in_group(self, parameter: Parameter, labels: Mapping[str, Any]) -> Expr:
        if parameter.of:
            viewed = self._parameters[parameter.of]
            renamed = {own: labels[key] for own, key in zip(viewed.keys, parameter.keys, strict=True)}
            return self._in_group(viewed, {**labels, **renamed})
        pick = Pick(parameter.name, tuple(_label(labels[key]) for key in parameter.keys))
        symbol = build.symbol(pick.name, parameter.symbol.nonnegative)
        if parameter.process:
            self.picks[symbol.name] = self._along(parameter.process, pick, labels)
            return symbol
        try:
            self._joint.labels(parameter.keys).find(pick.labels)
            self.picks[symbol.name] = pick
        except ProptoError:
            self._check_labels(parameter.keys, pick.labels)
            if any(parameter.name in prior.names for prior in self._joint.plan.structure.joints):
                raise  # a component of a vector has no prior of its own for a new group to follow
            if symbol.name not in self._new:
                own = build.substitution({parameter.name: symbol} | _covariates(parameter, labels))
                pieces = tuple(piece.changed(lambda e: self.placed(own(e), labels)) for piece in parameter.pieces)
                self._new[symbol.name] = replace(parameter, symbol=symbol, keys=(), pieces=pieces)
        return symbol

    def _curve_at(self, parameter: Parameter, position: Expr) -> Expr:
        """Right for each row by itself. What the basis leaves out is not tied from one position to another."""
        curve, rest = self._joint.curves[parameter.name], build.symbol(parameter.name + _REST)
        self._new[rest.name] = Parameter(rest, (), Standard(FAMILIES["Normal"], rest, (ZERO, ONE)).pieces, (), ())
        factors = [*(each.symbol for each in curve.coefficients), curve.sd * rest]
        return build.add(*[build.opaque(partial(curve.basis.column, k), position) * e for k, e in enumerate(factors)])

    def _along(self, process: Process, pick: Pick, labels: Mapping[str, Any]) -> Pick:
        """A process can be picked anywhere along its key."""
        fitted = self._joint.labels(self._parameters[pick.parameter].keys)
        try:
            positions = fitted.positions[fitted.in_copy(pick.labels[:-1])]
        except ProptoError:
            self._check_labels(fitted.keys, pick.labels[:-1])
            for argument in (process.sd, process.rho):
                self.placed(argument, labels)
            self.has_new_labels = True
            return pick._replace(in_new_copy=True)
        self.has_new_labels |= process.kind != "Smooth" and fitted.position_of(pick.labels[-1]) not in positions
        return pick

    def _check_labels(self, keys: tuple[str, ...], labels: Sequence[str | float]) -> None:
        try:
            columns = self._joint.labels(keys).columns
        except ProptoError:  # no data are grouped in this way
            return
        for key, column, label in zip(keys, columns, labels, strict=False):
            if column.dtype.kind not in "iufb" or isinstance(label, str):
                check_spelling(key, str(label), map(str, np.unique(column)))

    @property
    def next_row(self) -> int:
        """The number of the first new row, if the model has a parameter for each row."""
        return next_row(self._joint.reduced)

    @property
    def names(self) -> frozenset[str]:
        """Of every unknown that a placed expression may hold."""
        return frozenset((*self._parameters, *self.picks, *self._new))

    @property
    def new(self) -> tuple[str, ...]:
        """The parameters of groups that the fit did not have."""
        return tuple(name for name in self._new if not name.endswith(_REST))

    def teach(self, known: Knowledge) -> None:
        for name, parameter in {**self._parameters, **self._new}.items():
            known.learn(name, parameter.pieces)
        for name, pick in self.picks.items():
            known.learn(name, self._parameters[pick.parameter].pieces)

    def query(self, value: Expr) -> Query:
        keys = [key for name in sorted(value.free & self._parameters.keys()) for key in self._parameters[name].keys]
        if keys and queries.has_sampled_groups(self._joint):
            raise ProptoError(f"Groups that were fitted together are predicted one at a time. Pass {keys[0]}=.")
        return Query(value, tuple(dict.fromkeys(keys)), self.picks)

    def extended(self) -> Joint:
        """The posterior, with the parameters of the new groups."""
        return queries.with_parameters(self._joint, self._new.values(), self.picks)


def _covariates(parameter: Parameter, labels: Mapping[str, Any]) -> dict[str, Expr]:
    """The numbers that a new group's prior takes from its row."""
    if missing := sorted(parameter.columns - labels.keys()):
        raise ProptoError(f"The prior of {parameter.name} in a new group needs {missing[0]}. Pass {missing[0]}= too.")
    parts = [e for piece in parameter.pieces for part in piece.parts for e in part.walk()]
    numbers = parameter.columns.difference(e.args[0].name for e in parts if e.op == "is")
    return {name: build.const(float(column_of(name, np.array([labels[name]])).numbers()[0])) for name in numbers}


def check_spelling(key: str, label: str, known: Iterable[str]) -> None:
    if like := meant([label], known):
        raise ProptoError(
            f"There is no {key} {label!r}. Did you mean {like[label]!r}? A new {key} needs a label less like that."
        ) from None


def _label(value: Any) -> str | float:
    return value.item() if value.dtype.kind in "iuf" else str(value)
