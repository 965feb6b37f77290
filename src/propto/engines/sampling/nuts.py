"""Markov chain Monte Carlo by nutpie's No-U-Turn sampler.

The chains must have no divergences, a small R-hat and enough effective draws. If they fall short they are run again,
longer or with smaller steps, and are rejected if that fails. The evidence comes from bridge sampling, when asked for.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.nodes import Nodes
from propto.engines.sampling.batch_means import BATCHES, STANDARD_ERRORS, BatchMeans, in_runs
from propto.engines.sampling.bridge import bridged
from propto.engines.sampling.diagnostics import effective_draws, normal_scores, r_hat
from propto.engines.sampling.sample import FailedCheckError, InaccurateError, Sample, generator_for, weighted_points
from propto.errors import NotSettledError
from propto.extras import require

_WORST_R_HAT, _WANTED_EFFECTIVE, _FEWEST_EFFECTIVE = 1.01, 1000, 400
_HOPELESS_R_HAT, _HOPELESS_DIVERGENCES = 1.5, 0.05
_WORST_EVIDENCE_ERROR = 0.15  # three standard errors of its log
_MOST_STEPS = 400  # for each draw, on average
_MOST_DRAWS, _MOST_NUMBERS = 100_000, 2**26  # of one chain, and in all, for an accuracy that is asked
_COLUMNS_AT_ONCE = 256


class Differentiable(Protocol):
    """A log density on the whole of a space."""

    dimensions: int
    grouped: Mapping[str, tuple[str, ...]]

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density and its gradient."""

    def log_density(self, point: Array) -> float: ...

    def log_kernel(self, points: Array) -> Array:
        """The log density of the parameters themselves, without the Jacobians of their coordinates."""

    def values(self, points: Array) -> dict[str, Array]:
        """The parameters at some points."""


@dataclass(frozen=True)
class Effort:
    """Settings, by nutpie's names for them."""

    tune: int
    draws: int
    target_accept: float
    maxdepth: int = 10
    low_rank_modified_mass_matrix: bool = True  # crossed effects are strongly correlated along a few directions


@dataclass(frozen=True)
class Run:
    points: Array  # shape (chains, draws, dimensions)
    divergences: int


_FIRST_EFFORT, _ATTEMPTS = Effort(tune=400, draws=1000, target_accept=0.9), 3


def _required(module: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's notice of coming changes
        return require(module, "sampler", "Sampling this model")


def run(density: Differentiable, starts: Array, effort: Effort, seed: int) -> Run:
    """One chain from each start."""
    counts = Counter[str]()
    waiting = list(starts)
    failures: list[BaseException] = []  # kept from nutpie, which would panic or try another start

    def log_density_and_gradient(point: Array) -> tuple[float, Array]:
        counts["steps"] += 1
        try:
            with np.errstate(all="ignore"):
                return density(point)
        except BaseException as failure:
            failures.append(failure)
            return np.nan, np.zeros(len(point))

    def make_expand(*_: int) -> Callable[[Array], dict[str, Array]]:
        def expand(point: Array) -> dict[str, Array]:
            counts["draws"] += 1
            return {"point": np.array(point)}

        return expand

    model = _required("nutpie.compiled_pyfunc").from_pyfunc(
        density.dimensions,
        lambda: log_density_and_gradient,
        make_expand,
        [np.dtype(float)],
        [(density.dimensions,)],
        ["point"],
        make_initial_point_fn=lambda own: np.array(waiting.pop() if waiting else starts[own % len(starts)]),
    )
    # Its later releases rename an option, but only the old name is known to those that run on Python 3.11.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        sampler = _required("nutpie").sample(
            model,
            **vars(effort),
            chains=len(starts),
            cores=1,  # the density holds the interpreter's lock, and chains in turn take their starts in order
            seed=seed,
            progress_bar=False,
            blocking=False,
            return_raw_trace=True,
        )
    total = len(starts) * (effort.tune + effort.draws)
    draws, statistics = _finished(sampler, counts, total, failures).get_arrow_trace()
    as_arrow = _required("pyarrow").array
    points = [as_arrow(chain["point"])[-effort.draws :].flatten().to_numpy() for chain in draws]
    divergences = sum(sum(chain["diverging"].to_pylist()[-effort.draws :]) for chain in statistics)
    return Run(np.reshape(points, (len(starts), effort.draws, -1)), divergences)


def _finished(sampler: Any, counts: Counter[str], total: int, failures: list[BaseException]) -> Any:
    """Waits in short spells, since nutpie's own wait takes Ctrl-C as a request for the draws so far."""
    trace = None
    try:
        while trace is None:
            try:
                trace = sampler.wait(timeout=0.1)
            except TimeoutError:
                progress.report(f"nutpie, draw {counts['draws']:,} of {total:,}")
                if counts["steps"] > _MOST_STEPS * (counts["draws"] + 150):
                    raise FailedCheckError(f"its paths do not turn back, even after {_MOST_STEPS} steps") from None
            except RuntimeError as error:
                if not failures:
                    raise FailedCheckError(f"the sampler stopped ({str(error).splitlines()[0]})") from None
            if failures:
                raise failures[0]
    except BaseException:
        with suppress(RuntimeError):  # it may have stopped already
            sampler.cancel()
        raise
    return trace


