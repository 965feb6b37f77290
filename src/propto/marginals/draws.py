"""Draws of any expression of the parameters, with checks on their seed and number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.marginals.from_samples import values_at
from propto.model import Query

MOST_VALUES = 200_000_000  # 1.6 GB
_VALUES_AT_ONCE = 2_000_000


def generator_from(seed: Any) -> np.random.Generator:
    """From whatever NumPy takes as a seed. With none, the numbers are the same each time."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31, size=4)
    try:
        return np.random.default_rng(0 if seed is None else seed)
    except (TypeError, ValueError):
        raise ProptoError(f"A seed is a whole number, 0 or more, or a NumPy generator, not {seed!r:.80}.") from None


def check_room(count: int, width: int) -> None:
    """Refuse `count` draws of `width` numbers each, if they might not fit in memory."""
    if count * width > MOST_VALUES:
        raise ProptoError(
            f"{count:,} draws of {width:,} values would take {count * width * 8 // 10**9:,} GB or more. "
            f"Ask for at most {MOST_VALUES // width:,} at a time, with a different seed each time."
        )


def width_of(joint: Joint) -> int:
    """How many numbers one joint draw has."""
    return sum(joint.labels(each.keys).size if each.keys else 1 for each in joint.plan.structure.parameters)


def values_drawn(
    joint: Joint,
    queries: list[Query],
    count: int,
    generator: np.random.Generator,
    draws: dict[str, Array] | None = None,
) -> list[Array]:
    """The queries at the same joint draws, fresh unless they are given, each with shape (count, groups or 1)."""
    draws = draws or joint.draws(count, generator) or {"#none": np.empty(count)}  # every parameter may be fixed
    picks = {name: pick for query in queries for name, pick in query.picks.items()}  # which may be tied to each other
    with np.errstate(all="ignore"):
        return [values_at(joint, replace(query, picks=picks) if query.picks else query, draws) for query in queries]


def in_batches(joint: Joint, query: Query, count: int, generator: np.random.Generator) -> Iterator[Array]:
    """The same for one query, a few draws at a time, however many parameters there are."""
    at_once = max(_VALUES_AT_ONCE // max(width_of(joint), 1), 1)
    for start in range(0, count, at_once):
        yield values_drawn(joint, [query], min(at_once, count - start), generator)[0]
