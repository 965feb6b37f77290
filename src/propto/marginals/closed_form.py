"""Questions whose answer is a named law, although they are not about one parameter with no parents."""

from __future__ import annotations

import numpy as np

from propto import laws
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import line, separate
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.arrays import Array
from propto.engines.conditional import Conditional
from propto.engines.conjugate.scalar import inputs_of, law_of
from propto.inference.joint import Joint
from propto.kernel.forms import Form
from propto.kernel.ledger import group_index
from propto.marginals.question import Question, Variable


def direct_law(joint: Joint, question: Question) -> laws.Law | None:
    forms = {variable: form for variable in question.variables if (form := _form(variable))}
    if len(forms) != len(question.variables):
        return None
    if len(forms) == 1:
        ((variable, form),) = forms.items()
        return None if variable.step in joint.roots else _linear(joint, question, variable, form)
    normals = [v for v in forms if isinstance(v.step, Conditional) and v.step.is_standard_normal]
    gammas = [v for v, form in forms.items() if form.family == "Gamma" and form.shift is ZERO]
    if len(forms) == 2 and normals and gammas:
        return _student(joint, question, normals[0], gammas[0], forms[gammas[0]])
    return None


def _form(variable: Variable) -> Form | None:
    step = variable.step
    return step.only.formula if isinstance(step, Conditional) and step.only and not step.parents else None


def _evaluated(joint: Joint, question: Question, *expressions: Expr) -> list[Array]:
    groups = np.arange(joint.labels(question.keys).size if question.keys else 1)
    values = compiled(*expressions)({**joint.environment, group_index(question.keys).name: groups})
    return [np.broadcast_to(value, groups.shape) for value in values]


def _linear(joint: Joint, question: Question, variable: Variable, form: Form) -> laws.Law | None:
    """A multiple of one of a block's new variables, plus a number."""
    found = line(question.value, variable.names[0])
    if not found:
        return None
    slope, intercept, *inputs = _evaluated(joint, question, *found, *map(variable.own, inputs_of(form)))
    if not (np.isfinite([slope, intercept]).all() and slope.all()):
        return None
    if form.family == "Normal":
        return laws.Normal(intercept + slope * inputs[2], np.abs(slope) * inputs[3])
    law = law_of(form, *inputs)
    return law if found == (ONE, ZERO) else laws.Affine(law, intercept, slope)


def _student(joint: Joint, question: Question, normal: Variable, gamma: Variable, form: Form) -> laws.Law | None:
    """A standard normal times the root of a number over a Gamma variable, plus a number."""
    found = line(question.value, normal.names[0])
    if not found:
        return None
    assert isinstance(gamma.step, Conditional)
    variance, mean = (separate(e, frozenset(gamma.names)) for e in (found[0] ** 2, found[1]))
    if list(variance) != [gamma.own(gamma.step.variable) ** -form.power] or mean.keys() - {ONE}:
        return None
    arguments = map(gamma.own, form.arguments.values())
    factor, loc, shape, rate = _evaluated(joint, question, *variance.values(), mean.get(ONE, ZERO), *arguments)
    scale = np.sqrt(factor * rate / shape)
    return laws.StudentT(2 * shape, loc, scale) if np.isfinite([loc, scale]).all() and scale.all() else None
