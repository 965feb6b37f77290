"""`consistency`: whether an estimator finds the truth as the sample grows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from propto.api.guard import guarded
from propto.api.model import Model, as_model
from propto.api.options import checked_count, checked_seed, gathered
from propto.api.planning.risk import estimator_for, inputs_for, is_model, name_of, portable, target_of, with_priors
from propto.caching import cached_property
from propto.decision.consistency import convergence
from propto.decision.consistency.convergence import Paths
from propto.decision.consistency.limits import UndecidedError
from propto.decision.consistency.proof import Proof, Prover, expected_variance, from_expression, from_posterior
from propto.decision.design.arms import is_list
from propto.decision.design.trial import is_number
from propto.decision.loss.loss import Loss
from propto.decision.risk.estimators import BY_LOSS, Estimator, loss_for
from propto.decision.simulation.experiment import Experiment
from propto.derivation.problem import Setting, shapes_without_data
from propto.errors import DataError, ProptoError
from propto.forked_workers import check_polars
from propto.language import Statement, parse_expression
from propto.model import resolve
from propto.views import planning as views
from propto.views.figures.planning import consistency_charts, paths_chart

if TYPE_CHECKING:
    import polars as pl

Result = TypeVar("Result")
_MOST_ROWS, _SHOWN_PATHS, _PATH_POINTS = 1_000_000, 20, 40


class Consistency:
    """`consistent` is True, False or None, and `basis` is "proof" or "simulation", which is only evidence.

    `limit` is what the estimator tends to given the parameters, in SymPy, if that was proved. `steps` is the argument.
    """

    def __init__(
        self,
        model: Model,
        estimator: Any,
        of: Any,
        eps: float,
        sizes: list[int] | None,
        seed: int,
        values: dict[str, Any],
    ) -> None:
        self._model, self._given, self._sizes, self._seed, self._values = model, estimator, sizes, seed, values
        self.estimator, self.eps = name_of(estimator), eps
        wanted = [name for each in (model, estimator) if is_model(each) for name in as_model(each).wanted.inputs]
        if unused := [name for name in values if name not in wanted]:
            raise DataError(f"The model has no input {unused[0]}.")
        self.symbolic = [name for name in dict.fromkeys(wanted) if name not in values]
        """The inputs that were given no value. A proof holds for all their values, but there is nothing to simulate."""
        statements = _with_values(model, values)
        self.of = target_of(resolve(statements, shapes_without_data(statements, {}), has_data=True), of)
        if not self.symbolic:
            self._parts  # noqa: B018  (refuses bad values, which a proof might not look at)
        proof = self._proof()
        self.basis = "proof" if proof else "simulation"
        self.consistent = proof.consistent if proof else self._simulated_verdict()
        self.limit, self.steps = (proof.limit, proof.steps) if proof else (None, ())

    def __getstate__(self) -> dict[str, Any]:
        if (given := portable(self._given)) is not self._given:
            with suppress(ProptoError):
                self.columns, self.trajectories  # noqa: B018  (while the function is at hand)
        return {name: value for name, value in vars(self).items() if name != "_parts"} | {"_given": given}

    def _simulated_verdict(self) -> bool | None:
        """A posterior's mode or median can stand still while the posterior is on its way, as its mean then shows."""
        verdict, (experiment, _, loss) = convergence.verdict(self._paths), self._parts
        if verdict is False and self._given in ("map", "median"):
            mean, sizes = estimator_for(experiment, "mean", self.of, loss, {}), self._paths.rows.tolist()
            return (
                False
                if convergence.verdict(convergence.followed(experiment, mean, loss, sizes, self._seed)) is False
                else None
            )
        return verdict

    @property
    def resolution(self) -> float:
        """The median error at the largest size. Simulation is no evidence about a bias much smaller than that."""
        return float(np.median(self._paths.misses[:, -1]))

    def _proof(self) -> Proof | None:
        given = self._given
        if not all(map(is_number, self._values.values())):  # rows with inputs of their own are not alike
            return None
        with suppress(UndecidedError):
            prover = _derived(Prover, _with_values(self._model, self._values), self.of)
            if proof := prover.by_symmetry():
                return proof
            if is_model(given):
                other = _derived(Setting.of, _with_values(as_model(given), self._values), {})
                return prover.by_limits(_derived(from_posterior, other, self.of, False))
            if given in ("bayes", "mean", "median"):
                return prover.by_limits(_derived(from_posterior, prover.setting, self.of, given == "median"))
            if isinstance(given, str) and given not in (*BY_LOSS, "mle"):
                return prover.by_limits(from_expression(prover.setting, given))
        return None

    @cached_property
    def _parts(self) -> tuple[Experiment, Estimator, Loss]:
        if self.symbolic:
            raise ProptoError(f"This needs simulation, so give a value to {', '.join(self.symbolic)}.")
        experiment = Experiment.of(self._model.statements, inputs_for(self._model, self._values, [self._given]))
        experiment.before.check_scalars(experiment.constants)
        loss = loss_for(experiment, self.of, "quadratic")
        return experiment, estimator_for(experiment, self._given, self.of, loss, self._values), loss

    @cached_property
    def _paths(self) -> Paths:
        return convergence.followed(*self._parts, self._sizes or convergence.usual_sizes(*self._parts[:2]), self._seed)

    @cached_property
    def trajectories(self) -> Paths:
        """A few paths to draw: `rows` (sizes,), `estimates` (paths, sizes) and `truths` (paths,)."""
        rows = self._paths.rows
        sizes = np.unique(np.geomspace(rows[0], rows[-1], _PATH_POINTS).round().astype(int)).tolist()
        return convergence.followed(*self._parts, sizes, self._seed, _SHOWN_PATHS)

    @cached_property
    @guarded
    def columns(self) -> dict[str, list[Any]]:
        """The columns of `table`."""
        paths = self._paths
        risks, count = convergence.risks(*self._parts, paths), len(paths.truths)
        missed = (~(paths.misses <= self.eps)).sum(axis=0)
        padded = (missed + 1) / (count + 2)  # so that no misses is not taken for no error
        return {
            "rows": paths.rows.tolist(),
            "prob": (missed / count).tolist(),
            "prob_error": np.sqrt(padded * (1 - padded) / count).tolist(),
            "risk": [each.value for each in risks],
            "risk_error": [each.error for each in risks],
        }

    @property
    def table(self) -> pl.DataFrame:
        """By `rows`: `prob` = P(|estimate - truth| > eps) and the quadratic Bayes `risk`, with standard errors."""
        import polars as pl

        check_polars()
        return pl.DataFrame(self.columns)

    @cached_property
    @np.errstate(all="ignore")
    def expected_variance(self) -> tuple[Any, Any]:
        """E[σ²(θ)], the prior mean of a row's variance, and whether it is finite: a bool or a SymPy condition.

        Both are None if they could not be found. It is enough for the law of large numbers, but is not needed.
        """
        with suppress(ProptoError):
            if self.symbolic:
                return expected_variance(_with_values(self._model, self._values))
            experiment = self._parts[0]
            variance = experiment.structure.distributions[experiment.observed[0]].variance
            if variance and len(experiment.observed) == 1 and not experiment.columns:
                mean = float(experiment.prior_of(variance, "the variance").mean()[0])
                return (mean, True) if np.isfinite(mean) else (np.inf, False)
        return None, None

    @guarded
    def plot(self, ax: Any = None) -> Any:
        """Draw some samples' errors, the probability of a miss, and the risk. One axes gets that probability."""
        from matplotlib.axes import Axes

        from propto.views.plots.sheet import on_screen

        charts = consistency_charts(self.of, self.columns, self.eps)
        if isinstance(ax, Axes):
            return on_screen([charts[:1]], ax)
        paths = self.trajectories
        errors = paths.estimates - paths.truths[:, None]
        return on_screen([[paths_chart(self.of, paths.rows, errors, self.eps), *charts]], ax)

    def __repr__(self) -> str:
        return views.of_consistency(self).text()

    def _repr_html_(self) -> str:
        return views.of_consistency(self).html()


