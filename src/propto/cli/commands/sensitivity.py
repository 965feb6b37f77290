"""`propto sensitivity`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, of_option, plot_option, prob_option, strict_json, write_plot


@click.command()
@inputs.fit_options
@click.option(
    "--prior", "priors", multiple=True, metavar="TEXT", help="To try where the model says ~ prior. Repeatable."
)
@of_option
@prob_option
@json_option
@plot_option
def command(priors: tuple[str, ...], as_json: bool, plot: str | None, **options: Any) -> None:
    """Show how much the posterior depends on the prior.

    A list for a constant in a prior is swept. With no such list, the priors go from vague to informative.

    \b
    Examples:
      propto sensitivity "p ~ Beta(2, 2); x ~ Bernoulli(p)" --set x=1,1,0,1
      propto sensitivity "p ~ Beta(a, a); x ~ Bernoulli(p)" visits.csv --set a=1,10,100
      propto sensitivity "p ~ prior; x ~ Bernoulli(p)" visits.csv --prior "Jeffreys()" --prior "Beta(2, 8)"
    """
    from propto.api.priors import sensitivity

    model, data, values = map(options.pop, ("model", "data", "values"))
    if clashing := sorted(values.keys() & {"of", "prob"}):
        raise click.UsageError(f"--set cannot give {clashing[0]} to this command. Use another name in the model.")
    values |= {"prior": list(priors)} if priors else {}
    table, keywords = inputs.supplied(data, values, options.pop("accuracy"))
    found = sensitivity(model, table, **options, **keywords)
    write_plot(found.plot, plot)
    click.echo(strict_json({"table": found.table.to_dicts(), "notes": found.notes}) if as_json else found)
