"""`propto sample-size`."""

from typing import Any

import click

from propto.cli import inputs, planning
from propto.cli.outputs import PROBABILITY, strict_json


@click.command()
@planning.study_options
@click.option("--power", "target", type=PROBABILITY, default=0.8, metavar="P", help="The target.  [default: 0.8]")
@click.option("--vary", multiple=True, metavar="NAME[=TIMES]", help="The size to find. Repeatable.  [default: n]")
def command(event: str, target: float, vary: tuple[str, ...], as_json: bool, **study: Any) -> None:
    """Find the size from which the power stays above a target.

    MODEL and EVENT are as for propto power.

    \b
    Examples:
      propto sample-size "p ~ Beta(1, 1); k ~ Binomial(n, p)" "p > 0.2" --truth p=0.4
      propto sample-size two.model "b > a" --truth a=0.3 --truth b=0.45 --vary nA --vary nB=2 --power 0.9
    """
    from propto.api.planning.design import power, sample_size, scaled
    from propto.views.planning import of_power, power_data

    model, options = planning.read_study(**study)
    shares = inputs.read_settings([each if "=" in each else f"{each}=1" for each in vary or ("n",)])
    size = sample_size(model, event, power=target, vary=shares, **options)
    reached = power(model, event, looks=scaled(shares, size), **options)
    sizes = ", ".join(f"{name} = {each[0]:.0f}" for name, each in reached.looks.items())
    sizes += f" (error {size.error})" * (size.error > 0)
    text = of_power(reached, f"The power stays above {target:g} from {sizes}, where it is").text()
    click.echo(strict_json({"size": size, "size_error": size.error, **power_data(reached)}) if as_json else text)
