"""Whether every use of a prior that was kept whole is one that leaves its posterior in the same family."""

from __future__ import annotations

from propto.algebra.build import ONE
from propto.algebra.collect import separate
from propto.algebra.logs import ln
from propto.model.declarations import Declarations
from propto.model.distributions.requirements import names_in
from propto.model.structure import Covariance, Observation, Simplex


class NotConjugateError(Exception):
    """The prior of the variable that it names must be written in scalar parameters."""


def check_conjugacy(model: Declarations) -> None:
    for name, joint in model.joints.items():
        if any(each.of in joint.names for each in model.parameters.values()):
            raise NotConjugateError(name)
        users = [user for user, each in model.requirements.items() if not names_in(each).isdisjoint(joint.names)]
        if not (_suits_matrix(model, joint, users) if isinstance(joint, Covariance) else _suits(model, joint, users)):
            raise NotConjugateError(name)


def _suits_matrix(model: Declarations, joint: Covariance, users: list[str]) -> bool:
    scattered = {name for name, each in model.observations.items() if each.scatter}
    return scattered.union([joint.mean_name]).issuperset(users)


def _suits(model: Declarations, joint: Simplex, users: list[str]) -> bool:
    parents = [model.parameters[name] for alpha in joint.alpha for name in alpha.free & model.parameters.keys()]
    return all(parent.keys in ((), joint.keys) for parent in parents) and all(
        user in model.observations and _only_counts(model, joint, model.observations[user]) for user in users
    )


def _only_counts(model: Declarations, joint: Simplex, observation: Observation) -> bool:
    """Whether the log likelihood is a sum of data times the logs of the components."""
    names, features = frozenset(joint.names), set(map(ln, joint.components))
    limits = [c for part in observation.parts for c in part.constraints] + [r.argument for r in observation.ranges]
    if (joint.keys and joint.keys != observation.keys) or any(not names.isdisjoint(e.free) for e in limits):
        return False
    return model.outline.calls[observation.name].name in ("Categorical", "Multinomial") and all(
        feature is ONE or (feature in features and not model.known.involves_parameters(count))
        for part in observation.parts
        for feature, count in separate(part.log_density, names).items()
    )
