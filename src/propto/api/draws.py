"""Joint draws by name, and the same for ArviZ."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from propto.api.fitted import Fitted, components, names_of
from propto.api.guard import guarded
from propto.api.options import checked_count
from propto.arrays import Array
from propto.errors import ModelError
from propto.extras import require
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.marginals.draws import check_room, generator_from, values_drawn, width_of
from propto.marginals.from_samples import along_chains

_CHAINS = 4  # as nutpie runs; other draws are independent, but ArviZ's diagnostics need several chains


def _keys(joint: Joint, name: str) -> tuple[str, ...]:
    return max((joint.analysis.query(each).keys for each in components(joint, name)), key=len)


def joint_draws(post: Fitted, n: int, seed: Any, given: dict[str, Array] | None = None) -> dict[str, Array]:
    """Those of the parameters may be `given`."""
    joint, names, n = post.joint, names_of(post), checked_count(n, "The number of draws", 1)
    queries = {text: joint.analysis.query(text) for name in names for text in components(joint, name)}
    check_room(n, sum(joint.labels(query.keys).size if query.keys else 1 for query in queries.values()))
    generator, vectors = generator_from(joint.seed if seed is None else seed), joint.plan.structure.vectors
    tables = dict(zip(queries, values_drawn(joint, list(queries.values()), n, generator, given), strict=True))

    def values(name: str) -> Array:
        if name in vectors:
            parts = np.broadcast_arrays(*[values(each).T for each in vectors[name]])
            return np.stack([part.T for part in parts], axis=2 if _keys(joint, name) else 1)
        return np.array(tables[name] if queries[name].keys else tables[name][:, 0], dtype=float)

    return {name: values(name) for name in names}


def _coordinate(labels: Labels) -> Array:
    if len(labels.keys) == 1:
        return labels.columns[0]
    return np.array([labels.written(group) for group in range(labels.size)])


@guarded
def to_arviz(post: Fitted, n: int, seed: Any, data: Any, values: Mapping[str, Any]) -> Any:
    """Any Markov chains are followed in their own order, so that there may be fewer than `n` draws."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its notice of coming changes
        arviz = require("arviz", "arviz", "to_arviz")
    per_chain = -(-checked_count(n, "The number of draws", _CHAINS) // _CHAINS)
    joint, n = post.joint, _CHAINS * per_chain
    check_room(n, width_of(joint))
    generator = generator_from(joint.seed if seed is None else seed)
    given = along_chains(joint, per_chain, generator) or joint.draws(n, generator) or {"#none": np.empty(n)}
    draws = joint_draws(post, n, generator, given)
    if clashing := draws.keys() & {"chain", "draw"}:
        raise ModelError(f"ArviZ keeps the name {min(clashing)} for itself. Use another in the model.")
    coords: dict[str, Any] = {}
    dims: dict[str, list[str]] = {name: [] for name in draws}
    for name in draws:
        if keys := _keys(joint, name):
            axis = "_".join(keys)
            axis += "_group" * (axis in ("chain", "draw", *draws))
            coords[axis], dims[name] = _coordinate(joint.labels(keys)), [axis]
        parts = joint.plan.structure.vectors.get(name, ())
        if parts and all(part.endswith("']") for part in parts):
            coords[f"{name}_category"] = [part[len(name) + 2 : -2].replace("''", "'") for part in parts]
            dims[name].append(f"{name}_category")
    groups = {"posterior": draws}
    if data is not None or values:
        from propto.api.checking.arviz_groups import row_groups
        from propto.api.checking.rows import OwnRows

        more, numbers = row_groups(OwnRows(post, data, None, values), given, generator)
        groups |= more
        coords |= {f"{name}_row": each for name, each in numbers.items()}
        dims |= {name: [f"{name}_row"] for name in numbers}
    for title in groups.keys() - {"observed_data"}:
        groups[title] = {name: each.reshape(_CHAINS, -1, *each.shape[1:]) for name, each in groups[title].items()}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it guesses that few draws are transposed
        if arviz.__version__.startswith("0."):  # Python 3.11 can have no later one
            return arviz.from_dict(**groups, coords=coords, dims=dims)
        return arviz.from_dict(groups, coords=coords, dims=dims)
