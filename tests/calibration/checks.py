"""Fit one random model, and check the fit in every way that does not need other models."""

import time
import traceback
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from calibration.curves import curve, periodic
from calibration.families import families
from calibration.groups import conjugate_groups, mixed_model, two_groupings
from calibration.inner import watched
from calibration.mixtures import mixture
from calibration.multilevel import multilevel
from calibration.reference import MARK, reference
from calibration.regressions import regression, tall
from calibration.small import small

import propto as pp
from propto.inference.audit import fitted_log_joint

_COMMON = [small, regression, mixed_model, small, curve, regression, small, conjugate_groups]
KINDS = [
    kind for rare in (mixture, periodic, tall, mixture, periodic, two_groupings) for kind in (*_COMMON, small, rare)
]
BY_NAME = {kind.__name__: kind for kind in (*KINDS, families, multilevel)}  # those not among KINDS run only when named
LEVELS = np.array([[0.025], [0.5], [0.975]])
_STATISTICS = ("mean", "sd", "2.5%", "median", "97.5%")
_IDENTITY = 2e-5  # in log density
_BEYOND = 1e-9  # a true value's tail probability


@dataclass
class Outcome:
    seed: int
    kind: str
    verdict: str = "agrees"  # or "no reference", "refused", "too slow", "wrong" or "crashed"
    detail: str = ""
    method: str = ""
    ranks: dict = field(default_factory=dict)  # each is uniform on (0, 1) if all is well
    misses: list = field(default_factory=list)  # of sampled means, in standard errors
    seconds: float = 0.0
    own_seconds: float = 0.0  # the part that propto took


class TooSlow(BaseException):
    """Raised from a timer. No handler in propto catches it."""


@contextmanager
def quiet():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def random_case(seed, kind=None):
    """The kinds take turns, so that any len(KINDS) consecutive seeds cover them all."""
    with quiet():
        return (kind or KINDS[seed % len(KINDS)])(np.random.default_rng(seed))


def examine(seed, kind=None):
    start, kind = time.process_time(), kind or KINDS[seed % len(KINDS)]
    case, outcome, rng = random_case(seed, kind), Outcome(seed, kind.__name__), np.random.default_rng([seed, 1])
    try:
        fit = Fit(case, rng)
        outcome.method, outcome.own_seconds = fit.post.method, time.process_time() - start
        with quiet():
            faults = [*_ranked(case, fit, outcome, rng), *_identity(case, fit), *_compared(case, fit, outcome, rng)]
        if faults:
            outcome.verdict, outcome.detail = "wrong", "; ".join(faults[:6])
    except pp.ProptoError as refusal:
        outcome.verdict, outcome.detail = "refused", str(refusal)
    except TooSlow as stop:
        asked = [
            frame.name for frame in traceback.extract_tb(stop.__traceback__) if "api" in Path(frame.filename).parts
        ]
        outcome.verdict, outcome.detail = (
            "too slow",
            f"stopped in {' > '.join(each for each in asked if each != 'call')}",
        )
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-3:]
        places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in last)
        outcome.verdict, outcome.detail = "crashed", f"{error!r} at {places}"
    outcome.detail = outcome.detail and f"{case.text}: {outcome.detail}"
    outcome.seconds = time.process_time() - start
    return outcome


class Fit:
    """All that is asked of propto. A marginal's numbers are for its watched groups, in a last axis."""

    def __init__(self, case, rng):
        self.post = post = pp.fit(case.text, **case.data)
        if "?" in (printed := repr(post)):
            raise pp.ProptoError(printed[printed.index("Method:") :].replace("\n", " "))
        with quiet():
            self.truth = case.truth | {name: function(case.truth) for name, function in case.quantities.items()}
        query = "{}['first']" if case.log_other_group else "{}"
        self.marginals = {name: post[query.format(name)] for name in self.truth}
        self.numbers = {
            name: self.seen(name, [each.mean(), each.std(), each.ppf(0.025), each.median(), each.ppf(0.975)])
            for name, each in self.marginals.items()
        }
        self.errors = {
            name: self.seen(name, [each.error, *[each.interval_error()] * 4]) for name, each in self.marginals.items()
        }
        self.tails = {name: np.atleast_1d(each.cdf(self.truth[name])) for name, each in self.marginals.items()}
        self.identity = fitted_log_joint(post.joint, 6)
        cheap = case.cost < 2000 and all(np.ndim(each) == 0 for each in case.truth.values()) and case.kinks is None
        draws = post.joint.draws(499 if cheap else 49, rng)
        self.draws = {name: x[:, 0] if case.log_other_group else x for name, x in draws.items()}

    def seen(self, name, rows):
        groups = np.size(self.truth[name])
        return np.array([np.broadcast_to(row, groups) for row in rows])[:, watched(groups)]

    def quantiles(self, name, levels):
        groups = np.size(self.truth[name])
        every = np.full((len(levels), groups), 0.5)
        every[:, watched(groups)] = levels
        return self.marginals[name].ppf(every)[:, watched(groups)]


