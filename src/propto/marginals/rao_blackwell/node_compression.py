"""A few nodes in place of many, for averaging what varies little over the shared parameters' posterior.

With thousands of groups the hyperparameters are known so well that each group's conditional law hardly moves, and a
rule that is exact for low-order polynomials does as well as the whole grid.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.polynomial import hermite_e

from propto.engines.coordinates import Mapped
from propto.engines.nodes import Nodes
from propto.inference.joint import Joint
from propto.marginals.rao_blackwell.product_rule import evaluated

ORDERS = (2, 3, 4, 6, 9)


def compressed(joint: Joint, whole: Nodes, maps: Sequence[Mapped], order: int) -> Nodes | None:
    """Gauss-Hermite nodes, with weights that integrate polynomials as `whole` does.

    None if a weight is not positive, or a node lies beyond all the mass, as it may on the short side of a skewed law.
    """
    core = whole[whole.probe < 0]
    weight = np.exp(core.log_weight) / np.exp(core.log_weight).sum()
    points = np.array([core.values[each.u.name] for each in maps])
    centre = points @ weight
    apart = points - centre[:, None]
    covariance = (apart * weight) @ apart.T
    if not (np.linalg.eigvalsh(covariance) > 0).all():
        return None
    root, z = np.linalg.cholesky(covariance), hermite_e.hermegauss(order)[0]
    to_basis = np.linalg.inv(hermite_e.hermevander(z, order - 1))
    bases = [hermite_e.hermevander(axis, order - 1) @ to_basis for axis in np.linalg.solve(root, apart)]
    letters = "abcdef"[: len(maps)]
    weights = np.einsum(f"n,{','.join(f'n{c}' for c in letters)}->{letters}", weight, *bases, optimize=True).ravel()
    places = centre[:, None] + root @ np.array(list(product(z, repeat=len(maps)))).T
    if (weights <= 0).any() or (places.T.clip(points.min(axis=1), points.max(axis=1)) != places.T).any():
        return None
    nodes = Nodes.plain(np.zeros(len(weights), dtype=np.intp), {}, np.log(weights))
    for each, u in zip(maps, places, strict=True):
        nodes.values[each.u.name] = u
        nodes.values[each.name] = evaluated(joint, nodes, each.value)[0]
    return nodes
