"""`propto regress`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import emit, file_option, output_options, rows_again, rows_to_check


@click.command()
@click.argument("formula")
@click.option(
    "--family",
    default="normal",
    show_default=True,
    metavar="NAME",
    help="normal, student, lognormal, gamma, weibull, bernoulli, binomial, beta, ordinal, poisson, negative_binomial.",
)
@inputs.settings_option("--prior", "priors", help='Replace a default prior, as in "b_x=Normal(0, 1)". Repeatable.')
@click.option("--model-only", is_flag=True, help="Print the model text, and do not fit it.")
@inputs.data_options
@inputs.sampling_options
@output_options
@file_option("--save", "Keep the posterior, for propto update and propto show.")
def command(
    formula: str, data: str | None, values: dict[str, Any], model_only: bool, save: str | None, **options: Any
) -> None:
    """Fit a regression, given a formula as in lme4 or brms.

    DATA is a CSV, Parquet or Excel file, a quoted glob, or - for standard input.

    \b
    Examples:
      propto regress "score ~ age + sex" pupils.csv
      propto regress "cases | trials(animals) ~ factor(period) + (1 | herd)" cattle.csv --family binomial
      propto regress "log(price) ~ area * district" flats.csv --prior "b_area=Normal(0, 0.1)" --model-only
    """
    from propto.api.formulas.regress import formula_text, regress

    seed, given = options.pop("seed"), {name: options.pop(name) for name in ("family", "priors", "weights", "encoding")}
    table, keywords = inputs.supplied(data, values, options.pop("accuracy"))
    if model_only:
        click.echo(formula_text(formula, table, keywords, **given))
        return
    post = regress(formula, table, seed=seed, **given, **keywords)
    if save is not None:
        post.save(save)
    emit(post, data=rows_again(data, values), checked=rows_to_check(post, data, values, given["encoding"]), **options)
