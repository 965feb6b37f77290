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
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.web import ErrorHandler, OutputTransform

from propto.errors import ProptoError
from propto.explorer.examples import Setup
from propto.explorer.page import Page
from propto.explorer.study import Study

_LOOPBACK = "127.0.0.1"
_LARGEST_MESSAGE = 100 << 20
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


class _NothingFromOutside(OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers["Content-Security-Policy"] = _POLICY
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

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        own, headers = f"http://{request.host}", request.headers
        is_embedded = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_embedded &= headers.get("Sec-Fetch-Dest") != "document"  # following a link to it is fine
        if request.host not in self._hosts or headers.get("Origin", own) != own or is_embedded:
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)


def serve(setup: Setup, port: int, ready: Callable[[str], None]) -> None:
    """Runs until it is interrupted. Port 0 is any free one. `ready` is given the address."""
    with tempfile.TemporaryDirectory(prefix="propto-") as folder:
        with np.errstate(all="ignore"):
            Study(setup, Path(folder))  # a mistake on the command line is refused there
        asyncio.run(_serving(setup, port, Path(folder), ready))


async def _serving(setup: Setup, port: int, folder: Path, ready: Callable[[str], None]) -> None:
    try:
        listening = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise ProptoError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    listening.setblocking(False)
    port = listening.getsockname()[1]
    settings.resources.set_value("server")

    def open_page(document: Any) -> None:
        Page(document, setup, Path(tempfile.mkdtemp(dir=folder)))

    application = _OwnPageOnly(Application(FunctionHandler(open_page)), port)
    http = HTTPServer(application)
    http.add_socket(listening)
    BaseServer(IOLoop.current(), application, http).start()
    ready(f"http://{_LOOPBACK}:{port}/")
    await asyncio.Event().wait()
