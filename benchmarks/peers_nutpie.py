"""nutpie on PyMC models compiled once with Numba. Draws are read from its raw trace, without building ArviZ's."""

import chains
import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt


class Sampler:
    def __init__(self, model, statistics, *names):
        self.model, self.statistics, self.names = model, statistics, names

    def compile(self, data):
        with pm.Model() as model:
            self.model(**{name: pm.Data(name, value) for name, value in self.statistics(**data).items()})
        self.compiled = nutpie.compile_pymc_model(model, var_names=self.names)

    def warm(self, data):
        """Compile for data of this shape. A short run is enough, and a full one can take a minute."""
        self.compile(data)
        self(data, draws=10, tune=10, maxdepth=3)

    def __call__(self, data, draws=chains.DRAWS, **options):
        compiled = self.compiled.with_data(**self.statistics(**data))
        quiet = {"progress_bar": False, "save_warmup": False, "return_raw_trace": True}
        trace = nutpie.sample(compiled, chains=chains.CHAINS, draws=draws, seed=0, **quiet, **options)
        batches, _ = trace.get_arrow_trace()
        return chains.summary([np.array([_kept(batch, name, draws) for batch in batches]) for name in self.names])


def _kept(batch, name, draws):
    column = pyarrow.array(batch.column(name))[-draws:]
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy().reshape(draws, -1)


def weibull():
    def model(**inputs):
        shape, scale = pm.LogNormal("shape", 0, 1), pm.LogNormal("scale", 2, 1)
        pm.Potential("t", chains.weibull_log_likelihood(pt, shape, scale, **inputs))

    return Sampler(model, chains.weibull_statistics, "shape", "scale")


def gamma():
    def model(**inputs):
        shape, rate = pm.Gamma("shape", 2, 0.5), pm.Gamma("rate", 2, 0.5)
        pm.Potential("x", chains.gamma_log_likelihood(pt.log, pt.gammaln, shape, rate, **inputs))

    return Sampler(model, chains.gamma_statistics, "shape", "rate")


def logistic():
    def model(X, y):
        logits = X @ pm.Normal("b", 0, 2.5, size=10)
        pm.Potential("outcomes", (y * logits - pt.softplus(logits)).sum())

    return Sampler(model, dict, "b")


def _without_keys(g, **columns):
    """Each group has one row, in order, so nothing needs indexing."""
    return columns


def _population():
    m, c = pm.Beta("m", 2, 2), pm.Gamma("c", 2, 0.1)
    return m * c, (1 - m) * c


def pooled_rates():
    def model(n, k):
        theta = pm.Beta("theta", *_population(), shape=k.shape)
        pm.Potential("successes", (k * pt.log(theta) + (n - k) * pt.log1p(-theta)).sum())

    return Sampler(model, _without_keys, "m", "c", "theta")


def population():
    """The rates are integrated out, and the groups tallied by their successes, failures and trials."""

    def tallies(g, n, k):
        counts = {"successes": k, "failures": n - k, "trials": n}
        return {name: np.array(np.unique(values, return_counts=True), float) for name, values in counts.items()}

    def rising(start, tally):
        return (tally[1] * pt.gammaln(start + tally[0])).sum() - tally[1].sum() * pt.gammaln(start)

    def model(successes, failures, trials):
        a, b = _population()
        pm.Potential("k", rising(a, successes) + rising(b, failures) - rising(a + b, trials))

    return Sampler(model, tallies, "m", "c")


def pooled_claims():
    """Centred, which suits counts of this size."""

    def model(exposure, y):
        log_rate = pm.Normal("log_rate", pm.Normal("mu", 0, 2), pm.HalfNormal("sigma", 1), shape=y.shape)
        rate = pm.Deterministic("rate", pt.exp(log_rate))
        pm.Potential("counts", (y * log_rate - exposure * rate).sum())

    return Sampler(model, _without_keys, "mu", "sigma", "rate")
