"""The shape of the source: no circles of imports, small folders, and few tests of a step's type."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent / "src"
PATHS = sorted(ROOT.glob("propto/**/*.py"))
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in PATHS
}


def imported(tree):
    """Imports inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would be missed"
            yield from (name if (name := f"{node.module}.{a.name}") in TREES else node.module for a in node.names)


def check_circles(trees):
    TopologicalSorter({name: set(imported(tree)) for name, tree in trees.items()}).prepare()


def names_in(node):
    return {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node)}


def kinds_of_step():
    engines = [tree for name, tree in TREES.items() if not name.startswith("propto.views")]
    classes = [node for tree in engines for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    kinds = {"Step"}
    while more := {each.name for each in classes if any(names_in(base) & kinds for base in each.bases)} - kinds:
        kinds |= more
    return kinds


def type_tests(tree, kinds):
    for node in ast.walk(tree):
        is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("isinstance", "issubclass")
        tested = node.args[1] if is_call else node.cls if isinstance(node, ast.MatchClass) else None
        if tested and names_in(tested) & kinds:
            yield node.lineno


def test_no_imports_run_in_a_circle():
    check_circles(TREES)


def test_a_circle_through_a_function_is_found():
    with pytest.raises(CycleError):
        check_circles(TREES | {"propto.errors": ast.parse("def late(): from propto import forks")})


def test_no_folder_has_more_than_twenty_files():
    assert {folder: count for folder, count in Counter(path.parent for path in PATHS).items() if count > 20} == {}


def test_at_most_ten_places_ask_what_kind_a_step_is():
    kinds = kinds_of_step()
    assert len(kinds) > 5
    places = [f"{name}:{line}" for name, tree in TREES.items() for line in type_tests(tree, kinds)]
    assert len(places) <= 10, places
