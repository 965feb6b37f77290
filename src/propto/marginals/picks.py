"""Single groups of grouped parameters, as in `p['A']`, in terms of what was fitted.

Along an ordered key a pick may lie between or beyond the labels. Given the fitted values it is then Normal, so it is
written as its conditional mean plus standard normals of its own. For a Markov process only the nearest value on each
side matters, and each pick in turn becomes such a neighbour, which gives several picks their joint law.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.engines.step import pinned_name
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import as_label
from propto.inference.processes.markov import is_whole
from propto.model.structure import Parameter, Pick

_Neighbour = tuple[float, Expr]  # its distance and its value


class Picked:
    def __init__(self, joint: Joint, picks: Mapping[str, Pick]) -> None:
        self._joint, structure = joint, joint.plan.structure
        self.values: dict[str, Expr] = {}  # of the picks, by their names
        self.groups: dict[str, tuple[str, tuple[str, ...], int]] = {}  # each pinned name's parameter, keys and group
        self.noise: list[str] = []
        self._parameters = joint.parameters if picks else {}
        copies: dict[Pick, dict[str, float]] = defaultdict(dict)
        for name, pick in picks.items():
            if covariate := structure.covariates.get(pick.parameter):
                group = joint.labels(covariate.keys).find(pick.labels)
                self.values[name] = build.const(float(joint.environment[pick.parameter][group]))
            elif (parameter := self._parameters[self._parameters[pick.parameter].of or pick.parameter]).process:
                labels = joint.labels(parameter.keys)
                own = Pick(parameter.name, pick.labels[:-1], pick.in_new_copy)
                if own.labels and not own.in_new_copy:  # under the fit's own spelling
                    first = labels.in_copy(own.labels)[0]
                    own = own._replace(labels=tuple(as_label(column[first]) for column in labels.columns[:-1]))
                copies[own][name] = labels.position_of(pick.labels[-1])
            else:
                self.values[name] = self._pinned(parameter, joint.labels(parameter.keys).find(pick.labels))
        for own, positions in copies.items():
            along = self._smooth if self._parameters[own.parameter].is_smooth else self._markov
            values = along(own, sorted(set(positions.values())))
            self.values |= {name: values[position] for name, position in positions.items()}

    def at(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Columns of the pinned groups at joint draws, and of the noise. The same draws give the same noise."""
        first = np.ascontiguousarray(next(iter(draws.values())))
        seeds = {name: [zlib.crc32(first[:8].tobytes()), zlib.crc32(name.encode())] for name in self.noise}
        noise = {name: np.random.default_rng(seed).standard_normal((len(first), 1)) for name, seed in seeds.items()}
        return noise | {name: draws[parameter][:, [group]] for name, (parameter, _, group) in self.groups.items()}

    def _pinned(self, parameter: Parameter, group: int) -> Expr:
        name = pinned_name(parameter.name, group)
        self.groups[name] = parameter.name, parameter.keys, group
        return build.symbol(name, parameter.symbol.nonnegative)

    def _normal(self, copy: Pick, index: float) -> Expr:
        self.noise.append(f"{copy.name} {index!r}#noise")
        return build.symbol(self.noise[-1])

    def _in_copy(self, e: Expr, copy: Pick) -> Expr:
        """An argument of a process, which may differ by copy. A new copy's own parameters go by their picks' names."""
        label_of = dict(zip(self._parameters[copy.parameter].keys, copy.labels, strict=False))
        values = dict(self._joint.plan.fixed)
        for used in (each for name, each in self._parameters.items() if name in e.free and each.keys):
            own, labels = self._parameters[used.of or used.name], tuple(label_of[key] for key in used.keys)
            try:
                values[used.name] = self._pinned(own, self._joint.labels(own.keys).find(labels))
            except ProptoError:
                values[used.name] = build.symbol(Pick(own.name, labels).name, own.symbol.nonnegative)
        return build.substitute(e, values)

    def _smooth(self, copy: Pick, positions: Sequence[float]) -> dict[float, Expr]:
        curve = self._joint.curves[copy.parameter]
        coefficients = [] if copy.in_new_copy else [each.symbol for each in curve.coefficients]
        if copy.labels and not copy.in_new_copy:
            group = self._joint.labels(curve.parameter.keys[:-1]).find(copy.labels)
            coefficients = [self._pinned(each, group) for each in curve.coefficients]
        fitted = curve.basis.at(np.array(positions))[:, : len(coefficients)]
        rest, sd = curve.basis.rest(np.array(positions), fitted), self._in_copy(curve.sd, copy)
        noise = [self._normal(copy, k) for k in range(rest.shape[1])]
        return {
            position: _combined(known, coefficients) + sd * _combined(unknown, noise)
            for position, known, unknown in zip(positions, fitted, rest, strict=True)
        }

    def _markov(self, copy: Pick, positions: Sequence[float]) -> dict[float, Expr]:
        parameter = self._parameters[copy.parameter]
        labels, process = self._joint.labels(parameter.keys), parameter.process
        assert process is not None
        groups = np.arange(0) if copy.in_new_copy else labels.in_copy(copy.labels)
        sd, rho = (self._in_copy(e, copy) for e in (process.sd, process.rho))
        fitted, known = labels.positions[groups], {}
        if (is_walk := process.kind == "RandomWalk") and not labels.size:
            raise ProptoError(f"There are no rows, so there is no {labels.keys[-1]} at which {parameter.name} starts.")
        if is_walk:
            known[float(labels.positions.min())] = ZERO
        for position in _middle_first(positions):
            place = int(np.searchsorted(fitted, position))
            for each in range(max(place - 1, 0), min(place + 1, len(groups))):
                if fitted[each] not in known and (position not in fitted[place : place + 1] or each == place):
                    known[float(fitted[each])] = self._pinned(parameter, int(groups[each]))
            if position in known:
                continue
            sides = [[each for each in known if (each < position) == below] for below in (True, False)]
            nearest = [min(side, key=lambda each: abs(each - position)) for side in sides if side]
            near = [(abs(each - position), known[each]) for each in nearest]
            if not is_walk and (broken := [gap for gap, _ in near if not is_whole(gap)]):
                raise ProptoError(
                    f"{parameter.name} is an AR1, so it has values only at whole steps along {labels.keys[-1]}, but "
                    f"this is {broken[0]:.6g} from the nearest."
                )
            mean, variance = _brownian_bridge(near) if is_walk else _autoregressive_bridge(near, rho)
            known[position] = mean + sd * variance**0.5 * self._normal(copy, position)
        return known


