"""Which groups can be claimed to lie beyond a threshold, at a given Bayesian false discovery rate.

Groups are sorted by the posterior probability that the claim is false. The discoveries are the longest run from the
start over which the mean of those probabilities is within the rate.
"""

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law


@np.errstate(all="ignore")
def false_claims(law: Law, above: float | None, below: float | None) -> tuple[Array, Array]:
    """Each group's chance that its likelier claim is false, and whether that claim is "above"."""
    not_above = not_below = np.full(law.size, np.inf)
    if above is not None:
        not_above = law.cdf(np.array([above]))
    if below is not None:
        not_below = law.sf(np.array([below])) + law.pmf(np.array([below]))
    return np.minimum(np.minimum(not_above, not_below), 1.0), not_above <= not_below


def discovered(false: Array, fdr: float) -> tuple[Array, Array]:
    """The most groups whose mean chance of a false claim is within `fdr`, surest first, and that running mean."""
    order = np.argsort(false, kind="stable")
    rates = np.cumsum(false[order]) / np.arange(1, len(order) + 1)
    return order[rates <= fdr], rates[rates <= fdr]
