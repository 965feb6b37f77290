"""What each of the explorer's views shows, for a study with its sliders at some position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propto.api.model import as_model
from propto.api.pictures import charts_of, derivation_steps
from propto.api.planning.risk import risk
from propto.api.results import result_of
from propto.arrays import Array
from propto.errors import ProptoError
from propto.explorer import recipes, slider_values
from propto.explorer.knobs import Knob, literal, strengths
from propto.explorer.recipes import Recipe
from propto.explorer.study import LONGEST_PATH, Position, Problem, Study
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import centres
from propto.views.figures import learning
from propto.views.figures.chart import Chart
from propto.views.figures.planning import risk_chart
from propto.views.result import as_html
from propto.views.tables import html_table, number
from propto.views.typeset import typeset

MILESTONES = (5, 20, 100)
_MOST_TRIALS = 100
_TOO_SLOW = "<p>With no closed form, the risks can take minutes, which is too slow for sliders. Run one of these.</p>"
_POINTS_ON_A_TRAJECTORY = 70


@dataclass(frozen=True)
class Scene:
    chart: Chart | None
    html: str
    recipe: Recipe
    frames: int = 0  # of its animation


def _recipe(study: Study, problem: Problem, of: str, sizes: Sequence[int] = ()) -> Recipe:
    """Data from a file are named. Any others, and a file's first rows, are written out."""
    if study.setup.file and problem.rows == study.rows and not sizes:
        columns = {name: values for name, values in problem.columns.items() if name in study.given}
        return recipes.fitting(problem.text, problem.inputs, columns, study.setup.file, of)
    return recipes.fitting(problem.text, problem.inputs, problem.columns, None, of, sizes)


def _table(sizes: Array, law: Law) -> str:
    lower, upper = law.ppf(np.array([[0.025], [0.975]]))
    numbers = zip(sizes, law.mean(), np.sqrt(law.var()), lower, upper, strict=True)
    rows = []
    for n, mean, sd, low, high in numbers:
        scale = (high - low) / 4 or sd
        ends = [number(end, None if law.kind == "discrete" else scale) for end in (low, high)]
        rows.append([f"{n:,}", number(mean, scale), number(sd, scale), *ends])
    return html_table(["rows", "mean", "sd", "2.5%", "97.5%"], rows, labels=0)


def updating(study: Study, position: Position) -> Scene:
    problem, of = study.problem(position).first(MILESTONES[-1]), position.of
    last = max(problem.rows, 1)
    marked = [*(n for n in MILESTONES[:-1] if n < last), last]
    prefixes = problem.prefixes(np.unique([*marked, min(position.frame or last, last)]))
    law, sizes = prefixes.law(of), prefixes.sizes
    members = {int(n): law.take(np.array([place])) for place, n in enumerate(sizes)}
    reached = position.frame if position.frame in members else None
    now = (reached, members[reached]) if reached else None
    milestones = {n: members[n] for n in marked if n in members}
    chart = learning.updating(of, problem.prior(of), milestones, position.truth.get(of), now)
    shown = np.flatnonzero(sizes <= (reached or last))
    recipe = _recipe(study, problem.first(reached or last), of, sizes[shown].tolist())
    return Scene(chart, _table(sizes[shown], law.take(shown)), recipe, last)


def one_step(study: Study, position: Position) -> Scene:
    if study.is_coin:
        trials, successes = int(position.counts["trials"]), int(position.counts["successes"])
        tosses = {study.observed[0]: (np.arange(trials) < successes).astype(float)}
        problem = replace(study.before_simulating(position.knobs), columns=tosses)
    else:
        problem = study.problem(position).first(int(position.counts["rows"]))
    post = problem.fit()
    chart = charts_of(post, position.of, "forest" if post[position.of].query.keys else "density")[0][0]
    return Scene(chart, as_html(result_of(post)), _recipe(study, problem, position.of))


