"""`propto consistency`."""

from typing import Any

import click

from propto.cli import inputs, planning
from propto.cli.outputs import strict_json, write_plot


@click.command()
@inputs.model_argument()
@click.argument("estimator", default="bayes")
@click.option("--eps", type=float, default=0.05, show_default=True, help="How far off counts as a miss.")
@click.option("--rows", metavar="N,N,...", help="The sample sizes of the table.")
@planning.estimator_options
def command(model: str, estimator: str, rows: str | None, as_json: bool, plot: str | None, **options: Any) -> None:
    """Tell whether an estimator finds the truth as the sample grows.

    ESTIMATOR is as for propto risk. An input that is not set stays symbolic in a proof.

    \b
    Examples:
      propto consistency "p ~ Beta(a, a); x ~ Bernoulli(p)"
      propto consistency "t ~ Poisson(1); x ~ Uniform(t, t + 1)" "floor(max(x))" --json
    """
    from propto.api.planning.consistency import consistency
    from propto.views.planning import consistency_data

    sizes = rows and inputs.read_value(rows)
    result = consistency(model, estimator, rows=sizes, inputs=options.pop("values"), **options)
    write_plot(result.plot, plot)
    click.echo(strict_json(consistency_data(result)) if as_json else result)
