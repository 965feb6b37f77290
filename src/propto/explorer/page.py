"""One browser tab's widgets, and what happens when they are used."""

from __future__ import annotations

import base64
import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import InlineStyleSheet, widgets

from propto.errors import ProptoError
from propto.explorer.canvas import Canvas, html_box, inert
from propto.explorer.examples import EXAMPLES, OWN, Setup
from propto.explorer.knobs import Knob, literal
from propto.explorer.loading import SUFFIXES, stored_upload
from propto.explorer.scenes import VIEWS, Scene
from propto.explorer.study import Position, Study
from propto.views.report import preformatted, stylesheet
from propto.views.tables import escaped

_SIDE = 350
_TYPING_PAUSE, _SLIDING_PAUSE, _FRAME = 350, 1, 90  # milliseconds
_STRETCH: dict[str, Any] = {"sizing_mode": "stretch_width"}


def _block(text: str, name: str = "") -> str:
    return preformatted(text.split("\n"), name)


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


def _keep_in_order(low: Any, high: Any) -> None:
    """Either slider pushes the other along."""
    low.on_change("value", lambda attr, old, new: high.update(value=max(new, high.value, key=float)))
    high.on_change("value", lambda attr, old, new: low.update(value=min(new, low.value, key=float)))


class Page:
    """`setup` must be one that can be fitted. `folder` is for copies of what is pasted or uploaded."""

    _study: Study  # the last that was not refused
    _position: Position

    def __init__(self, document: Document, setup: Setup, folder: Path) -> None:
        self._document, self._folder = document, folder
        self._style = InlineStyleSheet(css=stylesheet())
        self._setup, self._view = setup, next(iter(VIEWS))
        self._waiting: dict[Callable[[], Any], Any] = {}
        self._is_setting_widgets = False
        self._on_screen: tuple[Study, str] | None = None
        document.title = "propto"
        document.add_root(row(self._side(), self._main(), spacing=24, margin=(12, 20), max_width=1280, **_STRETCH))
        self._choose(setup)

    def _box(self, name: str, text: str = "") -> widgets.Div:
        return html_box(name, text=text, stylesheets=[self._style])

    def _when(self, widget: Any, attribute: str, action: Callable[[Any], None]) -> Any:
        widget.on_change(attribute, lambda attr, old, new: None if self._is_setting_widgets else action(new))
        return widget

    def _button(self, label: str, action: Callable[[], None]) -> widgets.Button:
        button = widgets.Button(label=label, width=110)
        button.on_click(action)
        return button

    def _area(self, name: str, rows: int, action: Callable[[str], None], placeholder: str = "") -> Any:
        area = widgets.TextAreaInput(rows=rows, max_length=5_000_000, placeholder=placeholder, **_STRETCH)
        area.update(css_classes=[name], stylesheets=[self._style])
        return self._when(area, "value_input", action)

    def _side(self) -> Any:
        self._examples = widgets.Select(css_classes=["examples"], **_STRETCH)
        self._examples.update(options=list(EXAMPLES))
        self._when(self._examples, "value", lambda name: self._choose(EXAMPLES.get(name, self._setup)))
        self._text = self._area("model", 4, lambda text: self._edit(text=text))
        hint = "Paste numbers, or a table with a header.\nLeft empty, the data are simulated."
        self._pasted = self._area("pasted", 3, lambda text: self._edit(pasted=text, path=None, file=None), hint)
        self._refusal, self._origin = self._box("refusal"), self._box("origin")
        self._knobs = column(**_STRETCH)
        self._upload: Any = widgets.FileInput(accept=",".join(SUFFIXES), width=_SIDE - 130)
        self._when(self._upload, "filename", lambda _: self._soon(self._receive, _SLIDING_PAUSE))
        self._simulate = self._button("Simulate", self._drop_data)
        self._truths = column(**_STRETCH)
        return column(
            self._box("title", "<h1>propto<small>posterior ∝ prior × likelihood</small></h1><h2>Model</h2>"),
            *(self._examples, self._text, self._refusal, self._knobs),
            *(self._origin, self._truths, self._pasted, row(self._upload, self._simulate, **_STRETCH)),
            width=_SIDE,
        )

    def _main(self) -> Any:
        self._views = widgets.RadioButtonGroup(labels=list(VIEWS), active=0)
        self._when(self._views, "active", self._turn_to)
        self._of = self._when(widgets.Select(width=120, css_classes=["of"]), "value", lambda name: self._move(of=name))
        self._about, self._numbers, self._code = self._box("about"), self._box("numbers"), self._box("code")
        self._canvas, self._controls = Canvas(self._style), row(**_STRETCH)
        self._animate = self._button("Animate", self._start_or_stop)
        self._regenerate = self._button("Regenerate", lambda: self._move(seed=self._position.seed + 1))
        parts = (row(self._views, self._of), self._about, self._canvas.layout, self._controls, self._numbers)
        return column(*parts, self._code, styles={"min-width": "0"}, **_STRETCH)

    @contextmanager
    def _setting_widgets(self) -> Iterator[None]:
        self._is_setting_widgets = True
        try:
            yield
        finally:
            self._is_setting_widgets = False

    def _soon(self, action: Callable[[], Any], pause: int) -> None:
        """Events that come faster than they can be answered get one answer."""
        self._cancel(action)
        self._waiting[action] = self._document.add_timeout_callback(action, pause)

    def _cancel(self, action: Callable[[], Any]) -> None:
        with suppress(KeyError, ValueError):  # it has already run
            self._document.remove_timeout_callback(self._waiting.pop(action))

    def _choose(self, setup: Setup) -> None:
        self._setup = setup
        with self._setting_widgets():
            self._text.update(value=setup.text, value_input=setup.text)
            self._pasted.update(value=setup.pasted, value_input=setup.pasted)
        self._load(keep_sliders=False)

    def _edit(self, **changes: Any) -> None:
        self._setup = replace(self._setup, **changes)
        self._soon(self._load, _TYPING_PAUSE)

    def _drop_data(self) -> None:
        scalars = {name: value for name, value in self._setup.values.items() if name not in self._study.observed}
        self._choose(replace(self._setup, pasted="", path=None, file=None, values=scalars))

    def _receive(self) -> None:
        name, content = self._upload.filename, self._upload.value
        if not name:
            return
        self._upload.clear()  # or it would ignore the same file once that has been mended
        try:
            path = stored_upload(self._folder, name, base64.b64decode(content))
        except ProptoError as refusal:
            self._refuse(refusal)
        else:
            self._choose(replace(self._setup, pasted="", path=path, file=name))

    def _refuse(self, refusal: ProptoError | None) -> None:
        self._refusal.text = _block(self._words(refusal), "refusal") if refusal else ""

    def _words(self, refusal: ProptoError) -> str:
        return str(refusal).replace(f"{self._folder}{os.sep}", "")

    def _load(self, keep_sliders: bool = True) -> None:
        self._simulate.visible = bool(self._setup.path or self._setup.pasted)
        with self._setting_widgets():
            self._examples.value = next((name for name, each in EXAMPLES.items() if each.text == self._setup.text), OWN)
        try:
            with _refusing():
                study = Study(self._setup, self._folder)
        except ProptoError as refusal:
            self._refuse(refusal)
            return
        position = study.start()
        if keep_sliders:
            position.keep(study, self._position, self._study)
        self._study, self._position = study, position
        with self._setting_widgets():
            self._of.update(options=study.names, value=position.of, visible=len(study.names) > 1)
        self._knobs.children = [self._slider(knob, position.knobs) for knob in study.knobs]
        self._truths.children = [self._slider(knob, position.truth, "true ") for knob in study.truths]
        self._simulate.visible = not study.is_simulated
        source = "simulated" if study.is_simulated else f"{self._setup.file or 'as given'}, {study.rows:,} rows"
        self._origin.text = f"<h2>Data</h2><p class='quiet'>{escaped(source)}</p>"
        names = list(VIEWS)
        self._turn_to(names.index(self._view if study.is_one_sample else "One step"))

    def _slider(self, knob: Knob, values: dict[str, Any], prefix: str = "") -> Any:
        stops = {literal(stop): stop for stop in sorted({*knob.stops, values[knob.label]})}
        slider = widgets.CategoricalSlider(categories=list(stops), value=literal(values[knob.label]), **_STRETCH)
        slider.update(title=inert(prefix + knob.label), disabled=len(stops) < 2, css_classes=["slider"])

        def moved(stop: str) -> None:
            values[knob.label] = stops.get(stop, values[knob.label])
            self._move()

        return self._when(slider, "value", moved)

    def _turn_to(self, place: int) -> None:
        self._view = list(VIEWS)[place]
        with self._setting_widgets():
            self._views.active = place
        self._about.text = f"<p class='quiet'>{VIEWS[self._view].about}</p>"
        counts = {k.label: self._slider(k, self._position.counts) for k in VIEWS[self._view].counts(self._study)}
        if "trials" in counts:
            _keep_in_order(counts["successes"], counts["trials"])
        self._controls.children = [*counts.values(), *self._buttons(), *self._estimators()]
        self._stop()
        if VIEWS[self._view].uses_data:
            self._redraw()
        else:  # these can take a second or two
            self._show(None, "<p class='quiet'>Working…</p>", "")
            self._on_screen = None
            self._soon(self._redraw, _FRAME)

    def _buttons(self) -> Sequence[Any]:
        study, view = self._study, self._view
        is_random = study.is_simulated and VIEWS[view].uses_data and not (study.is_coin and view == "One step")
        self._truths.visible = is_random
        return [*[self._regenerate] * is_random, *[self._animate] * (view == "Updating" and study.is_one_sample)]

    def _estimators(self) -> Sequence[Any]:
        if self._view != "Risk":
            return []
        title = "Estimators, such as median or mean(x), with ; between"
        field = widgets.TextInput(title=title, value=self._position.estimators, **_STRETCH)
        return [self._when(field, "value", lambda text: self._move(estimators=text))]

    def _move(self, **changes: Any) -> None:
        self._position = replace(self._position, **changes)
        self._soon(self._redraw, _SLIDING_PAUSE)

    def _start_or_stop(self) -> None:
        if self._position.frame is None:
            self._position.frame, self._animate.label = 0, "Stop"
            self._next_frame()
        else:
            self._stop()
            self._redraw()

    def _stop(self) -> None:
        self._cancel(self._next_frame)
        self._position.frame, self._animate.label = None, "Animate"

    def _next_frame(self) -> None:
        frame = self._position.frame = (self._position.frame or 0) + 1
        scene = self._redraw()
        if scene and frame <= scene.frames:
            self._soon(self._next_frame, _FRAME * (4 if frame < 10 else 1))
        else:
            self._stop()

    def _redraw(self) -> Scene | None:
        """A refusal leaves the last good picture, unless that belongs to another model or view."""
        try:
            with _refusing():
                scene = VIEWS[self._view].scene(self._study, self._position)
        except ProptoError as refusal:
            if self._on_screen == (self._study, self._view):
                self._refuse(refusal)
            else:
                self._show(None, _block(self._words(refusal), "refusal"), "")
                self._on_screen = None
            return None
        python, command = scene.recipe
        self._show(scene, scene.html, f"<h2>In Python</h2>{_block(python)}<h2>As a command</h2>{_block(command)}")
        self._on_screen = self._study, self._view
        return scene

    def _show(self, scene: Scene | None, numbers: str, code: str) -> None:
        self._canvas.show(scene.chart if scene else None)
        self._numbers.text, self._code.text = numbers, code
        if self._study.setup == self._setup:
            self._refuse(None)
