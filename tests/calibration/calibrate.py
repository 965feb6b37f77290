"""Fit random models, check each against SciPy's densities, and check all by simulation-based calibration.

python tests/calibration/calibrate.py 3000 --workers 2
python tests/calibration/calibrate.py --seeds 17 204
python tests/calibration/calibrate.py 100 --kind families
python tests/calibration/calibrate.py 500 --kind multilevel
"""

import argparse
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))
from calibration.checks import BY_NAME, KINDS, TooSlow, examine, random_case

VERDICTS = ("agrees", "no reference", "refused", "too slow", "wrong", "crashed")
FALSE_ALARM = 0.001  # the chance that the ranks of right posteriors fail
MOST_REFUSED = 0.01
MOST_UNCOVERED = 0.02  # of sampled means, beyond three standard errors. With 16 copies, 0.009 are expected


def examine_within(seconds, kind, seed):
    def stop(number, frame):
        raise TooSlow

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return examine(seed, kind)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def uniformity(outcomes):
    """A Kolmogorov-Smirnov p-value for each sort of rank."""
    roles = sorted({role for each in outcomes for role in each.ranks})
    ranks = {role: [each.ranks[role] for each in outcomes if role in each.ranks] for role in roles}
    return {role: stats.kstest(each, "uniform").pvalue for role, each in ranks.items()}


def report(outcomes):
    """Print a tally by kind, and say whether all is well."""
    kinds = {kind: [each for each in outcomes if each.kind == kind] for kind in sorted({o.kind for o in outcomes})}
    print(f"\n{'':17}", *[f"{each:>12}" for each in VERDICTS], f"{'s a model':>10}{'in propto':>10}  ranks' p-values")
    p_values = []
    for kind, some in (kinds | {"all": outcomes}).items():
        counts, found = Counter(each.verdict for each in some), uniformity(some)
        seconds = np.mean([[each.seconds, each.own_seconds] for each in some], axis=0)
        ranks = ", ".join(f"{role} {p:.3f}" for role, p in found.items())
        print(
            f"{kind:17}", *[f"{counts[each]:12}" for each in VERDICTS], f"{seconds[0]:10.2f}{seconds[1]:10.2f} ", ranks
        )
        p_values += found.values()
    print("Methods and references:", dict(Counter(each.method for each in outcomes if each.method).most_common()))
    misses = np.array([miss for each in outcomes for miss in each.misses])
    uncovered = np.count_nonzero(misses > 3)
    print(f"Of {len(misses)} sampled means, {uncovered} are off by more than three standard errors.")
    return (
        counts["wrong"] + counts["crashed"] == 0
        and counts["refused"] + counts["too slow"] < MOST_REFUSED * len(outcomes)
        and min(p_values, default=1) * len(p_values) > FALSE_ALARM
        and uncovered <= stats.binom.isf(FALSE_ALARM, len(misses), MOST_UNCOVERED)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=len(KINDS), help="of consecutive seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="just these seeds")
    parser.add_argument("--kind", choices=sorted(BY_NAME), help="this kind for every seed")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument("--slow", type=float, default=10, help="seconds of CPU from which a model is listed")
    parser.add_argument("--limit", type=float, default=120, help="seconds of CPU after which it counts as refused")
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.count)
    kind = BY_NAME.get(options.kind)
    outcomes = []
    with ProcessPoolExecutor(options.workers) if options.workers > 1 else nullcontext() as pool:
        for each in (pool.map if pool else map)(partial(examine_within, options.limit, kind), seeds):
            outcomes.append(each)
            if each.detail or each.seconds > options.slow:
                detail = each.detail or random_case(each.seed, kind).text
                times = f"{each.seconds:.1f} s, {each.own_seconds:.1f} in propto"
                print(f"{each.seed} {each.kind} {each.verdict} ({each.method}; {times}) {detail}", flush=True)
    passed = report(outcomes)
    print("Passed." if passed else "Failed.")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
