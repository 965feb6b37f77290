"""`propto derive`."""

from typing import Any

import click

from propto.cli import inputs

columns_option = click.option(
    "--column", "columns", multiple=True, metavar="NAME", help="An input that varies by row. Repeatable."
)
latex_option = click.option("--latex", is_flag=True, help="Print LaTeX, for a document that loads amsmath.")


@click.command()
@inputs.model_argument()
@click.option("--rows", type=click.IntRange(min=0), metavar="N", help="The sample size, in place of n.")
@click.option("--of", metavar="EXPR", help="What to estimate: a parameter or an expression.")
@columns_option
@inputs.set_option
@latex_option
def command(
    model: str, rows: int | None, of: str | None, columns: tuple[str, ...], values: dict[str, Any], latex: bool
) -> None:
    """Show the working, in symbols, from prior to estimator.

    MODEL is model text or a file of it. Names with no statement stay symbols unless --set gives them a value.

    \b
    Examples:
      propto derive "theta ~ Beta(a, b); x ~ Bernoulli(theta)"
      propto derive "theta ~ Gamma(2, 1); x ~ Uniform(0, theta)" --rows 1 --latex
      propto derive "rate ~ Gamma(a, b); claims ~ Poisson(rate * years)" --column years --set a=2
    """
    from propto.api.derivations import derive

    clashing = {name: values.pop(name) for name in ("rows", "columns", "of") if name in values}
    derived = derive(model, clashing or None, rows=rows, columns=columns, of=of, **values)
    click.echo(derived.latex() if latex else derived)
