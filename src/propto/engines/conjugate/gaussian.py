"""Parameters that are jointly Normal given the others, as the coefficients of a linear regression are.

Their log kernel is a weighted sum of squares of linear forms, so it is a least-squares problem. One QR decomposition,
for each set of values of the parents, gives the mean, a root of the covariance and the integral.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from propto import blas
from propto.algebra import build
from propto.algebra.build import ONE, PI, ZERO
from propto.algebra.collect import affine_parts, partition, separate
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import Environment, Program, cache_of, evaluate
from propto.algebra.solve import breaks
from propto.algebra.tables import Table
from propto.arrays import Array, distinct_rows
from propto.caching import Cache, cached_property
from propto.engines.conditional import standard_normal
from propto.engines.conjugate.qr import inverses, quick_triangles, shortened, triangles
from propto.engines.coordinates import LEAST_SCALE
from propto.engines.step import COEFFICIENT, Block, Step
from propto.kernel.squares import Square, as_square

_ENTRIES_AT_ONCE = 1 << 21
_KEPT = 8
_FEW = 20  # rows or coefficients, up to which a decomposition costs next to nothing


def gaussian_block(log_kernel: Expr, candidates: list[str], unknowns: frozenset[str]) -> Gaussian | None:
    """The block of as many candidates as are jointly normal given the other unknowns, if there are two or more."""
    while len(candidates) > 1:
        names = frozenset(candidates)
        parts = separate(log_kernel, names)
        parts.pop(ONE, None)
        squares = {feature: as_square(feature, coefficient, names) for feature, coefficient in parts.items()}
        offenders = {_offender(feature, candidates) for feature, square in squares.items() if square is None}
        if not offenders:
            return Gaussian(tuple(candidates), [square for square in squares.values() if square], unknowns - names)
        candidates = [name for name in candidates if name not in offenders]
    return None


def _offender(feature: Expr, candidates: list[str]) -> str:
    """A name to give up: one that stands outside the feature's square, or else multiplies another."""
    while feature.op == "sum":
        feature = feature.args[0]
    squared = [f.args[0] for f in feature.factors if f.op == "pow" and f.args[1].value == 2]
    bent = [f for f in feature.factors if f.op != "pow" or f.args[1].value != 2]
    products = [f for base in squared for f in separate(base, frozenset(candidates)) if f.op != "sym"]
    for suspects in (bent, products, [feature]):
        for name in reversed(candidates):
            if any(name in suspect.free for suspect in suspects):
                return name
    raise AssertionError(feature)


class Moments:
    """A Normal block's means and the roots of its covariances, one for each distinct set of parents' values."""

    def __init__(self, mean: Array, root: Array) -> None:
        self.mean, self.root = mean, root

    @cached_property
    def _forms(self) -> Cache[tuple[Any, ...], Array]:
        return Cache(most=_KEPT)

    def root_of_forms(self, entries: tuple[Any, ...]) -> Array:
        """The lower triangular root of some linear forms' covariance. Each entry is a form, a place and its slope."""

        def triangle() -> Array:
            form, place, slope = zip(*entries, strict=True)
            slopes = np.zeros((max(form) + 1, self.root.shape[1]))
            slopes[form, place] = slope
            lower = shortened((slopes @ self.root).mT).mT
            return np.where(np.einsum("nii->ni", lower)[:, None] < 0, -lower, lower)

        return self._forms.get(entries, triangle)


class _Factors(Moments):
    """The triangles of the QR decompositions of [design, residual], one for each distinct set of parents' values."""

    def __init__(self, triangle: Array, flat: Array) -> None:
        self.factor, self._projection = triangle[:, :-1, :-1], triangle[:, :-1, -1]
        diagonal = np.abs(np.einsum("nii->ni", self.factor))
        self._flat = flat | ~(diagonal > 0).all(axis=1)
        singular = flat & np.isfinite(triangle).all(axis=(1, 2))
        self.log_determinant = np.where(singular, -np.inf, np.log(np.where(diagonal > 0, diagonal, np.nan)).sum(axis=1))
        self.residual = triangle[:, -1, -1] ** 2

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        """Times its transpose, the covariance."""
        flat = self._flat[:, None, None]
        return np.where(flat, np.nan, inverses(np.where(flat, np.eye(self.factor.shape[1]), self.factor)))

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return np.asarray(-np.einsum("nij,nj->ni", self.root, self._projection))


