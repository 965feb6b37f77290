"""A fit with its leave-one-out, beside nutpie with ArviZ's. `--cases FOLDER` adds the herds, as for run.py.

Each side is timed once on a model that it has not seen, after another model has paid for the imports.
"""

import argparse
import logging
import os
import time
import warnings

import cases
import chains
import numpy as np
import samples

import propto as pp

LOGISTIC = "b ~ Normal(0, 2.5, size=10); y ~ Bernoulli(logit=X @ b)"
CONJUGATE = "v ~ InverseGamma(2, 2); m ~ Normal(0, var=10 * v); y ~ Normal(m, var=v)"
TARGET, CONJUGATE_SECONDS = 10, 2


def ours(model, data):
    start = time.perf_counter()
    loo = pp.fit(model, data).loo(data)
    return time.perf_counter() - start, loo


def logistic(pm, X, y):
    pm.Bernoulli("y", logit_p=X @ pm.Normal("b", 0, 2.5, size=X.shape[1]), observed=y)


def herds(pm, herd, period, animals, cases):
    labels, place = np.unique(herd, return_inverse=True)
    fixed = pm.Normal("a", 0, 2.5) + sum(pm.Normal(f"b{n}", 0, 2.5) * (period == n) for n in (2, 3, 4))
    effects = pm.HalfNormal("tau", 1) * pm.Normal("z", size=len(labels))
    pm.Binomial("cases", animals, logit_p=fixed + effects[place], observed=cases)


def theirs(write, data):
    """The seconds in all, those after the sampler was compiled, and ArviZ's result."""
    import arviz
    import nutpie
    import pymc as pm

    start = time.perf_counter()
    with pm.Model() as model:
        write(pm, **data)
    compiled, ready = nutpie.compile_pymc_model(model), time.perf_counter()
    trace = nutpie.sample(compiled, chains=chains.CHAINS, draws=chains.DRAWS, seed=0, progress_bar=False)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    loo, end = arviz.loo(trace, pointwise=True), time.perf_counter()
    return end - start, end - ready, loo


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", metavar="FOLDER")
    parser.add_argument("--no-peers", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore")
    logging.disable()
    jobs = {"logistic, 1,000 rows": (LOGISTIC, logistic, samples.outcomes(rng, 1000))}
    if options.cases:
        os.environ[cases.FOLDER_VARIABLE] = options.cases
        table = cases.CaseJob("herds", "", {}, TARGET).data(0, 0)
        jobs["herds"] = cases.case_named("herds")["model"], herds, table
    first = {"g": np.arange(60) % 12, "X": rng.normal(size=(60, 4)), "y": rng.poisson(2, 60)}
    ours("b ~ Normal(0, 1, size=4); s ~ HalfNormal(1); u[g] ~ Normal(0, s); y ~ Poisson(exp(X @ b + u[g]))", first)
    results = {title: ours(model, data) for title, (model, _, data) in jobs.items()}  # before the peer is loaded
    if not options.no_peers:
        theirs(lambda pm, y, **_: pm.Poisson("y", pm.HalfNormal("rate", 5), observed=y), first)
    for title, (_, write, data) in jobs.items():
        seconds, loo = results[title]
        print(f"{title}\n  propto {seconds:6.2f} s   elpd {loo.elpd:.2f}, each row within {loo.error:.2g}")
        if not options.no_peers:
            whole, sampling, peer = theirs(write, data)
            warned = int((peer.pareto_k > 0.7).sum())
            print(f"  nutpie {whole:6.2f} s   elpd {peer.elpd_loo:.2f}, with Pareto k over 0.7 in {warned} rows")
            print(f"  {whole / seconds:.1f}x as fast (target {TARGET}x); {sampling / seconds:.0f}x without compiling")
    seconds, loo = ours(CONJUGATE, {"y": rng.normal(3, 2, 1_000_000)})
    print(f"a million conjugate rows\n  propto {seconds:6.2f} s   (target {CONJUGATE_SECONDS} s)")


if __name__ == "__main__":
    main()
