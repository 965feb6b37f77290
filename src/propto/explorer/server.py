"""The explorer's web server, which answers only its own page on this machine."""

from __future__ import annotations

import asyncio
import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.core.validation import silence
from bokeh.core.validation.warnings import EMPTY_LAYOUT
from bokeh.resources import Resources
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.web import ErrorHandler, OutputTransform

from propto.errors import ProptoError
from propto.explorer.lesson import Setup
from propto.explorer.loading import LARGEST_UPLOAD, Copies
from propto.explorer.page import Page

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5117
_LARGEST_MESSAGE = 2 * LARGEST_UPLOAD  # base 64 adds a third
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


class _NothingFromOutside(OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers["Content-Security-Policy"] = _POLICY
        if headers.get("Content-Type", "").startswith("text/html"):
            headers["Cache-Control"] = "no-store"  # a page holds the token of its session, which expires
        for name in [name for name in headers if name.startswith("Access-Control-")]:
            del headers[name]
        return status_code, headers, chunk


class _OwnPageOnly(BokehTornado):
    """Checking Host stops a site that has pointed its own name at this machine, and checking Origin stops the rest."""

    def __init__(self, application: Application, port: int) -> None:
        self._hosts = [f"{name}:{port}" for name in (_LOOPBACK, "localhost")]
        super().__init__(
            application, extra_websocket_origins=self._hosts, websocket_max_message_size_bytes=_LARGEST_MESSAGE
        )
        self.add_transform(_NothingFromOutside)

    def resources(self, absolute_url: str | bool | None = None) -> Resources:
        """Bokeh would also send its scripts for tables, WebGL and TeX, which take as long again to load."""
        return super().resources(absolute_url).clone(components=["bokeh", "bokeh-widgets"])

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        own, headers = f"http://{request.host}", request.headers
        is_embedded = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_embedded &= headers.get("Sec-Fetch-Dest") != "document"  # following a link to it is fine
        if request.host not in self._hosts or headers.get("Origin", own) != own or is_embedded:
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)


def serve(own: Callable[[Copies], Setup] | None, port: int | None, ready: Callable[[str], None]) -> None:
    """Runs until it is interrupted. `own` makes the setup of the command line, and `ready` is given the address."""
    with tempfile.TemporaryDirectory(prefix="propto-") as folder:
        copies = Copies(Path(folder))
        with np.errstate(all="ignore"):
            setup = own(copies) if own else None
        asyncio.run(_serving(setup, _listening(port), copies, ready))


def _listening(port: int | None) -> socket.socket:
    """Port 0 is any free one. So is None, but only if the usual one, which keeps bookmarks working, is taken."""
    try:
        return socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise ProptoError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None


async def _serving(setup: Setup | None, listening: socket.socket, copies: Copies, ready: Callable[[str], None]) -> None:
    listening.setblocking(False)
    port = listening.getsockname()[1]
    settings.resources.set_value("server")
    silence(EMPTY_LAYOUT)  # a page has no sliders until it has its address

    def open_page(document: Any) -> None:
        Page(document, setup, copies)

    application = _OwnPageOnly(Application(FunctionHandler(open_page)), port)
    http = HTTPServer(application)
    http.add_socket(listening)
    BaseServer(IOLoop.current(), application, http).start()
    ready(f"http://{_LOOPBACK}:{port}/")
    await asyncio.Event().wait()
