"""`propto fit`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import emit, file_option, output_options, rows_again, rows_to_check


@click.command()
@inputs.fit_options
@output_options
@file_option("--save", "Keep the posterior, for propto update and propto show.")
def command(model: str, data: str | None, values: dict[str, Any], save: str | None, **options: Any) -> None:
    """Find the posterior of a model, given data.

    MODEL is model text or a file of it. DATA is a CSV, Parquet or Excel file, a quoted glob, or - for standard input.

    \b
    Examples:
      propto fit "p ~ Beta(2, 2); x ~ Bernoulli(p)" --set x=1,1,0,1 --event "p > 0.5"
      propto fit "mu ~ Flat(); s ~ HalfNormal(1); x ~ Normal(mu, s)" --set "x=Summary(n=5, mean=9.1, sd=0.4)"
      propto fit "p[arm] ~ Beta(1, 1); bought ~ Bernoulli(p[arm])" visits.csv --of "p['B'] / p['A'] - 1"
      propto fit returns.model "sales/*.parquet" --output stores.csv --json
    """
    fitting = {name: options.pop(name) for name in ("weights", "encoding", "seed", "accuracy")}
    post = inputs.fitted(model, data, values, **fitting)
    if save is not None:
        post.save(save)
    emit(post, data=rows_again(data, values), checked=rows_to_check(post, data, values, fitting["encoding"]), **options)
