"""Answers for each row, and curves, from the command line."""

import io
import json

import polars as pl
import pytest
from click.testing import CliRunner

from propto.cli import main

MODEL = ["b ~ Normal(0, 1); mu = b * x; y ~ Normal(mu, 1)", "--set", "x=1,2", "--set", "y=2,5"]  # b is Normal(2, 1/6)


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)])


def test_each_row_is_printed_or_written(tmp_path):
    (new := tmp_path / "new.csv").write_text("x\n3\n-1\n")
    asked = ["predict", *MODEL, "--of", "mu", "--each", new]
    frame = pl.read_csv(io.StringIO(run(*asked).stdout))
    assert frame["mean"].to_list() == pytest.approx([6, -2])
    assert frame["sd"].to_list() == pytest.approx([3 / 6**0.5, 1 / 6**0.5])
    assert json.loads(run(*asked, "--json").stdout) == frame.to_dicts()
    assert run(*asked, "--output", tmp_path / "out.parquet").exit_code == 0
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)
    assert run(*asked, "--output", new).exit_code != 0
    assert run(*asked, "--rows", 2).exit_code != 0


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_over_draws_a_curve(command, tmp_path):
    assert run(command, *MODEL, "--of", "mu", "--over", "x", "--plot", tmp_path / "curve.svg").exit_code == 0
    assert "<svg" in (tmp_path / "curve.svg").read_text()
    assert run(command, *MODEL, "--of", "mu", "--over", "x").exit_code != 0
