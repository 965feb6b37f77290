"""Whom the explorer answers."""

import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from browsing import explorer
from click.testing import CliRunner

from propto.cli import main

UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}


@pytest.fixture(scope="module")
def address():
    with explorer() as running:
        yield urlsplit(running)


def get(address, path, headers):
    connection = HTTPConnection(address.hostname, address.port)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse()
    finally:
        connection.close()


def test_it_is_on_loopback_and_forbids_outside_content(address):
    assert address.hostname == "127.0.0.1"
    response = get(address, "/", {})
    assert response.status == 200 and "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("path", ["/", "/ws", "/autoload.js", "/static/js/bokeh.min.js"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example", **UPGRADE},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_other_hosts_and_origins_are_refused(address, path, headers):
    assert get(address, path, headers).status == 403


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["p ~ Beta(1"], "line 1"),
        (["p ~ Beta(1, 1); x ~ Bernoulli(p)", "-"], "give a file"),
        (["--set", "a=1"], "MODEL"),
        (["p ~ Beta(a, a); x ~ Bernoulli(p)", "--set", "aa=20"], "aa. Did you mean a?"),
        (["p ~ Beta(1, 1); k ~ Binomial(n, p)", "--set", "k=1,2"], "n has no"),
        (["--encoding", "cp1252"], "DATA"),
    ],
)
def test_bad_arguments_are_refused_before_it_starts(words, message):
    result = CliRunner().invoke(main, ["explore", "--no-browser", *words])
    assert result.exit_code == 1 and message in result.stderr


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["explore", "--no-browser", "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 1 and "--port" in result.stderr
