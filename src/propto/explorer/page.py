"""One browser tab. Each action makes a new `Lesson`, and the page then shows its results or is marked as failed."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import row

from propto.errors import ProptoError
from propto.explorer import address
from propto.explorer.bridge import Bridge
from propto.explorer.examples import EARLIER, EXAMPLES, OWN
from propto.explorer.knobs import Knob, knob_values, rewritten
from propto.explorer.lesson import PASTED, SIMULATED, UPLOADED, Lesson, Position, Setup, Upload
from propto.explorer.loading import Copies, plain_name
from propto.explorer.panels import Inputs, Kit, Results
from propto.explorer.scenes import VIEWS, Scene, settled
from propto.explorer.study import Study, can_simulate, knobs_for

_TYPING_PAUSE, _SLIDING_PAUSE, _FRAME = 350, 1, 90  # milliseconds
_MOST_FRAMES = 100
_PUSHES = {"successes": ("trials", max), "trials": ("successes", min)}  # either slider takes the other along


@contextmanager
def _refusing() -> Iterator[None]:
    """Even a fault of ours must reach the page, or it would show old numbers beside new sliders."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ProptoError:
        raise
    except Exception as fault:
        traceback.print_exc()
        raise ProptoError(f"This is a fault in propto, and the terminal has the details: {fault!r}") from fault


