"""The largest inputs, each in a process whose memory is measured: python large.py FUNCTION SIZE [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import samples
from jobs import JOBS, POOLED_RATES

import propto as pp

ROWS_IN_A_PART = 5_000_000
MEAN, SD = 10, 3


def many_groups(groups):
    rates = samples.true_rates(np.random.default_rng(0), groups)
    table = pp.fit(POOLED_RATES, JOBS[11].data(groups, 0))["theta"].summary()
    covered = (table["lower"].to_numpy() <= rates) & (rates <= table["upper"].to_numpy())
    print(f"95% intervals cover {covered.mean():.2%} of true rates")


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
    function, size, *folder = sys.argv[1:]
    {"many_groups": many_groups, "write": write, "scan": scan}[function](int(size), *folder)
