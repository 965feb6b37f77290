import ast
import copy
import math
import pickle
import random
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from random_expressions import BROKEN, SMOOTH, cases, defined, formula

from propto.algebra import build
from propto.algebra.build import call, const, symbol
from propto.algebra.calculus import derivative
from propto.algebra.differences import difference
from propto.algebra.enclosure import enclose
from propto.algebra.logs import ln
from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import Rows
from propto.algebra.precise import magnitude
from propto.algebra.printing import text
from propto.algebra.program import Program, evaluate

x, y, z = map(symbol, "xyz")


def close_to(value):
    return pytest.approx(float(value), rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_constructors_preserve_value(depth):
    for e, function, point, _ in cases(700, depth):
        assert evaluate(e, point) == close_to(function(point)), e


def test_logarithms_preserve_value():
    for e, function, point, _ in cases(700):
        if function(point):
            assert evaluate(ln(e), point) == close_to(math.log(abs(function(point)))), e


def test_substitution_is_composition():
    for e, function, point, rng in cases(500):
        inner, inner_function = formula(rng, 2)
        value = defined(inner_function, point)
        expected = None if value is None else defined(function, point | {"x": value, "y": point["x"]})
        if expected is not None:
            assert evaluate(build.substitute(e, {"x": inner, "y": x}), point) == close_to(expected), e


def test_substitution_leaves_columns_alone():
    rows = Rows("rows", ("x",))
    assert build.substitute(x + build.total(rows, x * y), {"x": z, "y": z}) is z + build.total(rows, x * z)


def test_one_program_gives_many_outputs_on_arrays():
    points = [point for _, _, point, _ in cases(8)]
    formulas = [formula(random.Random(seed), 3) for seed in range(200)]
    with np.errstate(all="ignore"):
        outputs = Program([e for e, _ in formulas])({name: np.array([p[name] for p in points]) for name in "xys"})
    for output, (e, function) in zip(outputs, formulas, strict=True):
        for value, point in zip(np.broadcast_to(output, len(points)), points, strict=True):
            assert defined(function, point) is None or value == close_to(function(point)), e


@pytest.mark.parametrize("names", ["x", "xs", "y"])
def test_lifting_preserves_value(names):
    for e, function, point, _ in cases(300):
        lifted = apart_from(set(names), "#")
        rest = lifted(e)
        parts = {name: evaluate(part, point) for name, part in lifted.parts.items()}
        assert evaluate(rest, parts | {name: point[name] for name in names}) == close_to(function(point)), e


def read(tree):
    """Printed text, by Python's rules of precedence, as an expression."""
    match tree:
        case ast.Constant(value):
            return const(value)
        case ast.Name(name):
            return {"pi": build.PI, "inf": build.INF}.get(name) or symbol(name)
        case ast.Call(ast.Name(name), args):
            return read(args[0]) ** 0.5 if name == "sqrt" else call("ln" if name == "log" else name, *map(read, args))
        case ast.UnaryOp(op, operand):
            return -read(operand) if isinstance(op, ast.USub) else call("not", read(operand))
        case ast.BoolOp(op, values):
            return call(type(op).__name__.lower(), *map(read, values))
        case ast.Compare(left, [op], [right]):
            return call({ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq"}[type(op)], read(left), read(right))
    method = type(tree.op).__name__.lower().replace("mult", "mul").replace("div", "truediv")
    return getattr(read(tree.left), f"__{method}__")(read(tree.right))


def test_printed_text_reads_back():
    for e, function, point, _ in cases(800, operations=SMOOTH + 2 * BROKEN):
        again = read(ast.parse(text(e).replace("^", "**"), mode="eval").body)
        assert evaluate(again, point) == close_to(function(point)), e


def test_a_label_is_printed_as_it_is():
    assert text(build.is_label(x, "a + -b") - y) == "(x == 'a + -b') - y"


def test_copies_are_the_same_object():
    e = call("expit", x / 3) + y
    assert pickle.loads(pickle.dumps(e)) is copy.deepcopy(e) is e


def test_numpy_numbers_are_exact():
    assert (const(np.int64(2**40)) ** 2).value == 2**80
    assert const(np.float64(0.1)).value == Fraction(1, 10)


def test_huge_powers_are_not_worked_out():
    assert evaluate(build.power(9, build.power(9, 9)), {}) == math.inf
    e = const(3)
    for _ in range(40):
        e = e * e
    assert e is build.INF


def test_small_differences_keep_their_digits():
    assert evaluate(build.exp(x) - 1, {"x": 1e-20}) == evaluate(ln(1 + x), {"x": 1e-20}) == 1e-20
    assert evaluate(ln(1 - call("expit", x)), {"x": 900.0}) == -900


@pytest.mark.parametrize(
    "level",
    [
        lambda e: y * e + z * e,
        lambda e: call("sin", e) * call("cos", e),
        lambda e: build.where(call("lt", e, y), e * y, e * z),
        lambda e: e * (1 - e),
        lambda e: call("logaddexp", e, call("abs", e)),
    ],
)
def test_shared_parts_are_worked_on_once(level):
    e = x
    for _ in range(36):
        e = level(e)
    moves = {"x": (y, z)}
    results = [ln(e), derivative(e, "x", True), magnitude(e), difference(e, moves), *enclose(e, moves)]
    for result in [*results, build.substitute(e, {"x": y}), apart_from({"x"}, "#")(e)]:
        assert len(list(result.walk())) < 10_000
        assert len(text(result)) < 100_000
    Program(results)


def test_any_module_may_be_imported_first_and_costs_only_numpy():
    script = """
import importlib, pkgutil, sys, propto.algebra
for module in [each.name for each in pkgutil.iter_modules(propto.algebra.__path__)]:
    for name in [name for name in sys.modules if name.startswith("propto.algebra")]:
        del sys.modules[name]
    importlib.import_module("propto.algebra." + module)
assert not {"scipy", "mpmath", "sympy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_root_of_a_term_that_is_switched_off():
    assert evaluate((x * call("lt", 0, x)) ** 0.5, {"x": -1.0}) == 0
