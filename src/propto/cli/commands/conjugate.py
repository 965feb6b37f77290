"""`propto conjugate`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.commands.derive import columns_option, latex_option
from propto.errors import ProptoError


@click.command()
@inputs.model_argument("likelihood")
@click.option("--of", multiple=True, metavar="NAME", help="The unknown; other names are known. Repeatable.")
@columns_option
@inputs.set_option
@latex_option
def command(
    likelihood: str, of: tuple[str, ...], columns: tuple[str, ...], values: dict[str, Any], latex: bool
) -> None:
    """Find the conjugate prior of a likelihood, with its update rule.

    LIKELIHOOD is model text with no prior, or a file of it.

    \b
    Examples:
      propto conjugate "x ~ Exponential(theta)"
      propto conjugate "x ~ Gamma(shape, rate)" --of shape
      propto conjugate "x ~ Normal(mu, var=v)" --latex
    """
    from propto.api.derivations import conjugate_prior

    if clashing := values.keys() & {"of", "columns"}:
        raise ProptoError(f"--set cannot give {min(clashing)}. Use another name in the likelihood.")
    found = conjugate_prior(likelihood, of=of, columns=columns, **values)
    click.echo(found.latex() if latex else found)
