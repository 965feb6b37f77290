"""The time to fit and print the calibration's random models. Those that are slow or refused are listed."""

import argparse
import signal
import sys
import time
from pathlib import Path

import numpy as np

import propto as pp

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from calibration.checks import BY_NAME, TooSlow, random_case

USUAL_SECONDS, USUAL_SHARE, MOST_SECONDS = 2, 0.99, 20


def stop(number, frame):
    raise TooSlow


def timed(case, limit):
    """The seconds until the fit, those until the print, and how it ended."""
    start, fitted = time.perf_counter(), np.nan
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        post = pp.fit(case.text, **case.data)
        fitted = time.perf_counter() - start
        ending = "printed with a ?" if "?" in repr(post) else post.method
    except pp.ProptoError:
        ending = "refused"
    except TooSlow:
        ending = "stopped"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return fitted, time.perf_counter() - start, ending


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="of consecutive seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kind", choices=sorted(BY_NAME), help="this kind for every seed")
    parser.add_argument("--limit", type=float, default=60, help="seconds after which a model is stopped")
    options, seconds = parser.parse_args(), []
    signal.signal(signal.SIGALRM, stop)
    for seed in range(options.first, options.first + options.count):
        case = random_case(seed, BY_NAME.get(options.kind))
        fitted, printed, ending = timed(case, options.limit)
        seconds.append(printed)
        if printed > USUAL_SECONDS or ending in ("refused", "printed with a ?"):
            print(f"{seed} {printed:.1f} s, of which the fit {fitted:.1f}; {ending}; {case.text}", flush=True)
    share, median, most = np.mean(np.less(seconds, USUAL_SECONDS)), np.median(seconds), max(seconds)
    print(f"{share:.1%} take under {USUAL_SECONDS} s. The median is {median:.2f} s, and the most {most:.1f} s.")
    return int(share < USUAL_SHARE or most > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
