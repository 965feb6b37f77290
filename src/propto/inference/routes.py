"""The table of engines, for several parameters that no algebra removes.

The routes are tried from the most exact to the most general. Each is given an `IntegrationProblem`, and returns steps
or the reason why it declines. To add an engine, write such a function and give it a place in `ROUTES`.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.algebra.solve import switches
from propto.engines.conjugate.gaussian import listed
from propto.engines.cubature.step import cubature
from propto.engines.modes.multistart import Peak
from propto.engines.sampling.sample import FailedCheckError
from propto.engines.target_density import Target
from propto.errors import NotSettledError, ProptoError
from propto.inference.plan import MOST_BY_QUADRATURE
from propto.inference.remainder import IntegrationProblem, Solved, nested
from propto.inference.sampling import samplers
from propto.inference.written_out import MOST_COEFFICIENTS, written_out
from propto.routing import Choice, NoRouteError, Route, first_answer

_GRID_WORK = {2: 3e8, 3: 3e9}  # in rows times points; in two dimensions nested quadrature is a good second choice
_ROUGH_GRID_WORK = {2: 3e7, 3: 3e8}
_RUGGED_GRID_WORK = 2e7  # in three dimensions, where each of a mixture's modes takes a grid and sampling does well
_MOST_KINKED_COST = 100  # in rows, each with a kink that crosses every other row's
_MOST_NESTED_COST = 40  # in rows: three nested integrals take some 3e7 points
_MOST_NESTED_ROWS = 60  # in each group, and as many again as for two
_MOST_GROUPS_ON_GRID, _MOST_EFFECTS_ON_GRID = 400, 10
_ADVICE = (
    "The posterior may be improper, have several modes, or have a sharp neck or edge. Try proper, more informative "
    "priors (above all on scales), centre and scale the inputs, or remove parameters that the data cannot tell apart."
)


def _on_grid(problem: IntegrationProblem) -> Solved | str:
    if len(problem.pool.parameters) > MOST_BY_QUADRATURE or (target := problem.target) is None:
        return "it takes up to three continuous parameters, with no groups"
    if problem.change_point:
        return "the density jumps"
    if problem.peaks is None:
        return "there are too many modes to list"
    work = (_GRID_WORK if target.density.is_smooth else _ROUGH_GRID_WORK)[target.dimensions]
    work = _RUGGED_GRID_WORK if target.dimensions == 3 and target.density.is_rugged else work
    grid = cubature(target, problem.peaks, max(work, 2e4 * target.cost))
    return ([grid], build.ZERO) if grid else "no grid of a fair size holds and resolves the mass"


def _by_nesting(problem: IntegrationProblem) -> Solved | str:
    if problem.target and problem.target.dimensions == 3:
        return "where no grid serves, three integrals take ten seconds or more"
    return _by_slow_nesting(problem)


def _by_slow_nesting(problem: IntegrationProblem) -> Solved | str:
    if len(problem.pool.parameters) > MOST_BY_QUADRATURE or problem.remainder.is_grouped:
        return "it takes up to three parameters, with no groups"
    if len(problem.pool.parameters) > 2 and problem.change_point:
        return "it would take minutes"
    if problem.target and problem.peaks is not None:
        if not _is_worth_nesting(problem.target, len(problem.peaks)):
            return "it would take minutes"
        if modes := _landmarks(problem.target, problem.peaks):
            return nested(replace(problem.pool.copy(), modes=modes))
    return problem.remainder.nested


def _multilevel(problem: IntegrationProblem) -> Solved | str:
    if isinstance(structure := problem.remainder.latent, str):
        return structure
    sizes = Counter[tuple[str, ...]]()
    for each in structure.effects.values():
        sizes.update({each.keys: problem.labels(each.keys).size} if each.keys else {})
    if not all(sizes.values()):
        return "there are no rows"
    written = sizes.total() - max(sizes.values(), default=0) * structure.is_exact
    if written <= MOST_COEFFICIENTS and not (structure.is_pooled or any(e.process for e in structure.effects.values())):
        return "its few groups have fixed priors, so they are plain coefficients"
    grouped = [each for each in structure.effects.values() if each.keys]
    is_plain = structure.is_exact and len(grouped) == 1 and not problem.pool.views and len(structure.scales.maps) <= 2
    if is_plain and sizes.total() <= _MOST_GROUPS_ON_GRID and len(structure.effects) <= _MOST_EFFECTS_ON_GRID:
        return "its few groups have formulas, and a grid over its scales is more exact"
    from propto.inference.latent.route import solved  # a small fit must not wait for scipy.sparse

    try:
        problem.pilot = {}
        return solved(structure, problem)
    except FailedCheckError as doubt:
        return str(doubt)
    except np.linalg.LinAlgError:
        return "the points that were tried do not determine a proposal"


def _as_coefficients(problem: IntegrationProblem) -> Solved | str:
    """Chains are quicker on the groups as they stand, so they are not tried on the coefficients."""

    def solved(rest: IntegrationProblem) -> Solved:
        if problem.pilot is not None and len(rest.pool.parameters) > MOST_BY_QUADRATURE:
            raise NotSettledError("importance sampling has failed already")
        return first_answer(ROUTES[2:-1], rest)[0]

    return written_out(problem, solved)


ROUTES: tuple[Route[IntegrationProblem, Solved], ...] = (
    Route("multilevel", _multilevel, is_shortcut=True),
    Route("groups as coefficients", _as_coefficients, is_shortcut=True),
    Route("grid", _on_grid),
    Route("nested quadrature", _by_nesting),
    Route("control variates", samplers.with_control_variates, is_shortcut=True),
    Route("importance sampling", samplers.with_importance_weights),
    Route("triple nested quadrature", _by_slow_nesting),
    Route("NUTS", samplers.with_chains),
)


def solve(problem: IntegrationProblem) -> tuple[Solved, Choice]:
    try:
        return first_answer(ROUTES, problem)
    except NoRouteError as error:
        doubts = [f"Importance sampling failed, as {error.declined['importance sampling']}."] if problem.strata else []
        doubts.append(f"nutpie failed, as {error.declined['NUTS']}.")
    who = listed(tuple(problem.pool.parameters))
    goal, advice = "reliably", _ADVICE
    if problem.accuracy:
        goal, advice = f"to within {problem.accuracy:g} sd", "Ask for a larger accuracy, or leave it out."
    raise NotSettledError(" ".join([f"The posterior of {who} could not be sampled {goal}.", *doubts, advice]))


def group_by_group(problem: IntegrationProblem) -> tuple[Solved, Choice] | None:
    """For groups with nothing shared, if their nested integrals would each pass over many rows at every point."""
    pool = problem.pool
    sums = {e for term in pool.terms for e in term.value.walk() if e.op == "sum" and len(e.free & pool.names) > 1}
    tables = [problem.environment[name] for name in {e.value.table for e in sums}]
    groups = problem.labels(next(iter(pool.parameters.values())).keys).size
    if sum(len(table.weight) for table in tables) > _MOST_NESTED_ROWS * (groups + 2):
        with suppress(ProptoError):  # the nested integrals can say which group is at fault
            return first_answer([route for route in ROUTES if route.attempt is _as_coefficients], problem)
    return None


def _is_worth_nesting(target: Target, modes: int) -> bool:
    """Whether one integral inside another would take seconds rather than minutes."""
    density = target.density
    if density.has_moving_end:  # each inner integral would have to search for it
        return False
    kinks = [kink for e in density.value.walk() if e.op == "sum" for kink in switches(e.args[0])]
    if modes > 1 and density.is_opaque and density.has_fine_ripples:  # each of many panels holds further integrals
        return False
    if target.dimensions > 2:
        has_knot = any(len(kink.free.intersection(density.coordinates)) == 1 for kink in kinks)
        return target.cost <= _MOST_NESTED_COST and not (density.is_rugged or has_knot or density.has_creases)
    return target.cost <= _MOST_KINKED_COST or not density.has_creases


def _landmarks(target: Target, peaks: list[Peak]) -> dict[str, list[float]]:
    """If there are several peaks, each parameter's values at and beside them, so that an outer integral meets all."""
    peaks = [image for peak in peaks for image in peak.images(target.symmetry)]
    if len(peaks) < 2:
        return {}
    points = [peak.centre + side * np.linalg.norm(peak.root, axis=1) for peak in peaks for side in (-3, 0, 3)]
    return {name: values.tolist() for name, values in target.values(np.array(points)).items()}
