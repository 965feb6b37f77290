"""The `propto` command."""

import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from propto.cli import commands
from propto.errors import ProptoError

_INTERRUPTED = 130  # as shells report Ctrl-C


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def main(self, *arguments: Any, **options: Any) -> Any:
        # Windows gives redirected output a code page that lacks most of our symbols, where a terminal has them all.
        encoding = "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):  # so that θ does not end a run in a Latin-1 locale
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        options["windows_expand_args"] = False  # globs are the library's to open
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ProptoError as refusal:
            from propto.views.tables import printable_lines

            raise click.ClickException(printable_lines(str(refusal))) from None
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="propto", message="propto %(version)s")
def main() -> None:
    """Bayesian parameter estimation: write the model as a textbook does, give data, and get the posterior.

    \b
    Example:
      propto fit "p ~ Beta(2, 2); x ~ Bernoulli(p)" --set x=1,1,0,1
    """
