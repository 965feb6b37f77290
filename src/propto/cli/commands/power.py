"""`propto power`."""

from typing import Any

import click

from propto.cli import inputs, planning
from propto.cli.outputs import strict_json


@click.command()
@planning.study_options
@click.option("--looks", multiple=True, metavar="NAME=N,N,...", help="A size at each analysis. Repeatable.")
@click.option("--futility", metavar="P[,P...]", help="Stop at an interim look if the probability is below this.")
def command(event: str, looks: tuple[str, ...], futility: str | None, as_json: bool, **study: Any) -> None:
    """Find the chance that a study succeeds: type I error, power or assurance.

    It succeeds if the posterior probability of EVENT ends above the threshold. MODEL is text, a file, or a saved
    posterior whose name ends in .propto, to which the study adds.

    \b
    Examples:
      propto power "p ~ Beta(1, 1); k ~ Binomial(n, p)" "p > 0.2" --set n=40 --truth p=0.2
      propto power trial.model "p > 0.2" --looks n=20,40 --threshold 0.99,0.96 --futility 0.1 --truth "p=Beta(8, 12)"
    """
    from propto.api.planning.design import power
    from propto.views.planning import of_power, power_data

    model, options = planning.read_study(**study)
    sizes = {name: each if isinstance(each, list) else [each] for name, each in inputs.read_settings(looks).items()}
    result = power(model, event, looks=sizes, futility=futility and inputs.read_value(futility), **options)
    title = "Chance of success" if options["truth"] else "Assurance"
    click.echo(strict_json(power_data(result)) if as_json else of_power(result, title).text())
