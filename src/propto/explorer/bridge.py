"""What only a script in the browser can do: keep the address, size up an upload, and grey out what is not current."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from importlib.resources import files

from bokeh.document import Document
from bokeh.layouts import column
from bokeh.models.widgets import TextInput

from propto.explorer.loading import LARGEST_UPLOAD


def resource(name: str) -> str:
    return files("propto.explorer").joinpath("assets", name).read_text("utf-8")


class Bridge:
    """Texts go to and from `assets/bridge.js` as the values of hidden widgets.

    `opened` is given the address, and those of the tab's other lessons. `uploaded` is given a file's name, and its
    content unless it is too large.
    """

    def __init__(
        self,
        document: Document,
        opened: Callable[[str, list[str]], None],
        uploaded: Callable[[str, bytes | None], None],
    ) -> None:
        self._opened, self._uploaded = opened, uploaded
        self._lines = {name: TextInput(name=name) for name in ("opened", "uploaded", "address", "shelf", "state")}
        self._lines["opened"].on_change("value", self._open)
        self._lines["uploaded"].on_change("value", self._upload)
        self.layout = column(*self._lines.values(), visible=False)
        document.template = resource("page.html")  # type: ignore[assignment]  # Bokeh takes text as a page's blocks
        document.template_variables.update(script=resource("bridge.js"), largest_upload=LARGEST_UPLOAD)

    def send(self, **texts: str) -> None:
        """Any of `state`, `address`, and `shelf`: the address of a lesson that the tab is to keep but not show."""
        for name, text in texts.items():
            self._lines[name].value = text

    def _open(self, attr: str, old: str, new: str) -> None:
        address, shelf, _ = json.loads(new)
        self._opened(address, shelf)

    def _upload(self, attr: str, old: str, new: str) -> None:
        name, content, _ = json.loads(new)
        self._uploaded(name, None if content is None else base64.b64decode(content))