def trajectories(study: Study, position: Position) -> Scene:
    problem, of = study.problem(position).first(LONGEST_PATH), position.of
    sizes = np.unique(np.geomspace(1, LONGEST_PATH, _POINTS_ON_A_TRAJECTORY).round().clip(max=problem.rows).astype(int))
    estimates, sample_key = [], hash(tuple(values.tobytes() for values in problem.columns.values()))
    for change in strengths(study.knobs, position.knobs, of):
        knobs = position.knobs | change
        key = of, sample_key, *knobs.values()
        if key not in study.trajectories:
            prefixes = replace(study.before_simulating(knobs), columns=problem.columns).prefixes(sizes)
            study.trajectories[key] = prefixes.sizes, centres(prefixes.law(of))[0]
        setting = ", ".join(f"{label.rpartition(': ')[2]} = {literal(value)}" for label, value in change.items())
        estimates.append((setting, *study.trajectories[key]))
    prefixes = problem.prefixes(sizes)
    law = prefixes.law(of)
    values, word = centres(law)
    estimates.append((f"posterior {word}, prior as on the sliders", prefixes.sizes, values))
    sample, prior = prefixes.sample_estimates(of, law), problem.prior(of)
    chart = learning.trajectories(
        of,
        estimates,
        None if sample is None else (prefixes.sizes, sample),
        position.truth.get(of),
        float(centres(prior)[0][0]) if prior else None,
    )
    shown = np.unique(np.searchsorted(prefixes.sizes, [10, 100, LONGEST_PATH]).clip(max=len(prefixes.sizes) - 1))
    marked = prefixes.sizes[shown]
    return Scene(chart, _table(marked, law.take(shown)), _recipe(study, problem, of, marked.tolist()))


def derivation(study: Study, position: Position) -> Scene:
    problem = study.problem(position)
    columns = [name for name in problem.columns if name in as_model(problem.text).wanted.inputs]
    line = f"print(pp.derive(model{f', columns={columns!r}' * bool(columns)}))"
    words = [word for name in columns for word in ("--column", name)]
    html = typeset(derivation_steps(problem.fit()))
    return Scene(None, html, recipes.recipe(problem.text, [line], "derive", {}, words))


def risks(study: Study, position: Position) -> Scene:
    if not study.is_one_sample:
        raise ProptoError(
            "Estimators are compared on one sample of rows, so this needs rows, and no groups or vectors."
        )
    problem, rows = study.before_simulating(position.knobs), int(position.counts["sample size"])
    given = {name: values[:rows] for name, values in problem.columns.items() if name not in study.observed}
    rows, inputs = min([rows, *map(len, given.values())]), problem.inputs | given
    options: dict[str, Any] = {"rows": rows} | ({"of": position.of} if len(study.names) > 1 else {})
    names = [name.strip() for name in position.estimators.split(";") if name.strip()]
    call = f"r = pp.risk(model, {names!r}{recipes.arguments(options | ({'inputs': inputs} if inputs else {}))})"
    words = [*names, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
    recipe = recipes.recipe(problem.text, [call, "print(r)", "r.plot()"], "risk", inputs, words)
    if study.problem(position).fit().method != "closed form":
        return Scene(None, _TOO_SLOW, recipe)
    result = risk(problem.text, names, inputs=inputs, **options)
    return Scene(risk_chart(result.curve, result.bayes_risk, result.loss, result.rows), result._repr_html_(), recipe)


@dataclass(frozen=True)
class View:
    scene: Callable[[Study, Position], Scene]
    about: str
    counts: Callable[[Study], list[Knob]] = lambda _: []  # its own sliders
    uses_data: bool = True


def _data_sliders(study: Study) -> list[Knob]:
    if study.is_coin:
        return [Knob(label, 0, tuple(range(_MOST_TRIALS + 1))) for label in ("successes", "trials")]
    if study.has_groups or not (study.is_simulated or study.rows > 1):
        return []
    rows = study.rows or LONGEST_PATH
    return [Knob("rows", 0, slider_values.geometric(rows, 1, rows, whole=True))]


VIEWS = {
    "Updating": View(updating, "The prior turns into the posterior as the rows of one sample arrive."),
    "One step": View(one_step, "The posterior is the prior times the likelihood, scaled to total 1.", _data_sliders),
    "Trajectories": View(trajectories, "Weak or strong, the prior is forgotten as the sample grows."),
    "Derivation": View(derivation, "The working, in symbols.", uses_data=False),
    "Risk": View(
        risks,
        "The mean squared error of each estimator at each true value. Averaged over the prior, it is the Bayes risk.",
        lambda _: [Knob("sample size", 0, slider_values.geometric(1, 1, LONGEST_PATH, whole=True))],
        uses_data=False,
    ),
}