class Chains(Sample):
    def __init__(
        self,
        density: Differentiable,
        starts: Array,
        probes: Nodes | None,
        seed: int | None,
        accuracy: float | None = None,
    ) -> None:
        self.probes = probes
        self._density, self._seed, self.grouped = density, seed, density.grouped
        generator, most = generator_for(seed, 3), min(_MOST_DRAWS, _MOST_NUMBERS // starts.size)
        if accuracy and (best := STANDARD_ERRORS / np.sqrt(most * len(starts))) > accuracy:
            raise InaccurateError(best)
        effort = self._until_sound(starts, _FIRST_EFFORT, generator)
        while accuracy and (error := self._largest_error()) > accuracy:
            if (needed := effort.draws * (error / accuracy) ** 2) > most:
                raise InaccurateError(error * np.sqrt(effort.draws / most))
            effort = replace(effort, draws=BATCHES * (int(min(1.3 * needed, most)) // BATCHES + 1))
            effort = self._until_sound(starts, effort, generator)

    def _largest_error(self) -> float:
        """That any parameter's marginal will state, by batch means."""
        count = len(self.points.owner)
        batches, weight = BatchMeans(in_runs(count), self.error), np.full((count, 1), 1 / count)
        columns = (column for values in self.points.values.values() for column in values.reshape(count, -1).T)
        return max(float(batches.error(weight, each[:, None])[0] / (each.std() or 1)) for each in columns)

    def _until_sound(self, starts: Array, effort: Effort, generator: np.random.Generator) -> Effort:
        """Run the chains until they pass their checks, and return the effort that it took."""
        density = self._density
        for attempt in range(_ATTEMPTS):
            self._run = run(density, starts, effort, int(generator.integers(2**62)))
            values = density.values(self._run.points.reshape(-1, density.dimensions))
            self.points, self.names = weighted_points(values, np.zeros(len(starts) * effort.draws)), tuple(values)
            if not (faults := self._faults(_FEWEST_EFFECTIVE if attempt else _WANTED_EFFECTIVE)):
                return effort
            diverged = self._run.divergences / len(self.points.owner)
            if self._r_hat > _HOPELESS_R_HAT or diverged > _HOPELESS_DIVERGENCES / 10**attempt:
                break
            if diverged:
                effort = replace(effort, target_accept=1 - (1 - effort.target_accept) / 4)
            if len(faults) > bool(diverged):
                effort = replace(effort, draws=effort.draws * 5 // 2)
        raise FailedCheckError(" and ".join(faults))

    def _faults(self, fewest: int) -> list[str]:
        checks = {}
        for name, values in self.points.values.items():
            chains = values.reshape(*self._run.points.shape[:2], -1)
            some = np.array_split(chains, 1 + chains.shape[-1] // _COLUMNS_AT_ONCE, axis=-1)
            checks[name] = np.nan_to_num(np.max([_checked(each) for each in some], axis=0), nan=np.inf)
        worst = [max(checks, key=lambda name: checks[name][n]) for n in range(3)]
        self._r_hat, rarity, variance = (float(checks[name][n]) for n, name in enumerate(worst))
        self._effective, self.error = 1 / rarity, STANDARD_ERRORS * float(np.sqrt(max(variance, rarity)))
        faults = {
            f"{self._run.divergences:,} of its steps diverged": self._run.divergences > 0,
            f"the chains disagree about {worst[0]} (R-hat {self._r_hat:.3f})": self._r_hat > _WORST_R_HAT,
            f"{worst[1]} has only {self._effective:.0f} effective draws": self._effective < fewest,
        }
        return [fault for fault, found in faults.items() if found]

    def describe(self, environment: Environment) -> str:
        chains, draws, _ = self._run.points.shape
        return (
            f"{listed(self.names)}: nutpie, {chains} chains of {draws:,} draws "
            f"(at least {self._effective:,.0f} effective, R-hat at most {self._r_hat:.3f}, no divergences)"
        )

    @cached_property
    def log_mass(self) -> Expr:  # type: ignore[override]
        estimate, error = bridged(self._density.log_density, self._run.points, generator_for(self._seed, 4))
        if not error <= _WORST_EVIDENCE_ERROR:
            raise NotSettledError(
                f"The evidence cannot be found accurately from the draws of {listed(self.names)}: "
                f"its log is uncertain by {error:.2g}."
            )
        return build.const(estimate)

    @property
    def chains(self) -> tuple[int, int]:
        """How many there are, and their length."""
        return self._run.points.shape[0], self._run.points.shape[1]

    def held_sample(self) -> tuple[Nodes, Array] | None:
        return self.points, self.batch_means.batch

    def in_order(self, length: int) -> dict[str, Array]:
        """The first draws of each chain in turn."""
        count, whole = self.chains
        chosen = (whole * np.arange(count)[:, None] + np.arange(length)).ravel()
        return {name: values[chosen] for name, values in self.points.values.items()}

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        points = generator.choice(self._run.points.reshape(-1, self._density.dimensions), count)
        return self._density.values(points), self._density.log_kernel(points)

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        """Each draw of the chains is used once before any is used again."""
        chosen = np.resize(generator.permutation(len(self.points.owner)), size)
        return {name: values[chosen] for name, values in self.points.values.items()}


def _checked(chains: Array) -> list[float]:
    """The worst R-hat, and 1 / the effective draws of the worst ranks and of the worst mean."""
    sizes = effective_draws(normal_scores(chains)), effective_draws(chains)
    return [r_hat(chains).max(), *(1 / each.min() for each in sizes)]
