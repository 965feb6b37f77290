"""A random model with simulated data, and its joint density written with scipy.stats."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Case:
    """The functions take a mapping from names to values, of shape (points,) or (points, groups).

    A reference integrates numerically over the outer parameters, which have independent `priors`. `inner` integrates
    out any others, and their priors are part of `log_likelihood`.
    """

    text: str
    data: dict  # the keywords of the fit
    priors: dict  # name -> frozen distribution
    log_likelihood: Callable
    truth: dict
    inner: Callable | None = None  # see inner.py
    quantities: dict = field(default_factory=dict)  # name -> function
    cost: int = 1  # of a point of the reference, in values of a density
    rugged: bool = False  # whether it may have several modes
    kinks: np.ndarray | None = None  # given for the small models, whose reference may be the slow integral
    log_other_group: Callable | None = None  # the joint density of a second group, which is not otherwise looked at

    def log_joint(self, values):
        return self.log_likelihood(values) + sum(prior.logpdf(values[name]) for name, prior in self.priors.items())


def number(rng, low, high):
    """Log-uniform, with three digits."""
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def pick(rng, options):
    return options[rng.integers(len(options))]


def column(values, name):
    """A shared parameter, ready to meet the rows."""
    return np.asarray(values[name])[..., None]


class Draft:
    """The statements of a model so far, and parameters drawn from their priors."""

    def __init__(self, rng):
        self.rng, self.lines, self.data, self.priors, self.truth, self.quantities = rng, [], {}, {}, {}, {}

    def parameter(self, name, text, prior):
        self.lines += [f"{name} ~ {text}"] if text else []
        self.priors[name], self.truth[name] = prior, float(prior.ppf(self.rng.uniform()))

    def known_or_not(self, name, chance, text, prior):
        """The text and the function of something that is a parameter with this chance, and otherwise a number."""
        if self.rng.random() < chance:
            self.parameter(name, text, prior)
            return name, lambda values: column(values, name)
        value = float(f"{prior.ppf(self.rng.uniform(0.3, 0.7)):.3g}")
        return repr(value), lambda values: value

    def quantity(self, chance, options):
        if options and self.rng.random() < chance:
            text, self.quantities["q"] = pick(self.rng, options)
            self.lines.append(f"q = {text}")

    def case(self, log_likelihood, inside=(), **more):
        outer = {name: prior for name, prior in self.priors.items() if name not in inside}
        others = {name: prior for name, prior in self.priors.items() if name in inside}

        def with_inner_priors(values):
            return log_likelihood(values) + sum(prior.logpdf(values[name]) for name, prior in others.items())

        text = "; ".join(self.lines)
        return Case(text, self.data, outer, with_inner_priors, self.truth, quantities=self.quantities, **more)
