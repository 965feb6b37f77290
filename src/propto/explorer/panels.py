"""The widgets of a page. They show what they are given and say what the user did, and they decide nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from bokeh.layouts import column, row
from bokeh.models import InlineStyleSheet, widgets

from propto.errors import ProptoError
from propto.explorer.best_groups import BEST
from propto.explorer.bridge import resource
from propto.explorer.canvas import Canvas, html_box, inert
from propto.explorer.knobs import Knob, literal
from propto.explorer.lesson import GIVEN, PASTED, SIMULATED, UPLOADED, Position, Setup
from propto.explorer.loading import SUFFIXES, TEXT_SUFFIXES
from propto.explorer.scenes import VIEWS, Scene, offered
from propto.explorer.study import Study
from propto.views.figures.chart import shortened
from propto.views.report import preformatted, stylesheet
from propto.views.tables import escaped

_STRETCH: dict[str, Any] = {"sizing_mode": "stretch_width"}
_UPLOAD = f'<label class="upload">Upload a file<input type="file" accept="{",".join(SUFFIXES)}"></label>'
_STALE = "<p class='stale'>The results in grey are out of date.</p>"


class Actions(Protocol):
    """What a user can do."""

    def choose(self, name: str) -> None: ...
    def type_model(self, text: str) -> None: ...
    def paste(self, text: str) -> None: ...
    def use_data(self, **changes: Any) -> None: ...
    def slide(self, kind: str, label: str, value: float) -> None: ...
    def move(self, **changes: Any) -> None: ...
    def regenerate(self) -> None: ...
    def start_or_stop(self) -> None: ...


class Kit:
    """Makes widgets with the page's style, whose actions are not set off by the page's own changes to them."""

    def __init__(self) -> None:
        self.style = InlineStyleSheet(css=stylesheet() + resource("page.css"))
        self._is_showing = False

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._is_showing = True
        try:
            yield
        finally:
            self._is_showing = False

    def styled(self, widget: Any, *names: str) -> Any:
        widget.update(css_classes=list(names), stylesheets=[self.style])
        return widget

    def when(self, widget: Any, attribute: str, action: Callable[[Any], None]) -> Any:
        widget.on_change(attribute, lambda attr, old, new: None if self._is_showing else action(new))
        return widget

    def box(self, *names: str, text: str = "") -> Any:
        return self.styled(html_box(text=text), *names)

    def area(self, name: str, action: Callable[[str], None], placeholder: str = "") -> Any:
        area = widgets.TextAreaInput(rows=3, max_length=None, placeholder=placeholder, **_STRETCH)
        return self.when(self.styled(area, name), "value_input", action)

    def select(self, name: str, action: Callable[[str], None], **options: Any) -> Any:
        return self.when(self.styled(widgets.Select(**options), name), "value", action)


def _button(label: str, action: Callable[[], None]) -> Any:
    button = widgets.Button(label=label, width=110, visible=False)
    button.on_click(action)
    return button


def _fill(area: Any, text: str) -> None:
    """What has just been typed is not sent back, since more may have been typed by now."""
    if area.value_input != text:
        area.update(value=text, value_input=text)


class _Choice:
    """A row of buttons, of which one is down. It is hidden if it offers no choice."""

    def __init__(self, kit: Kit, name: str, action: Callable[[str], None]) -> None:
        self._values: list[str] = []
        self.layout = kit.styled(widgets.RadioButtonGroup(visible=False), name)
        kit.when(self.layout, "active", lambda place: action(self._values[min(place, len(self._values) - 1)]))

    def show(self, labels: Mapping[str, str], chosen: str) -> None:
        self._values = list(labels)
        self.layout.update(labels=[*labels.values()], active=self._values.index(chosen), visible=len(labels) > 1)


class _Sliders:
    """Those for one field of a `Position`. They are made again only if they must be, since that would end a drag."""

    def __init__(self, kit: Kit, actions: Actions, kind: str, layout: Any) -> None:
        self._kit, self._actions, self._kind, self.layout = kit, actions, kind, layout
        self._knobs: Sequence[Knob] = ()
        self._stops: list[dict[str, float]] = []

    def show(self, knobs: Sequence[Knob], values: Mapping[str, float]) -> None:
        texts = [literal(values[knob.label]) for knob in knobs]
        is_same = [(k.label, k.title, k.stops) for k in knobs] == [(k.label, k.title, k.stops) for k in self._knobs]
        if not is_same or any(text not in stops for text, stops in zip(texts, self._stops, strict=True)):
            self._knobs = knobs
            self._stops = [{literal(stop): stop for stop in sorted({*k.stops, values[k.label]})} for k in knobs]
            self.layout.children = [self._slider(*each) for each in zip(knobs, self._stops, texts, strict=True)]
        for slider, text in zip(self.layout.children, texts, strict=True):
            slider.value = text
        self.layout.visible = bool(knobs)

    def _slider(self, knob: Knob, stops: dict[str, float], text: str) -> Any:
        slider = widgets.CategoricalSlider(categories=list(stops), value=text, title=inert(knob.title), **_STRETCH)
        self._kit.styled(slider, "slider").disabled = len(stops) < 2
        return self._kit.when(slider, "value", lambda stop: self._actions.slide(self._kind, knob.label, stops[stop]))


class Inputs:
    """The model and the data."""

    def __init__(self, kit: Kit, actions: Actions, encodings: list[str]) -> None:
        self._examples = kit.select("examples", actions.choose, **_STRETCH)
        self._text = kit.area("model", actions.type_model)
        self._pasted = kit.area("pasted", actions.paste, "Paste numbers, or a table with a header.")
        self._sources = _Choice(kit, "sources", lambda source: actions.use_data(preferred=source))
        self._encoding = kit.select("encoding", lambda name: actions.use_data(encoding=name), visible=False)
        self._encoding.update(options=encodings, title="Encoding")
        self._origin = kit.box("origin")
        self._knobs, self._truths = (_Sliders(kit, actions, kind, column(**_STRETCH)) for kind in ("knobs", "truth"))
        title = "<h1>propto<small>posterior ∝ prior × likelihood</small></h1><h2>Model</h2>"
        model = kit.box("title", text=title), self._examples, self._text, self._knobs.layout
        upload = row(kit.box("upload", text=_UPLOAD), self._encoding, styles={"align-items": "end"}, **_STRETCH)
        data = self._origin, self._sources.layout, self._truths.layout, self._pasted, upload
        self.layout = kit.styled(column(*model, *data), "side")

    def show_model(
        self, names: list[str], name: str, text: str, knobs: Sequence[Knob], values: Mapping[str, float]
    ) -> None:
        self._examples.update(options=names, value=name)
        _fill(self._text, text)
        self._text.rows = text.count("\n") + 2  # for a browser that cannot size it by its content
        self._knobs.show(knobs, values)

    def show_data(self, setup: Setup, can_simulate: bool) -> None:
        _fill(self._pasted, setup.pasted)
        files = {UPLOADED: setup.upload.name if setup.upload else "", GIVEN: Path(setup.given.name).name}
        labels = {PASTED: "Pasted", SIMULATED: "Simulate"} | {key: shortened(name, 20) for key, name in files.items()}
        sources = [each for each in setup.sources if each != SIMULATED or can_simulate or each == setup.source]
        self._sources.show({source: labels[source] for source in sources}, setup.source)
        self._encoding.update(value=setup.encoding, visible=(setup.file or "").lower().endswith(TEXT_SUFFIXES))
        self._show_origin(setup, 0)
        self._truths.layout.visible = False

    def show_study(self, study: Study, position: Position) -> None:
        self._show_origin(study.setup, 0 if study.is_simulated else study.rows)
        self._truths.show(study.truths, position.truth)
        self._truths.layout.visible = _is_random(study, position)

    def _show_origin(self, setup: Setup, rows: int) -> None:
        origin = (setup.file or setup.source) + f", {rows:,} row{'s' * (rows != 1)}" * (rows > 0)
        self._origin.text = f"<h2>Data</h2><p class='quiet'>{escaped(origin)}</p>"


def _is_random(study: Study, position: Position) -> bool:
    return study.is_simulated and VIEWS[position.view].uses_data and not (study.is_coin and position.view == "One step")


def _code(heading: str, text: str) -> str:
    button = '<button class="copy">Copy</button>'
    return f"<h2>{heading}{button}</h2>" + preformatted(text.split("\n")) if text else ""


class Results:
    """A view, with its own controls."""

    def __init__(self, kit: Kit, actions: Actions) -> None:
        self._views = _Choice(kit, "views", lambda view: actions.move(view=view, frame=None))
        self._of = kit.select("of", lambda name: actions.move(of=name), width=120, visible=False)
        self._best = _Choice(kit, "best", lambda best: actions.move(best=best))
        self._refusal, self._about = kit.box("refusal"), kit.box("about")
        self._canvas = Canvas(kit.styled(html_box(), "legend"))
        self._numbers, self._code = kit.box("numbers", "result"), kit.box("code", "result")
        self._counts = _Sliders(kit, actions, "counts", row(**_STRETCH))
        self._regenerate = _button("Regenerate", actions.regenerate)
        self._animate = _button("Animate", actions.start_or_stop)
        field = widgets.TextInput(title="Estimators, with ; between them", visible=False, **_STRETCH)
        self._estimators = kit.when(kit.styled(field, "slider"), "value", lambda text: actions.move(estimators=text))
        top = row(self._views.layout, self._of, self._best.layout, **_STRETCH)
        controls = row(self._counts.layout, self._regenerate, self._animate, self._estimators, **_STRETCH)
        top, controls = kit.styled(top, "wrapping"), kit.styled(controls, "wrapping", "controls")
        picture = kit.styled(self._canvas.layout, "picture", "result")
        parts = top, self._refusal, self._about, picture, controls, self._numbers, self._code
        self.layout = kit.styled(column(*parts), "main")

    def show_controls(self, study: Study, position: Position, is_playing: bool) -> None:
        view = position.view
        self._views.show({name: name for name in offered(study)}, view)
        self._of.update(options=study.names, value=position.of, visible=len(study.names) > 1 and view != "Derivation")
        self._best.show({best: f"{word.title()} is best" for best, word in BEST.items()}, position.best)
        self._best.layout.visible = view == "One step" and bool(study.analysis.query(position.of).keys)
        self._about.text = f"<p class='quiet'>{VIEWS[view].about}</p>"
        self._counts.show(VIEWS[view].counts(study), position.counts)
        self._regenerate.visible = _is_random(study, position)
        label = "Stop" if is_playing else "Continue" if position.frame else "Animate"
        self._animate.update(label=label, visible=view == "Updating")
        self._estimators.update(value=position.estimators, visible=view == "Risk")

    def show_scene(self, scene: Scene | None) -> None:
        self._canvas.show(scene.chart if scene else None)
        self._numbers.text = scene.html if scene else ""
        python, command = scene.recipe if scene else ("", "")
        self._code.text = _code("In Python", python) + _code("As a command", command)

    def show_refusal(self, refusal: ProptoError | None) -> None:
        words = preformatted(str(refusal).split("\n"), "refusal") + _STALE * bool(self._numbers.text)
        self._refusal.update(text=f"<div role='alert'>{words}</div>" if refusal else "", visible=bool(refusal))
