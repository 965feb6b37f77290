import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import propto as pp
from propto.cli import main

# The command, stopped once it has written its draft and until it is given a line.
PAUSING = """
import os, sys
from propto.cli import main

def pause(descriptor, flush=os.fsync):
    os.fsync = flush
    print("writing", file=sys.stderr, flush=True)
    sys.stdin.readline()
    flush(descriptor)

os.fsync = pause
main()
"""


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pp.fit("p ~ Beta(1, 1); k ~ Binomial(n, p)", k=3, n=10).save("coin.propto")
    return tmp_path / "coin.propto"


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def started(code, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code, "update", *arguments], text=True, **pipes)


def test_update_then_show(state):
    updated = run("update", "coin.propto", "-", "--discount", "0.5", "--batch", "one", "--json", input="k,n\n5,20\n")
    assert json.loads(updated.stdout)["parameters"]["p"]["mean"] == pytest.approx(7.5 / 27)
    assert run("show", "coin.propto", "--json").stdout == updated.stdout


@pytest.mark.parametrize(
    "arguments",
    [["--set", "k=11"], ["absent.csv"], [], ["--set", "k=1", "--of", "q"], ["--set", "k=1", "--batch", "one"]],
)
def test_a_refused_update_changes_nothing(state, arguments):
    assert run("update", "coin.propto", "--set", "k=2", "--batch", "one").exit_code == 0
    before = state.read_bytes()
    assert run("update", "coin.propto", *arguments).exit_code != 0
    assert state.read_bytes() == before


def test_updates_at_once_lose_nothing(state):
    state.with_name("link").symlink_to(state)
    with started(PAUSING, "coin.propto", "--set", "k=1") as first:
        assert first.stderr.readline() == "writing\n"
        plain = "from propto.cli import main; main()"
        with started(plain, "link", "--set", "k=2") as second, started(plain, "coin.propto", "--set", "k=4") as third:
            waiting = [each.stderr.readline() for each in (second, third)]
            first.stdin.close()
    assert all("Waiting" in line for line in waiting)
    assert first.returncode == second.returncode == third.returncode == 0
    assert pp.load(state)["p"].mean() == pytest.approx(11 / 42)


def test_an_update_killed_in_mid_write_leaves_the_file_whole_and_unlocked(state):
    before = state.read_bytes()
    with started(PAUSING, "coin.propto", "--set", "k=1", "--batch", "one") as process:
        assert process.stderr.readline() == "writing\n"
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert state.read_bytes() == before
    assert run("update", "coin.propto", "--set", "k=1", "--batch", "one").exit_code == 0
    assert pp.load(state)["p"].mean() == pytest.approx(5 / 22)
