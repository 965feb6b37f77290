"""The state of a page. All that the page shows follows from one `Lesson`, and every control only makes another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

PASTED, UPLOADED, GIVEN, SIMULATED = "pasted", "uploaded", "given", "simulated"


class Upload(NamedTuple):
    name: str
    digest: str  # of its content, by which its copy is found; none if it was too large to send


@dataclass(frozen=True)
class Given:
    """DATA and --set, from the command line."""

    path: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    has_data: bool = False  # a file, or values of an observed variable

    @property
    def name(self) -> str:
        return self.path or "--set"


@dataclass(frozen=True)
class Setup:
    """A model, and all the data that it has been offered."""

    text: str
    starts: Mapping[str, float] = field(default_factory=dict)  # of the sliders of inputs, unless the data have them
    truth: Mapping[str, float] = field(default_factory=dict)
    pasted: str = ""
    upload: Upload | None = None
    given: Given = field(default_factory=Given)
    encoding: str = "utf-8"  # of a file
    preferred: str = ""  # among the sources

    @property
    def sources(self) -> list[str]:
        held = {PASTED: self.pasted.strip(), UPLOADED: self.upload, GIVEN: self.given.has_data, SIMULATED: True}
        return [source for source, data in held.items() if data]

    @property
    def source(self) -> str:
        return self.preferred if self.preferred in self.sources else self.sources[0]

    @property
    def file(self) -> str | None:
        """What the user calls the file that is in use."""
        if self.upload and self.source == UPLOADED:
            return self.upload.name
        return self.given.path if self.source == GIVEN else None


@dataclass(frozen=True)
class Position:
    """Where the sliders and choices are. A lesson holds only those that were moved, and a study fills in the rest."""

    knobs: Mapping[str, float] = field(default_factory=dict)
    truth: Mapping[str, float] = field(default_factory=dict)
    counts: Mapping[str, float] = field(default_factory=dict)  # of rows and the like
    view: str = ""
    of: str = ""
    best: str = "max"
    estimators: str = ""
    seed: int = 1
    frame: int | None = None  # how many rows an animation has reached


@dataclass(frozen=True)
class Lesson:
    name: str  # in the list of models
    setup: Setup
    position: Position = field(default_factory=Position)
