"""How far the posterior means may be from the true ones."""

import numpy as np

from propto.arrays import Array
from propto.engines.step import Numerical
from propto.errors import ProptoError
from propto.inference.answers import law_of
from propto.inference.derived import Derived
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.laws.law import Law
from propto.model import Query

_GROUPS_TRIED = 12
_ROUNDING = 2 * float(np.finfo(float).eps)
_UNSEEN = 1e-10  # below which the agreement of two rules says little about either


@np.errstate(all="ignore")
def error_of(joint: Joint) -> float:
    """In posterior sd: the integrators' own estimates, and those of the averages that give each parameter's mean."""
    if joint.method == "closed form":
        return 0.0
    solving = [root.solution.error for root in joint.roots.values()]
    solving += [step.error for step in joint.steps if isinstance(step, Numerical)]
    averaging = [
        _error_of_mean(joint, Query(each.symbol, each.keys), each.name)
        for each in joint.plan.structure.parameters
        if each.name not in joint.plan.fixed
    ]
    return max(solving, default=0.0) + max(averaging, default=0.0) + _UNSEEN


def _spread(labels: Labels) -> Array:
    """Groups from that with the fewest rows to that with the most."""
    places = np.linspace(0, labels.size - 1, min(labels.size, _GROUPS_TRIED)).round().astype(np.intp)
    return np.sort(np.argsort(labels.rows, kind="stable")[places])


def _error_of_mean(joint: Joint, query: Query, name: str) -> float:
    groups = _spread(joint.labels(query.keys)) if query.keys else None
    if groups is not None and not len(groups):
        return 0.0
    try:
        law = law_of(joint, query, name, groups)
        return float(np.max(_rounding(law) + (law.moments.error if isinstance(law, Derived) else 0.0)))
    except ProptoError:  # a mean that is refused is never given, so it has no error
        return 0.0


def _rounding(law: Law) -> Array:
    centre, scale = law.mean(), np.sqrt(law.var())
    if not np.isfinite(scale).all():
        lower, centre, upper = law.ppf(np.array([[0.25], [0.5], [0.75]]))
        scale = upper - lower
    return np.nan_to_num(np.where(scale > 0, _ROUNDING * np.abs(centre) / scale, 0.0))