def _combined(weights: Array, symbols: Sequence[Expr]) -> Expr:
    return build.add(*map(build.mul, map(build.const, weights.tolist()), symbols))


def _middle_first(items: Sequence[float]) -> Iterator[float]:
    """In this order a chain of neighbours is short, and so is the expression that follows it."""
    if items:
        yield items[middle := len(items) // 2]
        yield from _middle_first(items[:middle])
        yield from _middle_first(items[middle + 1 :])


def _brownian_bridge(near: Sequence[_Neighbour]) -> tuple[Expr, Expr]:
    """The mean, and the variance over sd^2."""
    variance = 1 / build.add(*[1 / build.const(gap) for gap, _ in near])
    return build.add(*[variance / gap * value for gap, value in near]), variance


def _autoregressive_bridge(near: Sequence[_Neighbour], rho: Expr) -> tuple[Expr, Expr]:
    (r, a), (s, b), *_ = *[(rho ** round(gap), value) for gap, value in near], (ZERO, ZERO), (ZERO, ZERO)
    if r is build.ONE or s is build.ONE:  # a label, but for rounding
        return a if r is build.ONE else b, ZERO
    whole = 1 - (r * s) ** 2
    return r * (1 - s**2) / whole * a + s * (1 - r**2) / whole * b, (1 - r**2) * (1 - s**2) / whole
