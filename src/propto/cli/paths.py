"""Keeping a command from writing over a file that it was given, or writing two results to one file."""

import os
import sys
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import click

from propto.errors import ProptoError


def read(ctx: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """The callback of an argument that may name a file to read."""
    return _noted(ctx, "read", parameter.human_readable_name, path)


def read_all(ctx: click.Context, paths: tuple[str, ...]) -> tuple[str, ...]:
    """The same for several models, and then the data."""
    for place, path in enumerate(paths, 1):
        _noted(ctx, "read", "DATA" if place == len(paths) else f"MODEL {place}", path)
    return paths


def written(ctx: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """The callback of an option that names a file to write."""
    return _noted(ctx, "written", parameter.opts[0], path)


def _noted(ctx: click.Context, use: str, name: str, path: str | None) -> str | None:
    """Arguments arrive in any order, so each is checked with all those before it."""
    if path is not None:
        ctx.meta.setdefault(f"propto.{use}", {})[name] = path
        if "propto.written" in ctx.meta:
            _check(ctx.meta.get("propto.read", {}), ctx.meta["propto.written"])
    return path


def _check(inputs: dict[str, str], outputs: dict[str, str]) -> None:
    from propto.data.files.paths import matching

    taken: dict[Hashable, str] = {}
    for name, pattern in inputs.items():
        paths: list[str | int] = [*matching(pattern)] if name == "DATA" else [pattern]
        if name == "DATA" and pattern == "-":
            with suppress(AttributeError, OSError, ValueError):  # it may be redirected from a file
                paths = [sys.stdin.fileno()]
        taken |= dict.fromkeys(map(_identity, paths), name)
    for name, path in outputs.items():
        if (file := _identity(path)) is not None and taken.setdefault(file, name) != name:
            raise ProptoError(f"{name} {path} would overwrite the file of {taken[file]}. Choose another name.")


def _identity(path: str | int) -> Hashable:
    """The same for every name of a file. None for what is not replaced, such as a terminal."""
    if os.path.exists(path):
        status = os.stat(path)
        return (status.st_dev, status.st_ino) if os.path.isfile(path) else None
    if isinstance(path, int) or "\0" in path:
        return None
    real = Path(os.path.realpath(path))
    return str(real).casefold() if sys.platform in ("win32", "darwin") else real
