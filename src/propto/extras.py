"""Optional dependencies, imported when they are needed."""

from importlib import import_module
from typing import Any

from propto.errors import ProptoError


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or a refusal that gives the command to install it. `purpose` reads like "Reading a workbook"."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ProptoError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'In a checkout of propto, run: pip install ".[{extra}]"'
        ) from None
