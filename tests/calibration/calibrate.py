"""Fit random models, and check each against a slow integral and all by simulation-based calibration.

python tests/calibration/calibrate.py 2000 [FIRST_SEED]
"""

import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import stats

import propto as pp

sys.path.insert(0, str(Path(__file__).parents[1]))
from calibration.random_models import random_case
from calibration.slow_integral import reference

LEVELS = np.array([0.025, 0.5, 0.975])
DRAWS = 99


@dataclass
class Outcome:
    verdict: str  # "agrees", "no reference", "wrong" or "refused"
    detail: str = ""
    ranks: list = field(default_factory=list)  # uniform on (0, 1) if all is well: a parameter's, the log likelihood's


def examine(seed):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        case = random_case(seed)
    try:
        post = pp.fit(case.text, **case.data)
        marginals = {name: post[case.query.format(name)] for name in case.priors}
        found = {name: (each.mean(), each.std(), each.ppf(LEVELS)) for name, each in marginals.items()}
        first = post[case.query.format("a") if case.priors else "t[0]"]
        rank = first.cdf(case.truth["a"] if case.priors else case.truth["t"][0])
        draws = post.draws(DRAWS, seed=seed)
        log_evidence = post.log_evidence if case.query == "{}" else None
    except pp.ProptoError as refusal:
        return Outcome("refused", f"{case.text}: {refusal}")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        drawn = case.log_likelihood(
            {name: draws[name] if case.query == "{}" else draws[name][:, 0] for name in case.truth}
        )
        true = case.log_likelihood(case.truth)
        ties = np.random.default_rng(seed).uniform() * (1 + (drawn == true).sum())
        verdict, detail = compared(case, found, log_evidence) if case.priors else ("no reference", "")
    return Outcome(verdict, detail and f"{case.text}: {detail}", [rank, ((drawn < true).sum() + ties) / (DRAWS + 1)])


def compared(case, found, log_evidence):
    coarse, fine = reference(case, {name: quantiles for name, (_, _, quantiles) in found.items()})
    tolerance = 1e-8 if len(found) == 1 else 1e-6
    errors = {} if log_evidence is None else {"log evidence": (log_evidence - fine["log_evidence"]) / 10}
    doubt = abs(fine["log_evidence"] - coarse["log_evidence"])
    for name, (mean, sd, _) in found.items():
        unit = np.array([fine[name][1], fine[name][1], 1, 1, 1])
        unit[:2] *= 1 if np.isfinite(fine[name][0]) else np.nan
        doubt = np.nanmax([doubt, *np.abs(fine[name] - coarse[name]) / unit])
        misses = (np.array([mean, sd, *LEVELS]) - fine[name]) / unit
        errors |= {
            f"{what} of {name}": miss
            for what, miss, u in zip(["mean", "sd", *LEVELS], misses, unit, strict=True)
            if u == u
        }
    wrong = {what: f"{error:.1e}" for what, error in errors.items() if not abs(error) < tolerance + 30 * doubt}
    if not doubt < 1e-4:
        return "no reference", ""
    return ("wrong", f"{wrong}, with the reference good to {doubt:.0e}") if wrong else ("agrees", "")


def uniformity(outcomes):
    """Kolmogorov-Smirnov p-values for the ranks of the parameter and of the log likelihood."""
    ranks = np.array([outcome.ranks for outcome in outcomes if outcome.ranks])
    return [stats.kstest(column, "uniform").pvalue for column in ranks.T]


def main(count, first=0):
    outcomes = []
    for seed in range(first, first + count):
        start = time.process_time()
        try:
            outcomes.append(examine(seed))
        except Exception as error:
            outcomes.append(Outcome("crashed", f"{random_case(seed).text}: {error!r}"))
        if outcomes[-1].detail or time.process_time() - start > 10:
            print(seed, outcomes[-1].verdict, outcomes[-1].detail, f"({time.process_time() - start:.0f} s)", flush=True)
    print(dict(Counter(outcome.verdict for outcome in outcomes)))
    print(
        "uniformity of ranks, p = {:.3f} for a parameter and {:.3f} for the log likelihood".format(
            *uniformity(outcomes)
        )
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
