"""`propto risk`."""

from typing import Any

import click

from propto.cli import inputs, planning
from propto.cli.outputs import json_option, plot_option, strict_json, write_plot


@click.command()
@inputs.model_argument()
@click.argument("estimators", nargs=-1, metavar="[ESTIMATOR]...")
@click.option("--rows", type=int, metavar="N", help="The sample size.")
@click.option("--loss", default="quadratic", help="quadratic, absolute, zero-one, or an expression in estimate.")
@planning.of_option
@click.option("--at", multiple=True, metavar="NAME=VALUE", help="Also give the risk at these true values. Repeatable.")
@planning.set_option
@inputs.seed_option
@json_option
@plot_option
def command(
    model: str,
    estimators: tuple[str, ...],
    at: tuple[str, ...],
    values: dict[str, Any],
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Compare estimators by their mean loss, before any data.

    An ESTIMATOR is bayes (the default), mean, median, map, mle, an expression of the sample, or another model's text.

    \b
    Examples:
      propto risk "p ~ Beta(2, 2); x ~ Bernoulli(p)" bayes "mean(x)" --rows 10 --at p=0.3
      propto risk "t ~ Pareto(3, 1); x ~ Uniform(0, t)" bayes "2 * mean(x)" "max(x)" --rows 5 --loss absolute
    """
    from propto.api.planning.risk import risk
    from propto.views.planning import of_risk, risk_data

    result = risk(model, estimators or "bayes", inputs=values, **options)
    truth = inputs.read_settings(at)
    risks = result.at(truth) if truth else {}
    write_plot(result.plot, plot)
    click.echo(strict_json(risk_data(result, risks)) if as_json else of_risk(result, risks, truth).text())
