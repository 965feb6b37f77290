"""Bayesian parameter estimation: in closed form where one exists, by quadrature where not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from propto.errors import ProptoError

if TYPE_CHECKING:
    from propto.api.marginal import Marginal
    from propto.api.model import Model, fit
    from propto.api.posterior import Posterior
    from propto.data.summary import Summary

# Imported on first use, so that `propto --help` does not wait for NumPy.
_HOMES = {
    "Marginal": "api.marginal",
    "Model": "api.model",
    "Posterior": "api.posterior",
    "Summary": "data.summary",
    "fit": "api.model",
}

__all__ = ["Marginal", "Model", "Posterior", "ProptoError", "Summary", "fit"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'propto' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"propto.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
