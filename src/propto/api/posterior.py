"""`Posterior`: the result of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.marginal.marginal import Marginal
from propto.api.parsed_model import ParsedModel
from propto.arrays import Array
from propto.caching import cached_property

if TYPE_CHECKING:
    from pathlib import Path

    import polars as pl

    from propto.api.checking.loo import LeaveOneOut
    from propto.views.checks import PredictiveCheck


class Posterior(Fitted):
    """The joint posterior of a model's parameters. Index it with any expression of them for that one's `Marginal`."""

    @cached_property
    @guarded
    def error(self) -> float:
        """A bound on the error of the mean of every parameter and named quantity, in posterior sd."""
        from propto.api.results import error_of

        return error_of(self)

    def summary(self, prob: float = 0.95) -> pl.DataFrame:
        """The name, mean, sd, median and equal-tailed interval of each parameter and named quantity.

        One with over 20 groups is left to its own `summary`, unless there is nothing else. A refused number is null.
        """
        from propto.api.frames import summary_frame

        return summary_frame(self, prob)

    def draws(self, n: int = 4000, seed: Any = None) -> dict[str, Array]:
        """Joint draws of each parameter and named quantity: shape (n,), (n, components) or (n, groups)."""
        from propto.api.draws import joint_draws

        return joint_draws(self, n, seed)

    def to_arviz(self, n: int = 4000, seed: Any = None, data: Any = None, **values: Any) -> Any:
        """About `n` draws in four chains, for ArviZ. Markov chains are given as they ran, so they may hold fewer.

        The fit's own `data` add the groups `log_likelihood`, `observed_data` and `posterior_predictive`.
        """
        from propto.api.draws import to_arviz

        return to_arviz(self, n, seed, data, values)

    def __repr__(self) -> str:
        from propto.api.results import result_of
        from propto.views.result import as_text

        return as_text(result_of(self))

    def _repr_html_(self) -> str:
        from propto.api.results import result_of
        from propto.views.result import as_html

        return as_html(result_of(self))

    def predictive(self, what: str, table: Any = None, /, *, rows: int = 1, **inputs: Any) -> Marginal:
        """The distribution of a new observation, of the total of `rows` of them, or of a statement over a table.

        `weights=` says how many rows each row of the table stands for.
        """
        from propto.api.prediction import predictive

        return predictive(self, what, table, rows, inputs)

    def predict(self, of: str, table: Any = None, /, prob: float = 0.95, **columns: Any) -> pl.DataFrame:
        """For each row: the inputs used, and the mean, sd and interval of a new observation or an expression."""
        from propto.api.rows.answers import predict

        return predict(self, of, table, prob, columns)

    def average(self, of: str, table: Any = None, /, **columns: Any) -> Marginal:
        """The posterior of an expression's mean over a table's rows, which `weights=` may weight."""
        from propto.api.rows.answers import average

        return average(self, of, table, columns)

    def check(self, statistic: Any, data: Any = None, /, **options: Any) -> PredictiveCheck:
        """How a statistic of the data, such as "max(x)", compares with its values in predicted data."""
        from propto.api.prediction import check

        return check(self, statistic, data, **options)

    def loo(self, data: Any = None, /, by: str | list[str] | None = None, **values: Any) -> LeaveOneOut:
        """How well each row of the fit's own data is predicted from the others, or each group of the column `by`."""
        from propto.api.checking.loo import loo

        return loo(self, data, by, values)

    def update(
        self, data: Any = None, /, *, discount: float = 1, batch: str | None = None, **options: Any
    ) -> Posterior:
        """A new posterior, equal to one fit of all the data, with the earlier rows' weights times `discount`."""
        from propto.api.updating import state_of, updated

        joint, history = updated(self.model, state_of(self), data, discount=discount, batch=batch, **options)
        return Posterior(self.model, joint, history)

    def save(self, path: str | Path) -> None:
        """Write the model, and what is needed of the data, to a file that `propto.load` reads."""
        from propto.api.updating import state_of
        from propto.saved import storage

        storage.write(state_of(self), path)

    def __reduce__(self) -> tuple[Any, ...]:
        from propto.api.updating import to_bytes

        return _unpickled, (self.model, to_bytes(self))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the posterior with Matplotlib, a curve `over` an input, or a check on `data`, and return the figure."""
        from propto.api.pictures import charts_of
        from propto.views.plots.sheet import on_screen

        if options.get("kind") == "check":
            from propto.api.checking.pictures import check_charts

            return on_screen(check_charts(self, **{name: each for name, each in options.items() if name != "kind"}), ax)
        if "over" in options:
            from propto.api.rows.curves import curve_charts

            return on_screen(curve_charts(self, **options), ax)
        return on_screen(charts_of(self, **options), ax)

    def report(self, path: str | Path, **options: Any) -> None:
        """Write one HTML file, which works offline, with the model, the data used, the results and the figures."""
        from propto.api.pictures import report

        report(self, path, **options)


def _unpickled(model: ParsedModel, content: bytes) -> Posterior:
    from propto.api.updating import restored
    from propto.saved.reader import state_in

    return Posterior(model, *restored(model, state_in(content)))
