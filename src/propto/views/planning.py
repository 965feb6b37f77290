"""Risks, consistency and power, as text, HTML and plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from propto.errors import ProptoError
from propto.views.tables import chance, escaped, html_table, number, printable, text_table

_NONE: Mapping[str, Any] = {}
_VERDICTS = {True: "is consistent", False: "is not consistent"}


class Power(float):
    """The chance of success. It is a float, which also tells how it came about."""

    error: float  # a bound if `method` is "exact", and a standard error, of which three are printed, if "simulation"
    method: str
    success: list[float]  # the chance of stopping with success at each look
    futility: list[float]  # and without it, before the last
    looks: dict[str, list[float]]
    expected_size: dict[str, float]  # of each size in `looks`


class Bounded(float):
    """A number with a bound on its `error`: three standard errors, if it was simulated."""

    error: float


class Risks(Protocol):
    """What is shown of the result of `risk`."""

    of: str
    rows: int
    loss: str
    bayes_risk: dict[str, float]
    error: dict[str, float]
    method: dict[str, str]
    best: str | None


class Verdict(Protocol):
    """What is shown of the result of `consistency`."""

    estimator: str
    of: str
    eps: float
    consistent: bool | None
    basis: str
    limit: Any
    steps: Any

    @property
    def columns(self) -> dict[str, list[Any]]: ...
    @property
    def expected_variance(self) -> tuple[Any, Any]: ...
    @property
    def resolution(self) -> float: ...


class TablePage(NamedTuple):
    """Sentences above and below a table."""

    above: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    below: Sequence[str] = ()
    labels: int = 0

    def text(self) -> str:
        table = text_table(self.header, self.rows, self.labels) if self.rows else ""
        parts = "\n".join(map(printable, self.above)), table, "\n".join(map(printable, self.below))
        return "\n\n".join(filter(None, parts))

    def html(self) -> str:
        above, below = (f"<p>{'<br>'.join(map(escaped, lines))}</p>" for lines in (self.above, self.below))
        return above + (html_table(self.header, self.rows, self.labels) if self.rows else "") + below


def _value(value: float, error: float) -> str:
    if math.isnan(value):
        return "unknown"
    return number(value, error, 2) if error > 1e-6 * abs(value) else f"{value:.6g}"


def _bound(method: str, error: float) -> float:
    return 3 * error if method == "simulation" else error


def _how(method: str, error: float) -> str:
    if method != "simulation":
        return method
    return f"simulated, error {_bound(method, error):.2g}" if error > 0 else "simulated"


def _with_error(value: float, bound: float) -> str:
    return _value(value, bound) + f" ± {bound:.2g}" * (bound > 1e-6 * abs(value))


def of_risk(risk: Risks, at: Mapping[str, Bounded] = _NONE, truth: Mapping[str, float] = _NONE) -> TablePage:
    """`at` has the risks at the values in `truth`."""
    loss = f"{risk.loss} loss" if "estimate" not in risk.loss else f"the loss {risk.loss}"
    header, rows = ["estimator", "method", "Bayes risk"], []
    header += ["at " + ", ".join(f"{name} = {value:g}" for name, value in truth.items())] if at else []
    for name, value in risk.bayes_risk.items():
        method, error = risk.method[name], risk.error[name]
        rows.append([name, _how(method, error), _value(value, _bound(method, error))])
        if at:
            rough = not at[name].error <= 1e-5 * abs(at[name])
            rows[-1].append(_with_error(at[name], at[name].error) if rough else number(at[name]))
    below = [
        f"The risk of {name} may be infinite. Rare samples make its loss so large that simulation cannot tell."
        for name, value in risk.bayes_risk.items()
        if math.isnan(value)
    ]
    if len(rows) > 1:
        below.append("None is best by more than the error." if risk.best is None else f"Best: {risk.best}")
    title = f"Estimating {risk.of} from {risk.rows:,} row{'s' * (risk.rows != 1)}, under {loss}"
    return TablePage([title], header, rows, below, labels=2)


def risk_data(risk: Risks, at: Mapping[str, float]) -> dict[str, Any]:
    each = {
        name: {"bayes_risk": value, "error": risk.error[name], "method": risk.method[name]}
        | ({"at": at[name]} if at else {})
        for name, value in risk.bayes_risk.items()
    }
    return {"of": risk.of, "rows": risk.rows, "loss": risk.loss, "best": risk.best, "estimators": each}


def _verdict(result: Verdict) -> str:
    subject = f"The estimator {result.estimator}"
    if result.consistent is None:
        return (
            f"There is no proof, and simulation cannot tell, whether {result.estimator} is consistent for {result.of}."
        )
    if result.basis == "proof":
        return f"{subject} {_VERDICTS[result.consistent]} for {result.of}, by proof."
    seems = "seems" if result.consistent else "does not seem"
    return f"{subject} {seems} to be consistent for {result.of}. This is evidence from simulation, not a proof."


def _variance(result: Verdict) -> list[str]:
    value, finite = result.expected_variance
    if finite is None:
        return []
    if finite is False:
        return ["E[σ²(θ)] is infinite. The law of large numbers does not need it to be finite."]
    shown = f"{value:.6g}" if isinstance(value, float) else value
    return [f"E[σ²(θ)] = {shown} is finite" + ("." if finite is True else f" if {finite}.")]


def _columns(result: Verdict) -> tuple[dict[str, list[Any]] | None, list[str]]:
    """A proof stands even where there is nothing to simulate."""
    try:
        return result.columns, []
    except ProptoError as refusal:
        return None, [f"There is no table. {refusal}"]


def of_consistency(result: Verdict) -> TablePage:
    columns, below = _columns(result)
    rows = [
        (f"{size:,}", f"{prob:.3f} ± {3 * prob_error:.3f}", _with_error(risk, 3 * error if error > 1e-6 * risk else 0))
        for size, prob, prob_error, risk, error in zip(*(columns or {}).values(), strict=True)
    ]
    above = [_verdict(result), *(f"  {step}" for step in result.steps), *_variance(result)]
    if result.consistent and result.basis == "simulation" and result.resolution > 0:
        above.insert(1, f"  The errors fall to about {result.resolution:.2g}. A bias well below that would not show.")
    return TablePage(above, ("rows", f"P(|error| > {result.eps:g})", "quadratic risk"), rows, below)


def consistency_data(result: Verdict) -> dict[str, Any]:
    value, finite = result.expected_variance
    return {
        "estimator": result.estimator,
        "of": result.of,
        "consistent": result.consistent,
        "basis": result.basis,
        "limit": None if result.limit is None else str(result.limit),
        "steps": result.steps,
        "expected_variance": {"value": value, "finite": finite},
        "eps": result.eps,
        "table": _columns(result)[0],
    }


def of_power(power: Power, title: str) -> TablePage:
    above = [f"{title}: {chance(power)} ({_how(power.method, power.error)})"]
    if len(power.success) == 1:
        return TablePage(above)
    looks = zip(*power.looks.values(), strict=True)
    rows = [
        (*map(number, sizes), chance(success), chance(futility))
        for sizes, success, futility in zip(looks, power.success, power.futility, strict=True)
    ]
    below = [f"Expected {name}: {number(size)}" for name, size in power.expected_size.items()]
    return TablePage(above, (*power.looks, "stops with success", "stops for futility"), rows, below)


def power_data(power: Power) -> dict[str, Any]:
    return {"power": float(power), **vars(power)}
