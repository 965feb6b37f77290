"""Posterior predictive checks: a statistic of the data, and of replicates simulated from posterior draws.

A statistic that uses parameters is a discrepancy (Gelman, Meng and Stern, 1996). Each draw then gives it a realised
value, from the data, and a replicated one, from the data that the same draw simulates.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from propto import queries
from propto.algebra import build
from propto.arrays import Array
from propto.data import Source
from propto.data.columns import Column
from propto.data.plan import plan_for
from propto.data.rows import common_length
from propto.decision.predictive.inputs import cells, columns_of, row_counts
from propto.decision.simulation.prior_predictive import drawn, value_of
from propto.decision.simulation.samples import at_once, batch_sizes
from propto.decision.simulation.statistic import Statistic, applied
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import places_among
from propto.model.distributions.categories import labels_key
from propto.model.structure import Observation, Pick, Structure

_MOST_ROWS, _MOST_VALUES = 100_000_000, 2_000_000_000


class Replication:
    """Only the variables in the statistic are drawn again. All else is held as it was observed."""

    def __init__(self, joint: Joint, structure: Structure, source: Source, statistic: Any) -> None:
        if source.summaries:
            raise ProptoError("A check needs the rows themselves, not a Summary.")
        self._joint, self._structure, self._source = joint, structure, source
        self._columns = columns_of(source)
        observed = [each.name for each in structure.observations]
        self._defined = {each.name: each.definition for each in structure.observations if each.definition}
        self._parameters: frozenset[str] = frozenset()  # those in the statistic
        self._picks: Mapping[str, Pick] = {}
        if callable(statistic):
            self._statistic: Callable[[Mapping[str, Any]], Array] = partial(applied, statistic, observed)
            used = set(observed)
        elif isinstance(statistic, str):
            varying = [name for name in self._columns if name not in source.scalars or name in observed]
            self._statistic = read = Statistic(statistic, [*varying, *self._defined], source.scalars, structure)
            used, self._parameters, self._picks = read.columns, read.parameters, read.picks
        else:
            raise ProptoError(f"A statistic is text such as 'max(x)', or a function, not {statistic!r:.80}.")
        order = list(structure.distributions)
        self._drawn = [each for each in structure.observations if each.name in used]
        if not self._drawn or any(each.name not in order for each in self._drawn):
            raise ProptoError(
                f"The statistic must involve an observed number: {', '.join(observed) or 'there is none'}."
            )
        for each in self._drawn:
            held = {name for part in each.parts for name in part.log_density.free}
            if each.definition and (hidden := sorted(used & each.definition.free - held)):
                raise ProptoError(f"Replicates are of {each.name}, so write the statistic in that, not in {hidden[0]}.")
            for other in (other for other in self._drawn if other is not each):
                if other.definition and other.definition.free.intersection(self._columns) & held:
                    raise ProptoError(f"{each.name} depends on the columns of {other.name}. Check each by itself.")
        self._drawn.sort(key=lambda each: order.index(each.name))
        self._rows = {each.name: self._usable(each, used) for each in self._drawn}

    def _usable(self, observation: Observation, used: set[str]) -> dict[str, Array]:
        """The columns that go with a variable, on the rows where it, and each other that it may meet, has a value."""
        length = self._length(observation)
        beside = [each for each in self._drawn if self._length(each) == length]
        names = {name for each in beside for name in (*each.columns, *each.keys)} - self._defined.keys()
        names |= {name for name in used - self._defined.keys() if len(self._columns[name].values) == length}
        labels = self._source.wanted.keys + self._source.wanted.texts
        read = {name: cells(self._columns[name], () if self._columns[name].as_days else labels) for name in names}
        read |= {f"#{key}": cells(self._columns[key], labels) for each in beside for key in each.keys}
        read |= {each.name: self._positions(each.name) for each in beside if each.name in self._source.wanted.texts}
        for request in self._joint.analysis.requests:
            for symbol, (name, label) in plan_for(request).matches.items():
                if name in names:
                    read[symbol] = self._columns[name].equals(label) * 1.0, read[name][1]
        values = {name: np.broadcast_to(each, length) for name, (each, _) in read.items()}
        known, kept = {**self._source.scalars, **values}, np.ones(length, dtype=bool)
        for _, missing in read.values():
            kept &= ~missing
        for each in beside:
            if each.definition:
                values[each.name] = known[each.name] = np.broadcast_to(value_of(each.definition, known) * 1.0, length)
            others = [other.definition or build.symbol(other.name) for other in self._drawn if other is not each]
            if any(each.condition.free & other.free for other in others):
                raise ProptoError(f"The condition of {each.name} uses another variable in the statistic. Check each.")
            kept &= value_of(each.condition, known) != 0
        for part in (part for part in observation.parts if part.censored):
            if np.any(kept & (value_of(part.condition, known) != 0)):
                raise ProptoError(
                    f"{observation.name} has censored rows, and the model does not say how to censor new ones."
                )
        counts = self._counts(length) * kept
        if not counts.any():
            raise ProptoError(f"There are no rows of {observation.name} to check.")
        return {name: np.repeat(each, counts) for name, each in values.items()}

    def _positions(self, name: str) -> tuple[Array, Array]:
        """Categories as they are drawn: each label's position, from 0. Also which of them are missing."""
        column, labels = self._columns[name], self._structure.labels.get(labels_key(name))
        if not labels:
            return cells(column, ())
        matches, missing = np.array([column.equals(label) for label in labels]), cells(column, (name,))[1]
        if (stray := ~matches.any(axis=0) & ~missing).any():
            raise ProptoError(f"The data have {name} = {column.cell(int(stray.argmax()))}, which is not a category.")
        return matches.argmax(axis=0) * 1.0, missing

    def _length(self, observation: Observation) -> int:
        names = [name for name in (*observation.columns, *observation.keys) if name not in self._defined]
        return common_length({name: self._columns[name] for name in names}, observation.name)

    def _counts(self, length: int) -> Array:
        weights = self._source.weights
        apart = isinstance(weights, Column) and len(weights.values) not in (1, length)  # they are another variable's
        counts = np.ones(length) if apart else row_counts(self._source, length)
        if counts.sum() > _MOST_ROWS:
            raise ProptoError(f"In a check, weights may total at most 100 million rows, not {counts.sum():,.0f}.")
        return np.asarray(counts, dtype=np.intp)

    def _known(self, rows: Mapping[str, Mapping[str, Array]]) -> dict[str, Any]:
        return {**self._source.scalars, **{name: values for each in rows.values() for name, values in each.items()}}

    def _observed(self, parameters: Mapping[str, Array]) -> Array:
        known = self._known(self._rows) | {name: rows[name][None] for name, rows in self._rows.items()}
        return self._statistic({**known, **parameters})

    def compared(self, count: int, generator: np.random.Generator) -> tuple[float | Array, Array]:
        """The statistic of the data, at each draw if it uses parameters, and that of each replicate."""
        width = sum(len(rows[name]) for name, rows in self._rows.items())
        if width * count > _MOST_VALUES:
            raise ProptoError(
                f"{count:,} replicates of {width:,} rows are too many. Check a part, or lower replicates=."
            )
        parameters = self._joint.plan.structure.parameters
        places = {each.name: self._places(each) for each in self._drawn}
        width += sum(self._joint.labels(each.keys).size if each.keys else 1 for each in parameters)
        realised, replicated = [], []
        for size in batch_sizes(count, at_once(width)):
            values, fresh = self._some(size, places, generator)
            replicated.append(self._statistic(self._known(self._rows) | fresh | values))
            realised += [self._observed(values)] if values else []
        return np.concatenate(realised) if realised else float(self._observed({})[0]), np.concatenate(replicated)

    def _places(self, observation: Observation) -> dict[tuple[str, ...], Array]:
        """Each row's group, for each set of keys that the variable's parameters have."""
        rows, places = self._rows[observation.name], {}
        for keys in {
            each.keys for each in self._structure.parameters if set() < set(each.keys) <= set(observation.keys)
        }:
            labels = self._joint.labels(keys)
            own = [
                rows[f"#{key}"].astype(str) if c.dtype.kind == "U" else rows[f"#{key}"]
                for key, c in zip(keys, labels.columns, strict=True)
            ]
            places[keys] = places_among(keys, labels.columns, keys, own)
            for key, column, values in zip(keys, labels.columns, own, strict=True):
                if len(strays := values[column[places[keys]] != values]):
                    raise ProptoError(f"The data have {key} = {str(strays[0])!r} in a group that the fit did not have.")
        return places

    def _some(
        self, size: int, places: Mapping[str, Mapping[tuple[str, ...], Array]], rng: np.random.Generator
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Draws of the parameters in the statistic, and the replicates that go with them."""
        draws = queries.draws(self._joint, size, rng)
        values: dict[str, Array] = {}
        for name, pick in self._picks.items():
            group = self._joint.labels(self._structure.named[pick.parameter].keys).find(pick.labels)
            values[name] = {**self._joint.environment, **draws}[pick.parameter][..., group, None]  # or a covariate
        fresh: dict[str, Array] = {}
        for name, rows in self._rows.items():
            known = {**self._source.scalars, **rows, **fresh}
            for each in self._structure.parameters:
                if not each.keys:
                    known[each.name] = draws[each.name][:, None]
                elif each.keys in places[name]:
                    known[each.name] = draws[each.name][:, places[name][each.keys]]
            fresh[name] = drawn(self._structure.distributions[name], known, (size, len(rows[name])), rng)
            values |= {each: np.asarray(known[each]) for each in self._parameters if each in known}
        if apart := sorted(self._parameters - values.keys()):
            raise ProptoError(f"The rows of {' and '.join(fresh)} are not in the groups of {apart[0]}. Pick one group.")
        return values, fresh