def _derived(step: Callable[..., Result], *arguments: Any) -> Result:
    """A model that cannot be derived can still be simulated."""
    try:
        return step(*arguments)
    except ProptoError:
        raise UndecidedError from None


def _with_values(model: Model, values: Mapping[str, Any]) -> Sequence[Statement]:
    nodes = {
        n: parse_expression(repr(float(v))) for n, v in values.items() if n in model.wanted.inputs and is_number(v)
    }
    return [*model.statements, *(Statement(node.place, name, (), "=", node) for name, node in nodes.items())]


@guarded
def consistency(
    model: str | Model,
    estimator: Any = "bayes",
    /,
    *,
    eps: float = 0.05,
    of: str | None = None,
    rows: Any = None,
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **values: Any,
) -> Consistency:
    """Whether the estimator tends to the truth, which is drawn from the prior. See `risk` for the estimators.

    `rows` lists the sample sizes of the table. Inputs that are given no value stay symbolic in a proof.

    >>> consistency("theta ~ Beta(a, a); x ~ Bernoulli(theta)", "bayes").consistent
    True
    """
    if not is_number(eps) or eps <= 0:
        raise ProptoError(f"eps must be a positive number, but it is {eps!r:.80}.")
    listed = () if rows is None else rows if is_list(rows) else [rows]
    sizes = sorted({checked_count(size, "rows", 1, _MOST_ROWS) for size in listed})
    name = name_of(estimator)
    model, given, values = with_priors(model, {name: estimator}, gathered(inputs, values))
    return Consistency(model, given[name], of, eps, sizes, checked_seed(seed), deepcopy(values))
