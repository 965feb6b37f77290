"""Forked workers, notebooks, Windows and programs that have no terminal."""

import io
import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import click
import pytest
from matplotlib import pyplot

import propto as pp
from propto import cli, progress

COIN = "p ~ Beta(1, 1); x ~ Bernoulli(p)"
WORKERS = f"""
import json, multiprocessing, threading, time, numpy as np, polars as pl, propto as pp
from propto.algebra import node

def threaded(): return pp.fit({COIN!r}, x=np.arange(3_000_000) % 2)["p"].mean()
def summary(): return pp.fit({COIN!r}, x=[1, 0, 1]).summary()["mean"][0]
def file(): return pp.fit({COIN!r}, "coin.csv")["p"].mean()
def lazy(): return pp.fit({COIN!r}, pl.LazyFrame({{"x": [1, 0, 1]}}))["p"].mean()
def labels(): return pp.fit({COIN!r} + " if g == 'a'", x=[1, 0, 1], g=pl.Series(["a"] * 3))["p"].mean()
def attempt(job):
    try: return round(job(), 9)
    except pp.ProptoError: return None
def in_a_worker():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(attempt, [threaded, summary, file, lazy, labels]).get(60)

def interning(started):
    with node._INTERNING: started.set(), time.sleep(0.3)

threaded()
threading.Thread(target=interning, args=[started := threading.Event()]).start()
started.wait()
first = in_a_worker()
summary()
print(json.dumps([first, in_a_worker()]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn their workers")
def test_a_forked_worker_works_or_refuses(tmp_path):
    (tmp_path / "coin.csv").write_text("x\n1\n0\n1\n")
    done = subprocess.run([sys.executable, "-c", WORKERS], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout) == [[0.5, 0.6, 0.6, 0.6, 0.6], [0.5, None, None, None, None]]


@pytest.mark.parametrize(("backend", "held"), [("module://matplotlib_inline.backend_inline", False), ("qtagg", True)])
@pytest.mark.parametrize("own_axes", [False, True])
def test_a_figure_that_a_cell_has_shown_is_not_shown_again(monkeypatch, backend, held, own_axes):
    figure = pp.fit(COIN, x=[1]).plot(ax=pyplot.subplots()[1] if own_axes else None)
    assert pyplot.fignum_exists(figure.number)
    monkeypatch.setattr(pyplot, "get_backend", lambda: backend)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None  # which leaves the picture to IPython
    assert pyplot.fignum_exists(figure.number) is held
    assert len(pickle.loads(pickle.dumps(figure)).axes) == 1
    pyplot.close("all")


def test_windows_keeps_a_glob_whole_and_writes_utf8(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("x\n1\n")
    pp.fit(COIN, "*.csv")  # so that nothing is first imported as if on Windows
    redirected = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(cli, "sys", SimpleNamespace(platform="win32", stdout=redirected, stderr=None))
    monkeypatch.setattr(sys, "stdout", redirected)
    monkeypatch.setattr(sys, "argv", ["propto", "fit", COIN.replace("p", "θ"), "*.csv"])
    cli.main(standalone_mode=False)
    assert "θ ~ Beta(alpha=3, beta=1)" in redirected.buffer.getvalue().decode("utf-8")


@pytest.mark.parametrize("notebook", [False, True])
@pytest.mark.parametrize("kind", ["none", "closed", "only writes"])
def test_progress_needs_no_standard_error(monkeypatch, capsys, kind, notebook):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(progress, "_QUIET", 0.0)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", {"none": None, "closed": closed, "only writes": SimpleNamespace(write=len)}[kind])
        with progress.task():
            progress.report("counting")
    assert capsys.readouterr().out == ""
