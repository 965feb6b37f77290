"""What each of the explorer's views shows, for a study with its sliders at some position."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from propto.api.model import as_model
from propto.api.pictures import MOST_DERIVED, charts_of, derivation_steps
from propto.api.planning.risk import risk
from propto.api.results import result_of
from propto.arrays import Array
from propto.errors import ProptoError
from propto.explorer import recipes, slider_values
from propto.explorer.best_groups import best_groups
from propto.explorer.knobs import Knob, strengths
from propto.explorer.lesson import Position
from propto.explorer.recipes import Recipe
from propto.explorer.sequential_fits import by_prefix
from propto.explorer.study import LONGEST_PATH, Problem, Study
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import centres
from propto.views.figures import learning
from propto.views.figures.chart import Chart
from propto.views.figures.planning import risk_chart
from propto.views.result import closing_lines, facts, grids, paragraphs, result_grids, tables_html
from propto.views.tables import html_table, number
from propto.views.typeset import typeset

_SAMPLE = 100  # the rows of Updating, if they are simulated
_MOST_TRIALS = 100
_TOO_SLOW = "<p>With no closed form, the risks can take minutes, which is too slow for sliders. Run one of these.</p>"
_POINTS_ON_A_TRAJECTORY = 70
_MOST_REMEMBERED = 64
_ESTIMATORS = (
    "<p class='quiet'><b>bayes</b> is the best estimate for the loss, which for squared error is <b>mean</b>, the "
    "posterior's mean. <b>median</b> is the posterior's middle, and <b>map</b> is its peak. <b>mle</b> is the peak of "
    "the likelihood, which leaves out the prior. A formula such as <b>mean(x)</b> uses the sample alone.</p>"
)
_INFINITE = (
    "<p class='quiet'>A risk of <b>inf</b> is infinite. Some samples, or some true values that the prior allows, give "
    "errors so large that their squares have no finite mean, however good the estimate usually is.</p>"
)


@dataclass(frozen=True)
class Scene:
    chart: Chart | None
    html: str
    recipe: Recipe
    frames: int = 0  # the row at which its animation ends


def _recipe(study: Study, problem: Problem, of: str, sizes: Sequence[int] = (), more: Sequence[str] = ()) -> Recipe:
    file, given = study.setup.file, {name: each for name, each in study.given.items() if name in problem.columns}
    origin = recipes.Origin(file, study.setup.encoding, study.rows, given) if file else None
    return recipes.fitting(problem.text, problem.inputs, problem.columns, origin, of, sizes, more)


def _remembered(study: Study, key: object, find: Callable[[], Any]) -> Any:
    if key not in study.remembered:
        if len(study.remembered) > _MOST_REMEMBERED:
            study.remembered.clear()
        study.remembered[key] = find()
    return study.remembered[key]


def _table(laws: Mapping[int, Law]) -> str:
    rows = []
    for n, law in laws.items():
        (low, high), mean, sd = law.ppf(np.array([[0.025], [0.975]]))[:, 0], law.mean()[0], np.sqrt(law.var()[0])
        scale = (high - low) / 4 or sd
        ends = [number(end, None if law.kind == "discrete" else scale) for end in (low, high)]
        rows.append([f"{n:,}", number(mean, scale), number(sd, scale), *ends])
    return html_table(["rows", "mean", "sd", "2.5%", "97.5%"], rows, labels=0)


def updating(study: Study, position: Position) -> Scene:
    """It ends with all the rows that were given. Fewer may have no posterior, and are then left out."""
    problem, of = study.problem(position).first(study.rows or _SAMPLE), position.of
    last, laws, notes = problem.rows, {}, []
    marked = [n for n in (max(last, _SAMPLE) // 20, max(last, _SAMPLE) // 5) if n < last] + [last]
    reached, sliders = min(position.frame or last, last), repr(replace(position, frame=None))
    for n in sorted({*marked, reached}):
        try:
            laws[n] = _remembered(study, (sliders, n), partial(problem.first(n).posterior, of))
        except ProptoError as refusal:
            if n == last:
                raise
            notes.append(f"There is no curve for {n:,} rows. {refusal}")
    now = (reached, laws[reached]) if position.frame and reached in laws else None
    milestones = {n: laws[n] for n in marked if n in laws}
    chart = learning.updating(of, problem.prior(of), milestones, position.truth.get(of), now)
    shown = {n: law for n, law in laws.items() if n <= reached or not now}
    return Scene(
        chart, _table(shown) + paragraphs(notes), _recipe(study, problem.first(max(shown)), of, [*shown]), last
    )


def one_step(study: Study, position: Position) -> Scene:
    if study.is_coin:
        trials, successes = int(position.counts["trials"]), int(position.counts["successes"])
        tosses = {study.observed[0]: (np.arange(trials) < successes).astype(float)}
        problem = replace(study.before_simulating(position.knobs), columns=tosses)
    else:
        problem = study.problem(position)
        problem = problem.first(int(position.counts.get("rows", problem.rows)))
    post, of = problem.fit(), position.of
    result, keys = result_of(post), post[of].query.keys
    if keys:
        chart, table, notes = best_groups(post, of, position.best)
        tables = [table, *grids([each for each in result.parameters if each.name != of], result.prob)]
        more = [f"print(post[{of!r}].compare({position.best!r}{', within=[]' * (len(keys) > 1)}))"]
    else:
        chart, tables, notes, more = charts_of(post, of, "density")[0][0], result_grids(result), [], []
    lines = [f"{heading}: {'; '.join(each)}" for heading, each in facts(result).items() if heading != "Model"]
    html = tables_html(tables) + paragraphs([*notes, *reversed(lines), *closing_lines(result)])
    return Scene(chart, html, _recipe(study, problem, of, more=more))


def trajectories(study: Study, position: Position) -> Scene:
    problem, of = study.problem(position).first(LONGEST_PATH), position.of
    sizes = np.unique(np.geomspace(1, LONGEST_PATH, _POINTS_ON_A_TRAJECTORY).round().clip(max=problem.rows).astype(int))
    sample_key = hash(tuple(values.tobytes() for values in problem.columns.values()))

    def path(knobs: Mapping[str, float]) -> tuple[Array, Array]:
        other = replace(study.before_simulating(knobs), columns=problem.columns).followed(of, sizes)
        return other.sizes, centres(other.law)[0]

    reached, law, sample_estimates = problem.followed(of, sizes)
    estimates: list[tuple[str, Array, Array]] = []
    notes = [f"These are the first {problem.rows:,} of the {study.rows:,} rows."] * (problem.rows < study.rows)
    for label, change in strengths(study.knobs, position.knobs, of).items():
        knobs = {**position.knobs, **change}
        try:
            rows, values = _remembered(study, (of, sample_key, *knobs.values()), partial(path, knobs))
            estimates.append((label, rows, values))
        except ProptoError as refusal:
            notes.append(f"There is no line for the prior that is {label}. {refusal}")
    values, word = centres(law)
    estimates.append((f"posterior {word}, prior as on the sliders", reached, values))
    sample, prior = sample_estimates(), problem.prior(of)
    chart = learning.trajectories(
        of,
        estimates,
        None if sample is None else (reached, sample),
        position.truth.get(of),
        float(centres(prior)[0][0]) if prior else None,
    )
    places = np.searchsorted(reached, [10, 100, LONGEST_PATH]).clip(max=len(reached) - 1)
    shown = {int(reached[place]): law.take(np.array([place])) for place in places}
    return Scene(chart, _table(shown) + paragraphs(notes), _recipe(study, problem, of, [*shown]))


def derivation(study: Study, position: Position) -> Scene:
    problem = study.problem(position)
    columns = [name for name in problem.columns if name in as_model(problem.text).wanted.inputs]
    line = f"print(pp.derive(model{f', columns={columns!r}' * bool(columns)}))"
    words = [word for name in columns for word in ("--column", name)]
    html = typeset(derivation_steps(problem.fit()))
    return Scene(None, html, recipes.recipe(problem.text, [line], "derive", {}, words))


def risks(study: Study, position: Position) -> Scene:
    problem, rows = study.before_simulating(position.knobs), int(position.counts["sample size"])
    given = {name: values[:rows] for name, values in problem.columns.items() if name not in study.observed}
    rows, inputs = min([rows, *map(len, given.values())]), problem.inputs | given
    options: dict[str, Any] = {"rows": rows} | ({"of": position.of} if len(study.names) > 1 else {})
    names = [name.strip() for name in position.estimators.split(";") if name.strip()]
    call = f"r = pp.risk(model, {names!r}{recipes.arguments(options | ({'inputs': inputs} if inputs else {}))})"
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    recipe = recipes.recipe(problem.text, [call, "print(r)", "r.plot()"], "risk", inputs, words, names)
    if study.problem(position).fit().method != "closed form":
        return Scene(None, _TOO_SLOW + _ESTIMATORS, recipe)
    result = risk(problem.text, names, inputs=inputs, **options)
    html = result._repr_html_() + _INFINITE * bool(np.isinf([*result.bayes_risk.values()]).any()) + _ESTIMATORS
    return Scene(risk_chart(result.curve, result.bayes_risk, result.loss, result.rows), html, recipe)


@dataclass(frozen=True)
class View:
    scene: Callable[[Study, Position], Scene]
    about: str
    suits: Callable[[Study], bool] = lambda _: True
    counts: Callable[[Study], list[Knob]] = lambda _: []  # its own sliders
    uses_data: bool = True


def _data_sliders(study: Study) -> list[Knob]:
    if study.is_coin:
        stops = tuple(range(_MOST_TRIALS + 1))
        return [Knob("successes", "successes", 7, stops), Knob("trials", "trials", 10, stops)]
    if not study.is_one_sample or study.rows == 1:
        return []
    rows = study.rows or LONGEST_PATH
    return [Knob("rows", "rows used", study.rows or 10, slider_values.geometric(rows, 1, rows, whole=True))]


def _has_trajectories(study: Study) -> bool:
    return study.is_one_sample and by_prefix(study.analysis) is not None


VIEWS = {
    "Updating": View(
        updating,
        "The prior turns into the posterior as the rows of one sample arrive.",
        lambda study: study.is_one_sample,
    ),
    "One step": View(
        one_step, "The posterior is the prior times the likelihood, scaled to total 1.", counts=_data_sliders
    ),
    "Trajectories": View(
        trajectories, "Weak or strong, the prior is forgotten as the sample grows.", _has_trajectories
    ),
    "Derivation": View(
        derivation, "The working, in symbols.", lambda study: len(study.names) <= MOST_DERIVED, uses_data=False
    ),
    "Risk": View(
        risks,
        "The mean squared error of each estimator at each true value. Averaged over the prior, it is the Bayes risk.",
        lambda study: study.has_risks,
        lambda _: [Knob("sample size", "sample size", 10, slider_values.geometric(1, 1, LONGEST_PATH, whole=True))],
        uses_data=False,
    ),
}


def offered(study: Study) -> list[str]:
    return [name for name, view in VIEWS.items() if view.suits(study)]


def settled(study: Study, moved: Position) -> Position:
    """With a view and its sliders too. Real data open on the fit of them all."""
    views = offered(study)
    view = moved.view if moved.view in views else views[0] if study.is_simulated else "One step"
    counts = {knob.label: knob.nearest(moved.counts.get(knob.label)) for knob in VIEWS[view].counts(study)}
    if "trials" in counts:
        counts["successes"] = min(counts.values())
    return replace(study.settled(moved), view=view, counts=counts)
