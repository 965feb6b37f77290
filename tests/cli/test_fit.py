import json
import os
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner
from scipy import stats

import propto as pp
from propto.cli import inputs, main

COIN = "p ~ Beta(2, 2); x ~ Bernoulli(p)"
STORES = "p[store] ~ Beta(1, 1); x ~ Bernoulli(p[store])"


def fit(*arguments, **options):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)], catch_exceptions=False, **options)


def as_json(*arguments, **options):
    return json.loads(fit(*arguments, "--json", **options).stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("-.5e1", -5.0),
        ("1, ,0", [1, None, 0]),
        ("true,FALSE", [True, False]),
        ('a,"b, c",3', ["a", "b, c", "3"]),
        ("7,007", ["7", "007"]),
        ("[[1, .5], [inf, 2]]", [[1, 0.5], [float("inf"), 2]]),
        ("Summary(n=5, mean=9.1, sd=0.4)", pp.Summary(n=5, mean=9.1, sd=0.4)),
        ("print(1)", "print(1)"),
    ],
)
def test_values(text, value):
    assert inputs.read_value(text) == value


def test_json():
    found, law = as_json(COIN, "--set", "x=1,1,,0,1", "--event", "p > 0.5", "--prob", 0.8), stats.beta(5, 3)
    expected = {"mean": 0.625, "sd": law.std(), "median": law.median(), "lower": law.ppf(0.1), "upper": law.ppf(0.9)}
    assert found["parameters"] == {"p": pytest.approx(expected)}
    assert found["events"] == {"p > 0.5": pytest.approx(law.sf(0.5))}
    assert [found[key] for key in ("method", "error", "rows", "left_out")] == ["closed form", 0, 4, 1]


def test_json_without_finite_numbers():
    found = as_json("r ~ Flat(lower=0); x ~ Poisson(r)", "--set", "x=0", "--of", "1 / r")
    assert found["log_evidence"] is None
    assert found["parameters"]["1 / r"]["mean"] == "inf"


def test_a_model_file_standard_input_and_weights(tmp_path):
    (tmp_path / "coin.model").write_text(COIN, encoding="utf-8-sig")
    found = as_json(tmp_path / "coin.model", "-", "--weights", "count", input="x,count\n1,3\n0,1\n")
    assert found["parameters"]["p"]["mean"] == 0.625


def test_a_name_that_is_also_an_option():
    found = as_json("p ~ Beta(2, 2); seed ~ Bernoulli(p)", "--set", "seed=1,1,0,1")
    assert found["parameters"]["p"]["mean"] == 0.625


def test_every_group_is_written(tmp_path):
    pl.DataFrame({"store": range(30), "x": [1, 0] * 15}).write_csv(tmp_path / "in.csv")
    found = as_json(STORES, tmp_path / "in.csv", "--event", "p > 0.5", "--output", tmp_path / "out.parquet")
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert table.columns == ["store", "rows", "mean", "sd", "lower", "upper", "P(p > 0.5)"]
    assert table["P(p > 0.5)"].to_list() == pytest.approx([0.75, 0.25] * 15)
    assert [group["mean"] for group in found["groups"]["p"]] == pytest.approx([2 / 3, 1 / 3] * 15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["coin.modle"], "no file coin.modle"),
        ([COIN, "--set", "x"], "name=value"),
        ([COIN, "--set", "x=1", "--set", "x=0"], "set twice"),
        ([COIN, "--set", "x=[1,"], "Cannot read"),
        ([COIN, "--set", "x=Summary(n=2, average=1)"], "not average"),
        ([COIN, "--set", "x=1,2"], "row 2"),
        ([COIN, "--set", "x=1", "--of", "q"], "no name q"),
        ([COIN, "--set", "x=1", "--event", "p"], "needs an event"),
        ([COIN, "--set", "x=1", "--output", "out.doc"], ".parquet"),
    ],
)
def test_refusals(arguments, message):
    result = fit(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_ctrl_c_is_quiet(monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(inputs, "fitted", interrupted)
    result = fit(COIN)
    assert (result.exit_code, result.output) == (130, "")


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-v", "-m", "propto", *arguments], capture_output=True, text=True, check=True
    )
    return {line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")}


def test_imports_are_few():
    assert "click" in (modules := imported("--help"))
    assert "numpy" not in modules
    assert imported("fit", COIN, "--set", "x=1,0").isdisjoint({"polars", "sympy", "scipy.stats", "matplotlib"})


def test_a_narrow_encoding_and_a_closed_pipe():
    command = [sys.executable, "-m", "propto", "fit", "θ ~ Beta(2, 2)"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "latin-1"}, check=True)
    assert rb"\u03b8 ~ Beta" in done.stdout
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)
