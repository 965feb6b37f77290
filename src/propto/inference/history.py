"""How a posterior came by its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class History:
    batches: tuple[str, ...] = ()  # the names of the batches that it has taken in
    discounted: bool = False  # whether any rows count for less than when they arrived
    weights: str | None = None  # the column that last gave weights, which later batches use if they have it
