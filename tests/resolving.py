"""Resolving a model from its text, and evaluating its expressions with SciPy's quadrature for the integrals."""

import numpy as np
from scipy.integrate import quad

from propto.algebra import build
from propto.algebra.program import evaluate
from propto.language import parse
from propto.model import resolve, wanted
from propto.model.structure import Shape

SCALAR, COLUMN, IN_TABLE = Shape("scalar"), Shape("column"), Shape("column", keyword=False)


def resolved(text, observed="x", **shapes):
    """Inputs and keys are columns unless `shapes` says otherwise."""
    statements = parse(text)
    names = wanted(statements)
    columns = dict.fromkeys([*names.inputs, *names.keys, *observed.split()], COLUMN)
    return resolve(statements, columns | shapes, has_data=True)


def value(e, environment):
    return evaluate(build.rewrite(e, _numerical), environment)


def _numerical(e):
    if e.op != "integral":
        return None
    names = sorted(e.args[0].free - {e.value.name})

    def one(lower, upper, *values):
        def density(x):
            return np.exp(value(e.args[0], {**dict(zip(names, values, strict=True)), e.value.name: x}))

        if e.value.integer:
            return np.log(np.sum(density(np.arange(lower, min(upper, lower + 2000) + 1))))
        return np.log(quad(density, lower, upper, epsabs=0, epsrel=1e-11)[0]) if lower < upper else -np.inf

    return build.opaque(lambda _, *args: np.vectorize(one)(*args), *e.args[1:], *map(build.symbol, names))


def log_likelihood(structure, **environment):
    """Of each row of the only observed variable, from its parts, of which exactly one must apply."""
    environment = {name: np.asarray(each, dtype=float) for name, each in environment.items()}
    (observation,) = structure.observations
    result, applied = np.nan, 0
    for part in observation.parts:
        possible = np.all(np.broadcast_arrays(True, *[value(c, environment) >= 0 for c in part.constraints]), axis=0)
        here = value(part.condition, environment) == 1
        result = np.where(here, np.where(possible, value(part.log_density, environment), -np.inf), result)
        applied = applied + here
    assert np.all(applied == 1)
    return result


def broken(structure, **environment):
    """The words of the rules that these values break."""
    rules = [*structure.rules, *[rule for each in structure.observations for rule in each.rules]]
    numbers = {name: np.float64(each) for name, each in environment.items()}
    return " | ".join(rule.needs for rule in rules if not value(rule.holds, numbers))
