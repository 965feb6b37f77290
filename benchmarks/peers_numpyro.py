"""NumPyro in float64, with each whole chain inside `jax.pmap`, so that a repeat compiles nothing."""

import chains
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

WARMUP = 500

numpyro.enable_x64()
numpyro.set_host_device_count(chains.CHAINS)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # where a disk cache is named, it keeps everything


def _sampler(model, statistics, *names, **options):
    def chain(key, inputs):
        run = MCMC(NUTS(model, **options), num_warmup=WARMUP, num_samples=chains.DRAWS, progress_bar=False)
        run.run(key, **inputs)
        return run.get_samples()

    parallel = jax.pmap(chain, in_axes=(0, None))
    keys = jax.random.split(jax.random.PRNGKey(0), chains.CHAINS)

    def solve(data):
        draws = parallel(keys, statistics(**data))
        return chains.summary([np.asarray(draws[name]) for name in names])

    return solve


def weibull():
    def model(**inputs):
        shape = numpyro.sample("shape", dist.LogNormal(0, 1))
        scale = numpyro.sample("scale", dist.LogNormal(2, 1))
        numpyro.factor("t", chains.weibull_log_likelihood(jnp, shape, scale, **inputs))

    return _sampler(model, chains.weibull_statistics, "shape", "scale")


def gamma():
    def model(**inputs):
        shape = numpyro.sample("shape", dist.Gamma(2, 0.5))
        rate = numpyro.sample("rate", dist.Gamma(2, 0.5))
        numpyro.factor("x", chains.gamma_log_likelihood(jnp.log, jax.lax.lgamma, shape, rate, **inputs))

    return _sampler(model, chains.gamma_statistics, "shape", "rate", dense_mass=True)


def logistic():
    def model(columns, totals):
        b = numpyro.sample("b", dist.Normal(0, 2.5).expand([len(columns)]))
        numpyro.factor("y", totals @ b - jnp.log1p(jnp.exp(b @ columns)).sum())

    return _sampler(model, lambda X, y: {"columns": np.ascontiguousarray(X.T), "totals": y @ X}, "b")
