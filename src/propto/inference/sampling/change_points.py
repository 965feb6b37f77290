"""Continuous change points, as in `where(x < b, ...)`, by stratified importance sampling.

The density jumps wherever such a parameter passes a row, and is smooth between rows, so each interval between them is
a stratum. With many rows a stratum starts as a run of intervals, whose peaks are those of the middle one, and the runs
at and beside the mass are split.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate, with_cache
from propto.algebra.solve import crossings, switches
from propto.arrays import Array
from propto.engines.modes.multistart import find_peaks
from propto.engines.modes.newton import NEGLIGIBLE, Peak
from propto.engines.sampling.importance import Stratum
from propto.engines.target_density import Target
from propto.inference.elimination import Pool
from propto.inference.sampling.enumeration import cases, interval_ends, limits

_CUTS_IN_A_ROUND, _MOST_RUNS = 24, 100


def change_point(pool: Pool, environment: Environment) -> tuple[str, Array] | None:
    """The parameter in which the rows' terms jump, and where, if there is just one and its range is fixed."""
    found: dict[str, Array] = {}
    for summed in (e for e in pool.log_kernel(pool.names).walk() if e.op == "sum" and len(e.args) == 1):
        term = summed.args[0]
        for test in (e for e in term.walk() if e.op in ("lt", "le", "sign") and len(e.free & pool.names) == 1):
            (name,), known = test.free & pool.names, {**environment, **environment[summed.value.table].columns}
            for root in crossings(switches(test)[0], name) or ():
                if root.free <= known.keys() and _may_jump(term, test, name, root, known, pool.names):
                    found[name] = np.union1d(found.get(name, []), evaluate(root, known))
    if len(found) != 1:
        return None
    ((name, cuts),) = found.items()
    parameter, is_bounding = pool.parameters[name], any(name in each.value.free for each in pool.constraints)
    if is_bounding or parameter.pieces[1:] or pool.held_by(parameter) or all(name != p.name for p in pool.ready()):
        return None
    lowest, highest = limits(parameter, environment)
    cuts = cuts[(cuts > lowest) & (cuts < highest)]
    return (name, cuts) if len(cuts) else None


def _may_jump(term: Expr, test: Expr, name: str, root: Expr, known: Environment, unknown: Collection[str]) -> bool:
    """Whether the two sides of a test may differ where it switches. Those of a hinge do not.

    Nor do the halves of a distribution function, whose formulas differ: they are compared at arbitrary parameters.
    """
    sides = (build.rewrite(term, {test: side}.get) for side in (build.ZERO, build.ONE))
    one, other = (build.substitute(side, {name: root}) for side in sides)
    if one is other or not one.free | other.free <= {*known, *unknown}:
        return one is not other
    for point in np.random.default_rng(0).random((2, len(unknown))) * [[1.0], [1e9]]:
        values = {**known, **dict(zip(sorted(unknown), point, strict=True))}
        left, right = evaluate(one, values), evaluate(other, values)
        if not (np.isfinite(left).all() and np.allclose(left, right, rtol=1e-12, atol=0)):
            return True
    return False


def runs(pool: Pool, environment: Environment, name: str, cuts: Array) -> list[Stratum]:
    """The strata of a change point with these cuts."""
    (start, stop), kept = interval_ends(name), _some(cuts)
    peaks: dict[tuple[float, float], list[Peak]] = {}
    while True:
        strata, heights = [], np.full(len(kept) + 1, -np.inf)
        for target, log_constant in cases(pool, environment, {name: kept}):
            low, high = target.environment[start], target.environment[stop]
            edges = [low, *cuts[(cuts > low) & (cuts < high)], high]
            a, b = middle = edges[len(edges) // 2 - 1], edges[len(edges) // 2]
            if middle not in peaks:
                peaks[middle] = find_peaks(
                    Target(target.density, with_cache({**target.environment, start: a, stop: b}))
                )
            strata.append(Stratum(target, peaks[middle], tuple(pool.parameters), log_constant))
            widening = np.log((high - low) / (b - a)) if len(edges) > 2 else 0.0
            heights[np.searchsorted(kept, high)] = peaks[middle][0].log_mass + widening if peaks[middle] else -np.inf
        live = np.convolve(heights > heights.max() - NEGLIGIBLE, [1, 1, 1])[1:-1] > 0
        more = np.setdiff1d(cuts[live[np.searchsorted(kept, cuts)]], kept)
        if not len(more) or len(kept) > _MOST_RUNS:
            return strata
        kept = np.union1d(kept, _some(more))


def _some(cuts: Array) -> Array:
    """Evenly spaced, with the first and the last."""
    return np.unique(cuts[np.linspace(0, len(cuts) - 1, _CUTS_IN_A_ROUND).round().astype(np.intp)])
