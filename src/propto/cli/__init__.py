"""The `propto` command."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from propto.cli import commands
from propto.errors import ProptoError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ProptoError as refusal:
            raise click.ClickException(str(refusal)) from None


@click.group(cls=_Commands)
def main() -> None:
    """Bayesian parameter estimation: write the model as a textbook does, give data, and get the posterior."""
