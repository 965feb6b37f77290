"""`propto check`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, plot_option, strict_json, write_plot
from propto.errors import ProptoError


@click.command()
@inputs.model_argument()
@inputs.data_options
@click.option("--of", "statistic", required=True, metavar="STATISTIC", help="Such as max(x) or sum((x - mu)^2).")
@click.option("--replicates", type=click.IntRange(min=1), default=4000, show_default=True, metavar="N")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Of the replicates.")
@json_option
@plot_option
def command(statistic: str, replicates: int, as_json: bool, plot: str | None, **options: Any) -> None:
    """Compare a statistic of the data with its values in data that the posterior predicts.

    \b
    Example:
      propto check "r ~ Gamma(2, 1); k ~ Poisson(r)" --set k=0,0,0,9,0,12,0,1 --of "var(k) / mean(k)"
    """
    import numpy as np

    model, data, values = map(options.pop, ("model", "data", "values"))
    if data == "-":
        raise ProptoError("A check reads the data twice, so give a file, not standard input.")
    table, keywords = inputs.supplied(data, values)
    post = inputs.fitted(model, data, values, **options)
    found = post.check(statistic, table, replicates=replicates, **options, **keywords)
    write_plot(found.plot, plot)
    shown = {name: getattr(found, name) for name in ("statistic", "observed", "p_value", "p_below", "error")}
    if np.ndim(found.observed):
        lower, median, upper = np.quantile(found.observed, [0.025, 0.5, 0.975], method="inverted_cdf")
        shown |= {"observed": median, "observed_interval": [lower, upper]}
    click.echo(strict_json(shown | {"replicates": len(found.replicated)}) if as_json else found)
