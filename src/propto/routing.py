"""Tables of routes, the shortcuts inside them, and the switch by which tests and benchmarks turn either off.

A route is one way to an answer. Those of a table are tried in order: each answers, or says why it declines. A shortcut
is a route, or a step inside one, that gives what the general way would give, only sooner. Results are kept as they are
computed, so a model must be made, fitted and questioned inside one `switched` block for the switch to govern it all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Generic, NamedTuple, Self, TypeVar

from propto.errors import NotSettledError

Problem = TypeVar("Problem")
Answer = TypeVar("Answer")

_off: ContextVar[frozenset[str]] = ContextVar("off", default=frozenset())
_taken: ContextVar[set[str] | None] = ContextVar("taken", default=None)


class Shortcut(StrEnum):
    """The shortcuts that work inside routes. Those that are whole routes are marked in their tables."""

    IDENTICAL_GROUPS = "identical groups"
    GAUSSIAN_BLOCK = "Gaussian block"
    LEAVES = "leaves one by one"
    LOG_CONCAVE = "log-concave bracketing"
    STEEP_TAILS = "moments within steep tails"
    TRAPEZOID = "inner trapezoid rule"
    SHORT_SUMS = "short sums"
    FOLDED_LOGS = "folded logarithms"
    THINNED_ROWS = "thinned rows"
    SURROGATE = "polynomial surrogate"
    REGRESSED_SCALES = "regressed scales"
    SPARING_SEARCH = "sparing search"
    SINGLE_PRECISION = "leaves in single precision"
    INTERPOLATED_GRID = "interpolated grid"
    SPECTRAL = "spectral convergence"
    FEW_GROUPS = "formulas for a few groups"
    MERGED_PARTS = "merged independent parts"
    INDEPENDENT_MOMENTS = "moments of independent parts"
    NODE_COMPRESSION = "node compression"
    TABULATED_DENSITY = "tabulated density"
    LISTED_VALUES = "listed discrete values"

    def take(self) -> bool:
        """Whether it is switched on. Ask only where it applies, since this records it as taken."""
        return bool(self.attempt(lambda: True))

    def attempt(self, shortcut: Callable[[], Answer | None]) -> Answer | None:
        """For one that may fail. It is recorded as taken if it answers, and not even tried if it is switched off."""
        if self in _off.get() or (answer := shortcut()) is None:
            return None
        _note(self)
        return answer


class Route(NamedTuple, Generic[Problem, Answer]):
    name: str
    attempt: Callable[[Problem], Answer | str]  # the answer, or why it declines
    is_shortcut: bool = False  # whether later routes would give the same answer


class Choice(str):
    """The name of the route that was taken. `declined` says why each one before it was not."""

    declined: Mapping[str, str]

    def __new__(cls, name: str, declined: Mapping[str, str] | None = None) -> Self:
        choice = super().__new__(cls, name)
        choice.declined = declined or {}
        return choice


class NoRouteError(NotSettledError):
    """Every route of a table declined."""

    def __init__(self, declined: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"The route of {name} declined, as {why}." for name, why in declined.items()))
        self.declined = declined


def first_answer(routes: Sequence[Route[Problem, Answer]], problem: Problem) -> tuple[Answer, Choice]:
    off, declined = _off.get(), dict[str, str]()
    for name, attempt, _ in routes:
        answer = "it is switched off" if name in off else attempt(problem)
        if not isinstance(answer, str):
            _note(name)
            return answer, Choice(name, declined)
        declined[name] = answer
    raise NoRouteError(declined)


@contextmanager
def switched(*off: str) -> Iterator[set[str]]:
    """Turn these routes and shortcuts off, in this thread and its workers, and collect the names of those taken."""
    taken: set[str] = set()
    off_token, taken_token = _off.set(_off.get().union(off)), _taken.set(taken)
    try:
        yield taken
    finally:
        _off.reset(off_token)
        _taken.reset(taken_token)


def _note(name: str) -> None:
    if (taken := _taken.get()) is not None:
        taken.add(name)
