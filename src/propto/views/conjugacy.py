"""The steps that present a conjugate family."""

from __future__ import annotations

from collections.abc import Mapping

from propto.algebra.node import Expr
from propto.derivation.symbolic import Sym
from propto.derivation.working import Working
from propto.views.derivation import Telling
from propto.views.notation import filled, letter
from propto.views.steps import Step, step, without_repeated_notes


def conjugate_steps(
    working: Working, family: str | None, updates: Mapping[str, Sym], targets: Mapping[str, Expr]
) -> list[Step]:
    telling = Telling(working)
    found = f"The {family} family has" if family else "This family has no common name, but it has"
    first, *others = (each._replace(title="Conjugate prior") for each in telling.priors())
    steps = [*telling.likelihood(), first._replace(note=f"{found} the form of the likelihood."), *others]
    for name, value in updates.items():
        steps.append(step("Update", filled("{} → {}", r"{} \to {}", letter(name), telling.write(value))))
    steps += [*telling.posterior(), *(each for target in targets.values() for each in telling.estimator(target))]
    return without_repeated_notes(steps)
