"""The jobs. An answer has a column for each quantity, and rows for the mean, sd and the ends of a 95% interval.

A side is ("module.function", *arguments). The function does what is done once, such as compiling, and returns another
from the data to the answer. Sides and references are named, so that a process imports only the one that it runs.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np
import samples
from cases import CASE_JOBS

COIN = "theta ~ Beta(2, 2); x ~ Bernoulli(theta)"
WEIBULL = "shape ~ LogNormal(0, 1); scale ~ LogNormal(2, 1); t ~ Censored(Weibull(shape, scale), right=running)"
CAUCHY = "loc ~ Normal(0, 10); x ~ Cauchy(loc, 1)"
GAMMA = "shape ~ Gamma(2, 0.5); rate ~ Gamma(2, 0.5); x ~ Gamma(shape, rate)"
LOGISTIC = "b ~ Normal(0, 2.5, size=10); y ~ Bernoulli(logit=X @ b)"
CLICKS = "theta[g] ~ Beta(2, 2); x ~ Bernoulli(theta[g])"
COUNTS = "y ~ Poisson(rate[g] * exposure)"
CLAIMS = f"rate[g] ~ LogNormal(0.2, 0.5); {COUNTS}"
POOLED_CLAIMS = f"mu ~ Normal(0, 2); sigma ~ HalfNormal(1); rate[g] ~ LogNormal(mu, sigma); {COUNTS}"
TRIALS = "k ~ Binomial(n, theta[g])"
POOLED_RATES = f"m ~ Beta(2, 2); c ~ Gamma(2, 0.1); theta[g] ~ Beta(mean=m, concentration=c); {TRIALS}"
ARMS = f"theta[g] ~ Beta(1, 1); {TRIALS}"


def named(path):
    module, function = path.rsplit(".", 1)
    return getattr(import_module(module), function)


class Job(NamedTuple):
    title: str
    sample: Callable
    size: int  # rows or groups
    ours: tuple
    reference: str
    peers: dict[str, tuple]  # the ratio is against the fastest
    target: float
    tolerance: float = 1e-8  # for the means
    spread_tolerance: float | None = None  # for the sds and intervals, if it differs
    whole_process: bool = False
    absolute: bool = False  # whether errors are plain differences, not in sd

    unseen, most_memory = False, np.inf  # see `cases`

    def data(self, size, seed):
        return self.sample(np.random.default_rng(seed), size)

    def reference_for(self, data):
        return named(self.reference)(**data)

    def errors(self, answer, reference):
        """The worst error in the first row (the means), and in the others, over the columns that the reference has."""
        errors = np.abs(answer[:, : reference.shape[1]] - reference) / (1 if self.absolute else reference[1])
        return errors[0].max(), errors[1:].max()

    def accepts(self, errors):
        return errors[0] <= self.tolerance and errors[1] <= (self.spread_tolerance or self.tolerance)


def _summaries(text, *names):
    return "ours.summaries", text, *names


def _nutpie(model):
    return {"nutpie": (f"peers_nutpie.{model}",)}


def _numpyro(model):
    return {"NumPyro": (f"peers_numpyro.{model}",)}


# fmt: off
_coin = Job("coin, 100 rows, warm", samples.coin, 100, _summaries(COIN, "theta"),
            "references.coin", {"conjugate-models": ("peers_direct.coin",)}, 5)
_weibull = Job("censored Weibull, 1000 rows, warm", samples.lifetimes, 1000, _summaries(WEIBULL, "shape", "scale"),
               "references.weibull", _numpyro("weibull") | _nutpie("weibull"), 4, 1e-6)
_cauchy = Job("Cauchy location, 1000 rows", samples.cauchy, 1000, _summaries(CAUCHY, "loc"),
              "references.cauchy", {"SciPy quad": ("peers_direct.cauchy",)}, 4)

JOBS = {
    1: _coin._replace(title="coin, 100 rows, whole process", target=3, whole_process=True),
    2: _coin,
    3: _weibull._replace(title="censored Weibull, 1000 rows, whole process", target=10, whole_process=True,
                         peers=_numpyro("weibull")),
    4: _weibull,
    5: _cauchy,
    6: _cauchy._replace(title="Cauchy location, 100,000 rows", size=100_000, target=10),
    7: Job("Gamma shape and rate, 1e6 rows", samples.amounts, 10**6, _summaries(GAMMA, "shape", "rate"),
           "references.gamma", _nutpie("gamma") | _numpyro("gamma"), 4, 1e-6),
    8: Job("logistic regression, 10 coefficients, 1000 rows", samples.outcomes, 1000,
           _summaries(LOGISTIC, *(f"b[{i}]" for i in range(10))),
           "references.logistic", _numpyro("logistic") | _nutpie("logistic"), 10, 0.003, spread_tolerance=0.03),
    9: Job("1e6 Beta groups from 2e7 rows", samples.clicks, 10**6, _summaries(CLICKS, "theta[g]"),
           "references.clicks", {"Polars + conjugate-models": ("peers_direct.clicks",)}, 4),
    10: Job("10,000 Poisson-LogNormal groups", samples.claims, 10_000, _summaries(CLAIMS, "rate[g]"),
            "references.claims", {"SciPy tanhsinh": ("peers_direct.claims",)}, 25, 6e-8),
    11: Job("hierarchical beta-binomial, 10,000 groups", samples.conversions, 10_000,
            _summaries(POOLED_RATES, "m", "c", "theta[g]"),
            "references.pooled_rates", _nutpie("pooled_rates"), 400, 1e-5),
    12: Job("the same, hyperparameters only", samples.conversions, 10_000, _summaries(POOLED_RATES, "m", "c"),
            "references.population", _nutpie("population"), 4, 1e-5),
    13: Job("hierarchical Poisson-LogNormal, 10,000 groups", samples.claims, 10_000,
            _summaries(POOLED_CLAIMS, "mu", "sigma", "rate[g]"),
            "references.pooled_claims", _nutpie("pooled_claims"), 25, 1e-4),
    14: Job("probability of best and expected loss, 5 arms", samples.arms, 5, ("ours.comparison", ARMS, "theta[g]"),
            "references.arms", {"bayesian-testing": ("peers_direct.arms",)}, 10, absolute=True),
    **CASE_JOBS,
}
# fmt: on