def _ranked(case, fit, outcome, rng):
    """The truth is one more draw from the posterior, so it may not lie far beyond propto's."""
    for name in rng.permutation(list(fit.truth)):
        role = "quantity" if name in case.quantities else "group" if np.ndim(fit.truth[name]) else "shared"
        outcome.ranks[role] = rng.choice(fit.tails[name])
        nearest = np.minimum(fit.tails[name], 1 - fit.tails[name]).min()
        if not nearest > _BEYOND and fit.post.method != "sampling":  # a sample says little of its far tails
            yield f"the true {name} has a tail probability of {nearest:.1e}"
    drawn, true = case.log_joint(fit.draws), float(case.log_joint(case.truth))
    tied = np.abs(drawn - true) < 1e-11
    outcome.ranks["log density"] = ((drawn < true)[~tied].sum() + rng.uniform() * (1 + tied.sum())) / (len(drawn) + 1)
    margin = 8 + 8 * drawn.std()
    if not drawn.min() - margin < true < drawn.max() + margin:
        yield f"the true log density is {true:.1f}, and the draws' run from {drawn.min():.1f} to {drawn.max():.1f}"


def _identity(case, fit):
    """Log posterior density plus log evidence is the log joint density, at any point."""
    points, fitted, has_evidence = fit.identity
    if case.log_other_group:
        first, second = ({name: x[:, group] for name, x in points.items()} for group in (0, 1))
        right = case.log_joint(first) + case.log_other_group(second)
    else:
        right = case.log_joint(points)
    gaps = np.abs(fitted - right - (0 if has_evidence else np.median(fitted - right)))
    if not (gaps < _IDENTITY + 1e-11 * np.abs(right)).all():
        yield f"log posterior plus log evidence is {gaps.max():.1e} from the log joint density"


def _diverges(case, name, power):
    """Whether a moment's integrand has stopped falling far out, where no reference has points, as under censoring."""
    if name not in case.priors or case.inner:
        return False
    far = np.array([1e50, 1e100])
    with quiet():
        values = {each: np.full(2, value) for each, value in case.truth.items()} | {name: far}
        near, farther = case.log_joint(values) + (power + 1) * np.log(far)
    return np.isfinite(near) and farther > near - 1e-6


def _compared(case, fit, outcome, rng):
    """The mean is within `error`, and the sd and quantiles within `interval_error`."""
    found = reference(case, {name: each[2:] for name, each in fit.numbers.items()}, fit.draws, rng)
    if found is None:
        outcome.verdict = "no reference"
        return
    outcome.method += f", {found.method}"
    for name, numbers in fit.numbers.items():
        right, slack, sampled = found.values[name], found.slack[name], fit.marginals[name].method == "sampling"
        sd = right[1] if np.isfinite(right[1]).all() else np.fmin(numbers[1], numbers[4] - numbers[2])
        nearest = np.where(np.isnan(right[2:]), LEVELS, np.clip(LEVELS, right[2:] - slack[2:], right[2:] + slack[2:]))
        moved = numbers[2:] if (nearest == LEVELS).all() else fit.quantiles(name, np.clip(nearest, 0, 1))
        moments = np.where(np.isnan(right[:2]), 0, np.abs(numbers[:2] - right[:2]) - slack[:2])
        for power in np.flatnonzero(np.isinf(numbers[:2]).all(axis=1)):
            moments[power] = 0 if _diverges(case, name, power + 1) else moments[power]
        misses = np.vstack([moments, np.abs(moved - numbers[2:])]) / sd
        # A sample's error is three standard errors. A closed form's is 0, which leaves out rounding.
        allowed = fit.errors[name] * (MARK / 3 if sampled else 1) + 1e-9
        if case.kinks is not None:  # the accuracy that the manual gives for one or two parameters
            accuracy = 1e-8 if len(case.priors) == 1 else 1e-6
            allowed[:2] = np.minimum(allowed[:2], accuracy)
            allowed[2:][np.abs(nearest - LEVELS) > accuracy] = 0
        for row, group in np.argwhere(~(misses <= allowed)):
            yield (
                f"the {_STATISTICS[row]} of {name} is off by {misses[row, group]:.1e} sd or more, with a stated error "
                f"of {fit.errors[name][row, group]:.1e}"
            )
        if sampled:
            spread = np.hypot(fit.errors[name][0] * sd / 3, slack[0] / MARK)
            outcome.misses += [*(np.abs(numbers[0] - right[0]) / spread)]
    yield from _evidence(case, fit, found)


def _evidence(case, fit, found):
    if case.log_other_group:
        return
    try:
        miss = fit.post.log_evidence - found.values["log evidence"]
    except pp.ProptoError:
        if fit.post.method == "sampling":  # the manual says that chains over many parameters give none
            return
        raise
    allowed = 10 * fit.post.error + 1e-8 + 1e-13 * abs(found.values["log evidence"])
    if case.kinks is not None:
        allowed = 1e-7 if len(case.priors) == 1 else 1e-5
    if not abs(miss) <= allowed + found.slack["log evidence"]:
        yield f"the log evidence is off by {miss:.1e}, with the reference good to {found.slack['log evidence']:.0e}"
