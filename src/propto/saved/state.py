"""All that a posterior can be computed from."""

from collections.abc import Mapping
from dataclasses import dataclass

from propto.data.request import Reduced, Request
from propto.inference.history import History
from propto.model.structure import Shape


@dataclass(frozen=True)
class State:
    text: str  # the model
    shapes: Mapping[str, Shape]
    has_data: bool
    requests: tuple[Request, ...]  # what the statistics mean; those read from a file have no rules
    reduced: Reduced
    history: History
    seed: int | None
    accuracy: float | None