class Gaussian(Block):
    method = "closed form"

    def __init__(self, names: tuple[str, ...], squares: list[Square], unknowns: frozenset[str]) -> None:
        self.names = names
        scales = {partition(square.weight, lambda f: f.free.isdisjoint(unknowns))[1] for square in squares}
        self._precision = scales.pop() if len(scales) == 1 else ONE  # a common factor, such as 1 / variance
        capped = [s.weight for s in squares if self._precision is ONE and not s.sums and s.weight.free & unknowns]
        self._squares = squares = [  # a variance that underflows stands at LEAST_SCALE^2, with its normaliser
            replace(s, weight=1 / (1 / s.weight + LEAST_SCALE**2)) if not s.sums and s.weight in capped else s
            for s in squares
        ]
        outputs = [self._outputs(square) for square in squares]
        self._programs = [Program(each) for each in outputs]
        self._scales = [Program([self._scale(square)]) for square in squares]
        self._inputs = [frozenset().union(*[e.free for e in each]) for each in outputs]
        outputs = [[self._scale(square), *each] for square, each in zip(squares, outputs, strict=True)]
        self.parts = [*(e for each in outputs for e in each), *(node for square in squares for node, _ in square.sums)]
        symbols = {e for each in outputs for output in each for e in output.walk() if e.op == "sym"}
        self._given = tuple(sorted((e for e in symbols if e.name in unknowns), key=lambda e: e.name))
        self.parents = frozenset(e.name for e in self._given) | (self._precision.free & unknowns)
        pairs = zip(squares, outputs, strict=True)
        jumps = tuple(square.summed(e) for square, each in pairs for e in breaks(*each) if e.free & unknowns)
        log_determinant, residual = (
            self._node(self._part, part, more=jumps) for part in ("log_determinant", "residual")
        )
        self.log_mass = build.add(
            *[len(names) * term / 2 for term in (ln(2 * PI) - ln(self._precision)).terms],
            -log_determinant,
            *[-ln(1 + weight * LEAST_SCALE**2) / 2 for weight in capped],
            -self._precision * residual / 2,
        )

    def _scale(self, square: Square) -> Expr:
        """The part of its weight that all its rows share."""
        return scale if square.sums and (scale := square.weight / self._precision).nonnegative else ONE

    def _outputs(self, square: Square) -> list[Expr]:
        weight = build.mul(
            square.weight / self._precision / self._scale(square), *[inside for _, inside in square.sums]
        )
        return [weight, square.intercept, *square.slopes.values()]

    def _node(self, function: Any, *first: Any, more: tuple[Expr, ...] = ()) -> Expr:
        return build.opaque(partial(function, *first), *self._given, *more)

    def describe(self, environment: Environment) -> str:
        return f"{listed(self.names)} ~ jointly Normal" + (
            f", given {listed(sorted(self.parents))}" if self.parents else ""
        )

    def _part(self, part: str, environment: Environment, *given: Any) -> Array:
        fit, which = self._fit(environment, given[: len(self._given)])
        return np.asarray(getattr(fit, part)[which])

    def _fit(self, environment: Environment, given: tuple[Any, ...]) -> tuple[_Factors, Array]:
        """The fits, and which of them belongs to each set of parents' values."""
        arrays = np.broadcast_arrays(*given)
        flat = [each.ravel() for each in arrays]
        first, which = _runs(flat, arrays[0].size if arrays else 1)
        if (
            flat and len(self.names) > _FEW
        ):  # a batch of groups repeats all the points, and a sort costs less than a fit
            distinct, kind = distinct_rows([each[first] for each in flat])
            first, which = first[distinct], kind[which]
        points = {e.name: each[first] for e, each in zip(self._given, flat, strict=True)}
        fits = cache_of(environment).get(self, lambda: Cache(most=_KEPT))
        key = b"".join(each.tobytes() for each in points.values())
        fit = fits.get(key, lambda: self._solve(environment, points, len(first)))
        return fit, which.reshape(arrays[0].shape if arrays else ())

    def _solve(self, environment: Environment, points: dict[str, Array], count: int) -> _Factors:
        width = len(self.names) + 1
        tables = [_rows(square, environment) for square in self._squares]
        if width > _FEW:
            blas.scope.limit()
        pairs = zip(tables, self._inputs, strict=True)
        height = sum(
            len(table.weight) if inputs & points.keys() else min(len(table.weight), width) for table, inputs in pairs
        )
        step = max(1, _ENTRIES_AT_ONCE // (max(height, width) * width))
        triangle, flat = (
            np.empty((count, width, width), order="C" if width > _FEW else "F"),
            np.zeros(count, dtype=bool),
        )
        for start in range(0, count, step):
            some = np.arange(start, min(start + step, count))
            if count > 1:
                triangle[some], stiff = quick_triangles(self._design(environment, tables, points, some, True))
                some = some[stiff]
            if len(some):
                design = self._design(environment, tables, points, some, False)
                triangle[some], flat[some] = triangles(design, weights_vary=bool(self._given))
        return _Factors(triangle, flat)

    def _design(
        self, environment: Environment, tables: list[Table], points: dict[str, Array], some: Array, shorten: bool
    ) -> Array:
        """Shape (points, rows, coefficients + 1). Rows that a run of points share can be shortened just once."""
        width, column = len(self.names) + 1, {name: n for n, name in enumerate(self.names)}
        points, bands = {name: values[some] for name, values in points.items()}, []
        for square, program, scale, inputs, table in zip(
            self._squares, self._programs, self._scales, self._inputs, tables, strict=True
        ):
            first, which = _runs([points[name] for name in inputs & points.keys()], len(some))
            known = {**environment, **{name: each[first] for name, each in points.items()}}
            places = [width - 1, *(column[name] for name in square.slopes)]
            rows = partial(_band, program, table, known, places, (width, len(table.weight), len(first)))
            if len(table.weight) > max(width, _FEW) and inputs.isdisjoint(points):  # the same at every point
                band = cache_of(environment).get(program, partial(rows, shorten=True))
            else:
                band = rows(shorten and len(table.weight) > width and len(first) < len(some))
            bands.append(band.take(which, axis=2) * np.sqrt(scale({**environment, **points})[0]))
        missing = max(width - sum(band.shape[1] for band in bands), 0)
        return np.concatenate([*bands, np.zeros((width, missing, len(some)))], axis=1).T

    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """Each linear form of the block in `e` is normal, so that `e` needs only as many variables as it has forms."""
        forms = affine_parts(e, frozenset(self.names))
        used = [name for name in self.names if name in e.free]
        if len(forms) > len(used) or not all(slopes for slopes, _ in forms.values()):
            forms = {build.symbol(name): ({name: ONE}, ZERO) for name in used}
        steps = [standard_normal(f"{self.names[0]}#normal{n}") for n in range(len(forms))]
        layout = [(n, self.names.index(name)) for n, (slopes, _) in enumerate(forms.values()) for name in slopes]
        entry = partial(
            self._node, self._form_entry, layout, more=tuple(s for each, _ in forms.values() for s in each.values())
        )
        values = {
            form: intercept
            + entry(n, None)
            + self._precision**-0.5 * build.add(*[entry(n, m) * step.variable for m, step in enumerate(steps[: n + 1])])
            for n, (form, (_, intercept)) in enumerate(forms.items())
        }
        return build.rewrite(e, values.get), list(steps)

    def _form_entry(
        self, layout: list[tuple[int, int]], n: int, m: int | None, environment: Environment, *inputs: Any
    ) -> Array:
        """Form n's mean, or entry (n, m) of the triangular root of the forms' covariance."""
        (fit, which), slopes = self._fit(environment, inputs[: len(self._given)]), inputs[len(self._given) :]
        entries = [(form, place, slope) for (form, place), slope in zip(layout, slopes, strict=True)]

        def along(k: int, values: Array) -> Array:
            _, places, own = zip(*(each for each in entries if each[0] == k), strict=True)
            return _combined(np.stack(np.broadcast_arrays(*own), axis=-1), values[:, list(places)], which)

        if m is None:
            return along(n, fit.mean[..., None])[..., 0]
        if all(np.ndim(slope) == 0 for slope in slopes):
            return np.asarray(fit.root_of_forms(tuple((*at, float(slope)) for *at, slope in entries))[which, n, m])
        rows = [along(k, fit.root) for k in range(n + 1)]
        for k in range(m + 1):  # Gram-Schmidt
            length = np.linalg.norm(rows[k], axis=-1, keepdims=True)
            unit = rows[k] / np.where(length > 0, length, 1.0)
            share = (rows[n] * unit).sum(axis=-1)
            rows = [row - (row * unit).sum(axis=-1, keepdims=True) * unit for row in rows] if k < m else rows
        return np.asarray(share)

    def draw(self, environment: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        fit, which = self._fit(environment, tuple(environment[e.name] for e in self._given))
        noise = generator.standard_normal((size, len(self.names)))
        noise *= np.reshape(Program([self._precision])(environment)[0], (-1, 1)) ** -0.5
        values = fit.mean[which] + (
            np.einsum("nij,nj->ni", fit.root[which], noise) if self._given else noise @ fit.root[0].T
        )
        return dict(zip(self.names, values.T, strict=True))

    def log_density(self, environment: Environment) -> Array:
        fit, which = self._fit(environment, tuple(environment[e.name] for e in self._given))
        apart = np.column_stack([environment[name] for name in self.names]) - fit.mean[which]
        precision, squares = evaluate(self._precision, environment), (fit.factor[which] @ apart[..., None]) ** 2
        log_height = fit.log_determinant[which] + len(self.names) / 2 * np.log(precision / (2 * np.pi))
        size = np.abs(fit.mean[which]) + 1e20 * LEAST_SCALE  # floats cannot tell points apart in a narrower law
        resolved = (np.abs(fit.factor[which]) @ size[..., None]).max(axis=(-2, -1)) * np.sqrt(precision) < 1e14
        return np.where(resolved, log_height - precision * squares.sum(axis=(-2, -1)) / 2, np.nan)


def _band(
    program: Program, table: Table, known: Environment, places: list[int], shape: tuple[int, ...], shorten: bool
) -> Array:
    """One square's part of a design, transposed. The program gives its weight, and then the entries at `places`."""
    weight, *entries = program({**known, **{name: values[:, None] for name, values in table.columns.items()}})
    root, band = np.sqrt(weight * table.weight[:, None]), np.zeros(shape)
    for place, entry in zip(places, entries, strict=True):
        band[place] = root * entry
    return shortened(band.T).T if shorten else band


def _runs(columns: list[Array], count: int) -> tuple[Array, Array]:
    """The first row of each run of equal rows, and each row's run. Grids and nested integrals repeat values in runs."""
    starts = np.arange(count) == 0
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(starts), np.cumsum(starts) - 1


def _combined(slopes: Array, matrices: Array, which: Array) -> Array:
    """Each vector of slopes times the matrix that `which` gives it. The two broadcast."""
    if slopes.ndim == 1:
        return np.asarray((slopes @ matrices)[which])
    if slopes.shape[-1] <= _FEW:
        return np.asarray(sum(slopes[..., k, None] * matrices[which, k] for k in range(slopes.shape[-1])))
    shape = np.broadcast_shapes(slopes.shape[:-1], which.shape)
    flat, owner = (
        np.broadcast_to(slopes, (*shape, slopes.shape[-1])).reshape(-1, slopes.shape[-1]),
        which + np.zeros(shape, int),
    )
    order, found = np.argsort(owner, axis=None, kind="stable"), np.empty((len(flat), matrices.shape[-1]))
    for matrix, members in zip(matrices, np.split(order, np.cumsum(np.bincount(owner.ravel()))[:-1]), strict=False):
        found[members] = flat[members] @ matrix
    return found.reshape(*shape, -1)


def _rows(square: Square, environment: Environment) -> Table:
    """The rows that a square is summed over. Those of a sum inside a sum over groups know their group."""
    if not square.sums:
        return Table({}, np.ones(1))
    innermost = square.sums[-1][0]
    table: Table = environment[innermost.value.table]
    if len(innermost.args) == 1:
        return table
    assert table.offsets is not None
    group = np.repeat(np.arange(len(table.offsets) - 1), np.diff(table.offsets))
    return Table({**table.columns, innermost.args[1].name: group}, table.weight)


def listed(names: list[str] | tuple[str, ...]) -> str:
    names = list(dict.fromkeys(name.partition(COEFFICIENT)[0] for name in names))
    return ", ".join(names) if len(names) <= 8 else f"{', '.join(names[:3])}, ..., {names[-1]}"
