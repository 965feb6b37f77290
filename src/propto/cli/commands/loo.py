"""`propto loo`."""

import os
from typing import Any

import click

from propto.cli import inputs, paths
from propto.cli.outputs import file_option, json_option, plot_option, strict_json, write_plot


@click.command()
@click.argument(
    "sources",
    nargs=-1,
    required=True,
    metavar="MODEL [MODEL ...] [DATA]",
    callback=lambda *got: paths.read_all(got[0], got[2]),
)
@click.option("--by", multiple=True, metavar="COLUMN", help="Leave out whole groups of this column. Repeatable.")
@inputs.reading_options
@inputs.sampling_options
@json_option
@file_option("--output", "Write the table, as CSV or Parquet: of the rows for one model, and else of the models.")
@plot_option
def command(
    sources: tuple[str, ...],
    by: tuple[str, ...],
    values: dict[str, Any],
    as_json: bool,
    output: str | None,
    plot: str | None,
    **options: Any,
) -> None:
    """Find how well a model predicts each row from the others, or compare several models by that.

    The last argument is DATA, unless --set is given and it is model text or a .model file.

    \b
    Examples:
      propto loo "m ~ Normal(0, 10); s ~ HalfNormal(5); x ~ Normal(m, s)" --set x=1.2,0.4,1.9,7.5,1.1
      propto loo line.model curve.model growth.csv --by child
    """
    from propto.api.checking.compare import compared
    from propto.data import write_table

    last = sources[-1]
    has_data = len(sources) > 1 and not (
        values and (last.endswith(".model") or ("~" in last and not os.path.exists(last)))
    )
    models, data = (sources[:-1], last) if has_data else (sources, None)
    if data is None and not values:
        raise click.UsageError("Give DATA after the models, or --set.")
    if plot is not None and len(models) > 1:
        raise click.UsageError("--plot draws the rows of one model.")
    texts = [*map(inputs.read_model, models)]
    keys = {name: values.pop(name) for name in by if name in values and not any(name in text for text in texts)}
    fits = inputs.each_fitted(texts, data, values, **options)
    wanted = {options["weights"], *by}.union(*[post.model.names for post in fits])
    table, keywords = inputs.supplied(data, {name: each for name, each in (values | keys).items() if name in wanted})
    keywords |= {name: options[name] for name in ("weights", "encoding")}
    if len(fits) > 1:
        names = [each if os.path.exists(each) else f"model {n}" for n, each in enumerate(models, 1)]
        frame = compared(list(zip(names, fits, strict=True)), table, by, keywords)
        shown = strict_json(frame.to_dicts()) if as_json else frame.as_text()
        if output is not None:
            write_table(frame, output)
    else:
        found = fits[0].loo(table, by=list(by), **keywords)
        write_plot(found.plot, plot)
        if output is not None:
            write_table(found.table, output)
        numbers = {name: getattr(found, name) for name in ("elpd", "se", "error", "total_error")}
        shown = strict_json(numbers | {"table": found.table.to_dicts()}) if as_json else repr(found)
    click.echo(shown)
