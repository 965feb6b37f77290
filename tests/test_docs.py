"""Every example in the README and the manual, run in a copy of examples/."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [pytest.param(page, marks=[pytest.mark.spark] * (page.stem == "spark")) for page in PAGES]
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_python(text, names, page, line):
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), line)
    test.globs, report = names, []
    result = doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
    assert not result.failed, "".join(report)


def run_commands(text):
    """What a terminal would show is compared, so that a refusal can be an example. No output means any, and success."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, expected in COMMAND.findall(text):
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"], env=environment, capture_output=True, encoding="utf-8", timeout=300
        )
        shown = f"$ {command}\n{done.stdout}"
        assert (done.returncode != 0) == ("Error:" in expected), shown
        assert not expected.strip() or doctest.OutputChecker().check_output(expected, done.stdout, FLAGS), shown


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, request):
    names = {"spark": request.getfixturevalue("spark")} if page.stem == "spark" else {}
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block[1] == "pycon":
            run_python(block[2], names, page, text.count("\n", 0, block.start(2)))
        else:
            run_commands(block[2])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, name
