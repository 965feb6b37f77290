import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import propto as pp
from propto.cli import main

COIN = "p ~ Beta(2, 2); x ~ Bernoulli(p)"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.svg").write_text(COIN)
    Path("a.csv").write_text("x\n1\n0\n1\n")
    Path("sub").mkdir()
    Path("link.svg").symlink_to("a.csv")
    Path("hard.csv").hardlink_to("a.csv")
    Path("dangling").symlink_to("new.csv")
    pp.fit(COIN, x=[1]).save("state")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "fit model.svg a.csv --output a.csv",
        "fit --save a.csv model.svg a.csv",
        "fit model.svg a.csv --report model.svg",
        "fit model.svg a.csv --output sub/../a.csv",
        "fit model.svg a.csv --plot link.svg",
        "fit model.svg link.svg --report hard.csv",
        "fit model.svg a*.csv --output a.csv",
        "fit model.svg a.csv --save new.csv --output ./new.csv",
        "fit model.svg a.csv --report dangling --output new.csv",
        "update state a.csv --output a.csv",
        "update state a.csv --report state",
        "show state --report state",
        "check model.svg a.csv --of sum(x) --plot link.svg",
        "sensitivity model.svg a.csv --plot model.svg",
        "risk model.svg --rows 3 --plot model.svg",
        "consistency model.svg --plot model.svg",
    ],
)
def test_nothing_given_is_overwritten(line):
    before = contents()
    assert (run(line).exit_code, contents()) == (1, before)


def test_a_file_on_standard_input_is_kept():
    before = contents()
    with open("a.csv") as file:
        command = [sys.executable, "-m", "propto", "fit", COIN, "-", "--output", "a.csv"]
        assert subprocess.run(command, stdin=file, capture_output=True).returncode == 1
    assert contents() == before


def test_earlier_results_are_replaced():
    for _ in range(2):
        assert run("fit model.svg a*.csv --save state --output out.csv").exit_code == 0
    assert run(f"update state a.csv --output out.csv --report {os.devnull}").exit_code == 0
    assert pp.load("state")["p"].mean() == pytest.approx(6 / 10)