class Page:
    """`own` is the setup of the command line, if there is one. Nothing is shown until the browser gives its address."""

    def __init__(self, document: Document, own: Setup | None, copies: Copies) -> None:
        self._document, self._copies, self._own = document, copies, own or EXAMPLES[OWN]
        self._shelf = {name: Lesson(name, setup) for name, setup in (EXAMPLES | {OWN: self._own}).items()}
        self._lesson = self._first = self._shelf[OWN if own else next(iter(EXAMPLES))]
        self._is_playing = False
        self._timer: Any = None
        self._study: Study | None = None  # these four follow from the lesson, as it was last drawn
        self._knobs: list[Knob] = []
        self._position = Position()
        self._view_on_screen = ""
        self._kit, self._bridge = Kit(), Bridge(document, self._open, self._receive)
        self._inputs = Inputs(self._kit, self, address.encodings(self._own))
        self._results = Results(self._kit, self)
        parts = row(self._inputs.layout, self._results.layout, self._bridge.layout, sizing_mode="stretch_width")
        document.title = "propto"
        document.config.reconnect_session = False
        document.add_root(self._kit.styled(parts, "page"))

    def choose(self, name: str) -> None:
        """An example opens in the view that is on screen, unless it was left in another."""
        lesson = self._shelf.get(name, self._lesson)
        view = lesson.position.view or self._lesson.position.view * address.is_example(name)
        self._become(replace(lesson, position=replace(lesson.position, view=view)))

    def type_model(self, text: str) -> None:
        """The box held the priors' sliders as numbers, so the new text has taken those over."""
        moved, written = self._lesson.position, {knob.label for knob in self._knobs if knob.span}
        knobs = {label: value for label, value in moved.knobs.items() if label not in written}
        self._edit(replace(moved, knobs=knobs, truth={**moved.truth, **self._position.truth}), _TYPING_PAUSE, text=text)

    def paste(self, text: str) -> None:
        is_new = text.strip() not in ("", self._lesson.setup.pasted.strip())
        if is_new:
            self.use_data(_TYPING_PAUSE, pasted=text, preferred=PASTED)
        else:
            self._edit(self._lesson.position, _TYPING_PAUSE, pasted=text)

    def use_data(self, pause: int = _SLIDING_PAUSE, **changes: Any) -> None:
        moved = self._lesson.position
        self._edit(replace(moved, counts={k: v for k, v in moved.counts.items() if k != "rows"}), pause, **changes)

    def slide(self, kind: str, label: str, value: float) -> None:
        values = {**getattr(self._lesson.position, kind), label: value}
        if kind == "counts" and label in _PUSHES:
            other, kept = _PUSHES[label]
            values[other] = kept(value, self._position.counts.get(other, value))
        self.move(**{kind: values})

    def move(self, **changes: Any) -> None:
        self._become(replace(self._lesson, position=replace(self._lesson.position, **changes)))

    def regenerate(self) -> None:
        self.move(seed=self._lesson.position.seed + 1)

    def start_or_stop(self) -> None:
        """It stops at the frame that is on screen, and goes on from there."""
        self._is_playing = not self._is_playing
        self.move(frame=self._lesson.position.frame or 1)

    def _open(self, fragment: str, shelved: list[str]) -> None:
        *others, lesson = (address.read(each, self._own, self._copies) for each in (*shelved, fragment))
        self._shelf |= {each.name: each for each in others if each}
        lesson = lesson or self._first
        if lesson.name == OWN:
            self._make_room(lesson.setup)
        self._become(lesson)

    def _receive(self, name: str, content: bytes | None) -> None:
        upload = Upload(plain_name(name), "") if content is None else self._copies.keep(name, content)
        self.use_data(upload=upload, preferred=UPLOADED)

    def _edit(self, moved: Position, pause: int, **changes: Any) -> None:
        """An example that is changed becomes the user's own model."""
        name, setup = self._lesson.name, self._lesson.setup
        if address.is_example(name):
            self._make_room(EXAMPLES[OWN])
            moved = replace(moved, truth={**self._position.truth, **moved.truth})
            name, setup = OWN, replace(setup, truth={}, given=self._own.given, preferred=setup.source)
        self._become(Lesson(name, replace(setup, **changes), replace(moved, frame=None)), pause)

    def _make_room(self, coming: Setup) -> None:
        """The user's own model is kept under a number, unless it is untouched or is in the list without that."""
        others = [coming, EXAMPLES[OWN], *(each.setup for name, each in self._shelf.items() if name != OWN)]
        own, *known = (address.written(Lesson(OWN, each), self._copies) for each in (self._shelf[OWN].setup, *others))
        if own not in known:
            name = next(name for number in count(1) if (name := f"{EARLIER} {number}") not in self._shelf)
            self._shelf[name] = replace(self._shelf[OWN], name=name)
            self._bridge.send(shelf=address.written(self._shelf[name], self._copies))

    def _become(self, lesson: Lesson, pause: int = _SLIDING_PAUSE) -> None:
        self._is_playing &= lesson.name == self._lesson.name and lesson.position.frame is not None
        self._lesson = self._shelf[lesson.name] = lesson
        self._bridge.send(address=address.written(lesson, self._copies), state="working")
        self._soon(self._draw, pause)

    def _soon(self, action: Callable[[], None], pause: int) -> None:
        """Events that come faster than they can be answered get one answer."""
        with suppress(ValueError):  # it has already run
            if self._timer:
                self._document.remove_timeout_callback(self._timer)
        self._timer = self._document.add_timeout_callback(action, pause)

    def _draw(self) -> None:
        """The controls go first, since a scene may take a while."""
        try:
            with _refusing(), self._kit.showing():
                self._show_controls()
        except ProptoError as refusal:
            self._finish(None, refusal)
        else:
            self._soon(self._draw_scene, 0)

    def _show_controls(self) -> None:
        setup, moved = self._lesson.setup, self._lesson.position
        try:
            if self._study is None or self._study.setup != setup:
                self._study, self._knobs = None, []
                self._inputs.show_data(setup, setup.source == SIMULATED or can_simulate(setup, self._copies))
                self._knobs = knobs_for(setup)
                self._study = Study(setup, self._copies, moved.knobs)
                self._knobs = self._study.knobs
        finally:
            values = knob_values(self._knobs, moved.knobs)
            text = rewritten(setup.text, self._knobs, values)
            self._inputs.show_model(list(self._shelf), self._lesson.name, text, self._knobs, values)
        self._position = settled(self._study, moved)
        self._inputs.show_study(self._study, self._position)
        self._results.show_controls(self._study, self._position, self._is_playing)

    def _draw_scene(self) -> None:
        assert self._study is not None
        try:
            with _refusing():
                scene = VIEWS[self._position.view].scene(self._study, self._position)
                self._results.show_scene(scene)
        except ProptoError as refusal:
            self._finish(None, refusal)
        else:
            self._finish(scene, None)

    def _finish(self, scene: Scene | None, refusal: ProptoError | None) -> None:
        """A refusal leaves the last results, in grey, unless they are of another view."""
        if scene:
            self._view_on_screen = self._position.view
        elif self._view_on_screen != self._position.view:
            self._results.show_scene(None)
        self._results.show_refusal(refusal)
        self._bridge.send(state="failed" if refusal else "current")
        if self._is_playing:
            frame, last = self._position.frame or 0, scene.frames if scene else 0
            following = min(frame + max(last // _MOST_FRAMES, 1), last) if frame < last else None
            self._soon(lambda: self.move(frame=following), _FRAME * (4 if frame < 10 else 1))
