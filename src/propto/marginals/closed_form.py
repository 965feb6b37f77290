"""Questions whose answer is a named law, although they are not about one parameter with no parents.

A linear function of normal variables is normal. If their common variance is inverse gamma, it is Student's t.
"""

from __future__ import annotations

import numpy as np

from propto import laws
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import line, separate
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.arrays import Array
from propto.engines.conjugate.scalar import inputs_of, law_of
from propto.inference.joint import Joint
from propto.kernel.forms import Form
from propto.kernel.ledger import group_index
from propto.marginals.question import Question, Variable


def _form(variable: Variable) -> Form | None:
    return None if variable.step.parents else variable.step.formula


def _evaluated(joint: Joint, question: Question, *expressions: Expr) -> list[Array]:
    groups = joint.groups(question.keys)
    values = compiled(*expressions)({**joint.environment, group_index(question.keys).name: groups})
    return [np.broadcast_to(value, groups.shape) for value in values]


def linear_law(joint: Joint, question: Question) -> laws.Law | None:
    """For a multiple of one variable that has a formula, such as a merged normal one, plus a number."""
    if len(question.variables) != 1 or (variable := question.variables[0]).step in joint.roots:
        return None
    if not ((form := _form(variable)) and (found := line(question.value, variable.names[0]))):
        return None
    slope, intercept, *inputs = _evaluated(joint, question, *found, *map(variable.own, inputs_of(form)))
    if not (np.isfinite([slope, intercept]).all() and slope.all()):
        return None
    if form.family == "Normal":
        return laws.Normal(intercept + slope * inputs[2], np.abs(slope) * inputs[3])
    law = law_of(form, *inputs)
    return law if found == (ONE, ZERO) else laws.Affine(law, intercept, slope)


def student_law(joint: Joint, question: Question) -> laws.Law | None:
    """For a standard normal times the root of a number over a Gamma variable, plus a number."""
    normals = [v for v in question.variables if v.step.is_standard_normal]
    gammas = [(v, f) for v in question.variables if (f := _form(v)) and f.family == "Gamma" and f.shift is ZERO]
    if not (len(question.variables) == 2 and normals and gammas):
        return None
    if not (found := line(question.value, normals[0].names[0])):
        return None
    gamma, form = gammas[0]
    variance, mean = (separate(e, frozenset(gamma.names)) for e in (found[0] ** 2, found[1]))
    if list(variance) != [gamma.own(gamma.step.spans[0].variable) ** -form.power] or mean.keys() - {ONE}:
        return None
    arguments = map(gamma.own, form.arguments.values())
    factor, loc, shape, rate = _evaluated(joint, question, *variance.values(), mean.get(ONE, ZERO), *arguments)
    scale = np.sqrt(factor * rate / shape)
    return laws.StudentT(2 * shape, loc, scale) if np.isfinite([loc, scale]).all() and scale.all() else None
