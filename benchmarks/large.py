"""The largest inputs, each in a process whose memory is measured: python large.py FUNCTION SIZE [FOLDER or NAME]"""

import sys
import time
from pathlib import Path

import numpy as np
import ours
import samples
from jobs import JOBS, POOLED_RATES

import propto as pp

ROWS_IN_A_PART = 5_000_000
MEAN, SD = 10, 3

_GROUPED = "a ~ Normal(0, 5); b ~ Normal(0, 5); tau ~ HalfNormal(1); u[g] ~ Normal(0, tau); eta = a + b * x + u[g]"
_MEASURED, _FLAGGED = f"{_GROUPED}; s ~ HalfNormal(2); y ~ Normal(eta, s)", f"{_GROUPED}; flag ~ Bernoulli(logit=eta)"
_WALK = "a ~ Normal(0, 5); tau ~ HalfNormal(0.1); u[t] ~ RandomWalk(tau)"
MULTILEVEL = {
    "normal rows": (_MEASURED, lambda rng, rows: samples.grouped(rng, rows, 100), "a", "b", "tau", "s", "u"),
    "logistic rows": (_FLAGGED, lambda rng, rows: samples.grouped(rng, rows, 100), "a", "b", "tau", "u"),
    "normal groups": (_MEASURED, lambda rng, n: samples.grouped(rng, 10 * n, n), "a", "b", "tau", "s", "u"),
    "logistic groups": (_FLAGGED, lambda rng, n: samples.grouped(rng, 10 * n, n), "a", "b", "tau", "u"),
    "normal steps": (f"{_WALK}; s ~ HalfNormal(2); y ~ Normal(a + u[t], s)", samples.drifting, "a", "tau", "s", "u"),
    "Poisson steps": (f"{_WALK}; k ~ Poisson(exp(a + u[t]))", samples.drifting, "a", "tau", "u"),
}


def many_groups(groups):
    rates = samples.true_rates(np.random.default_rng(0), groups)
    table = pp.fit(POOLED_RATES, JOBS[11].data(groups, 0))["theta"].summary()
    covered = (table["lower"].to_numpy() <= rates) & (rates <= table["upper"].to_numpy())
    print(f"95% intervals cover {covered.mean():.2%} of true rates")


def multilevel(size, name):
    """Print the seconds that a fit and its summaries take."""
    text, sample, *names = MULTILEVEL[name]
    data, solve = sample(np.random.default_rng(0), size), ours.unseen(text, *names)
    solve.warm(data)
    start = time.perf_counter()
    solve(data)
    print(f"{time.perf_counter() - start:.3g}")


def write(rows, folder):
    """One file of continuous measurements, built from parts so that writing it needs little memory."""
    import polars as pl

    rng, parts = np.random.default_rng(0), []
    for start in range(0, rows, ROWS_IN_A_PART):
        parts.append(Path(folder, f"part-{start}.parquet"))
        x = MEAN + SD * rng.standard_normal(min(ROWS_IN_A_PART, rows - start), dtype=np.float32)
        pl.DataFrame({"x": x}).write_parquet(parts[-1], compression="lz4")
    pl.scan_parquet(parts).sink_parquet(Path(folder, "all.parquet"), compression="lz4")


def scan(rows, folder):
    post = pp.fit("mu ~ Normal(0, 100); v ~ InverseGamma(2, 2); x ~ Normal(mu, var=v)", Path(folder, "all.parquet"))
    mu = post["mu"]
    np.testing.assert_allclose(mu.std(), SD / np.sqrt(rows), rtol=5 / np.sqrt(rows))  # every row was counted
    print(f"the mean is {abs(mu.mean() - MEAN) / mu.std():.1f} sd from the truth")


if __name__ == "__main__":
    function, size, *rest = sys.argv[1:]
    {"many_groups": many_groups, "multilevel": multilevel, "write": write, "scan": scan}[function](int(size), *rest)
