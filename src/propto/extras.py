"""Optional dependencies, imported when they are needed."""

import sys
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
            f"To install the {extra} extra, run: {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """It names the extra's own packages, so it works from any folder, however propto itself was installed."""
    import shlex
    from importlib.metadata import requires

    listed = [line.partition(";") for line in requires("propto") or ()]
    packages = [f'"{package.strip()}"' for package, _, marker in listed if extra in marker]
    return f"{shlex.quote(sys.executable)} -m pip install {' '.join(packages)}"
