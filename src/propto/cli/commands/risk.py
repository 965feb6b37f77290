"""`propto risk`."""

from typing import Any

import click

from propto.cli import inputs, planning
from propto.cli.outputs import strict_json, write_plot


@click.command()
@inputs.model_argument()
@click.argument("estimators", nargs=-1, metavar="[ESTIMATOR]...")
@click.option("--rows", type=int, metavar="N", help="The sample size.")
@inputs.loss_option
@inputs.settings_option("--at", "truth", help="Also give the risk at these true values. Repeatable.")
@planning.estimator_options
def command(
    estimators: tuple[str, ...], truth: dict[str, Any], as_json: bool, plot: str | None, **options: Any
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

    result = risk(options.pop("model"), estimators or "bayes", inputs=options.pop("values"), **options)
    risks = result.at(truth) if truth else {}
    write_plot(result.plot, plot)
    click.echo(strict_json(risk_data(result, risks)) if as_json else of_risk(result, risks, truth).text())
