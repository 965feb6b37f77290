"""Bayesian parameter estimation: in closed form where one exists, by quadrature where not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from propto.errors import DataError, ImproperError, ModelError, NotSettledError, ProptoError

if TYPE_CHECKING:
    from propto.api.checking.compare import compare
    from propto.api.derivations import conjugate_prior, derive
    from propto.api.formulas.regress import regress
    from propto.api.marginal.marginal import Marginal
    from propto.api.model import Model, fit
    from propto.api.planning.consistency import consistency
    from propto.api.planning.design import power, sample_size
    from propto.api.planning.risk import risk
    from propto.api.posterior import Posterior
    from propto.api.priors import bayes_factor, elicit, sensitivity
    from propto.api.saving import load
    from propto.data.summary import Summary

# Imported on first use, so that `propto --help` does not wait for NumPy.
_HOMES = {
    "Marginal": "api.marginal.marginal",
    "Model": "api.model",
    "Posterior": "api.posterior",
    "Summary": "data.summary",
    "bayes_factor": "api.priors",
    "compare": "api.checking.compare",
    "conjugate_prior": "api.derivations",
    "consistency": "api.planning.consistency",
    "derive": "api.derivations",
    "elicit": "api.priors",
    "fit": "api.model",
    "load": "api.saving",
    "power": "api.planning.design",
    "regress": "api.formulas.regress",
    "risk": "api.planning.risk",
    "sample_size": "api.planning.design",
    "sensitivity": "api.priors",
}

__all__ = [
    "DataError",
    "ImproperError",
    "Marginal",
    "Model",
    "ModelError",
    "NotSettledError",
    "Posterior",
    "ProptoError",
    "Summary",
    "bayes_factor",
    "compare",
    "conjugate_prior",
    "consistency",
    "derive",
    "elicit",
    "fit",
    "load",
    "power",
    "regress",
    "risk",
    "sample_size",
    "sensitivity",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'propto' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"propto.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
