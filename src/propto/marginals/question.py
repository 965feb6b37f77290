"""An expression of the parameters, reduced to as few random variables as will do.

Only the steps that the expression uses, and their ancestors, are kept. Normal variables are non-centred, as mean + sd
times a standard normal, and independent standard normals that enter through one linear form are merged into one.
"""

from __future__ import annotations

from dataclasses import dataclass

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.collect import affine_parts
from propto.algebra.node import Expr
from propto.caching import cached_property
from propto.engines.conditional import standard_normal
from propto.engines.coordinates import LEAST_SCALE, Mapped
from propto.engines.step import Pins, Step, pinned_name
from propto.errors import ProptoError
from propto.kernel.ledger import group_index


@dataclass(frozen=True)
class Variable:
    """A step as a question uses it. One that stands for each group may be pinned to one of them."""

    step: Step
    group: int | None = None
    grouped: frozenset[str] = frozenset()  # the parameters, its parents among them, that are pinned with it

    def alias(self, name: str) -> str:
        return (
            name if self.group is None or name.removesuffix("#u") not in self.grouped else pinned_name(name, self.group)
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.step.names if self.group is None else tuple(map(self.alias, self.step.names))

    @property
    def parents(self) -> frozenset[str]:
        return frozenset(map(self.alias, self.step.parents))

    @property
    def varies_by_group(self) -> bool:
        return bool(self.step.keys) and self.group is None

    def own(self, e: Expr) -> Expr:
        """One of the step's expressions, in this variable's names."""
        if self.group is None:
            return e
        renamed = {s.name: build.symbol(self.alias(s.name), s.nonnegative) for s in e.walk() if s.op == "sym"}
        renamed = {name: s for name, s in renamed.items() if s.name != name}
        index = group_index(self.step.keys).name
        return build.substitute(e, {**renamed, index: build.opaque(_Index(self.group))})

    @property
    def maps(self) -> tuple[Mapped, ...]:
        return tuple(Mapped(self.alias(m.name), *map(self.own, (m.u, m.lower, m.upper))) for m in self.step.maps)


@dataclass(frozen=True)
class _Index:
    group: int

    def __call__(self, _: object) -> int:
        return self.group


@dataclass(frozen=True)
class Question:
    value: Expr
    variables: tuple[Variable, ...]  # parents first; those that vary by group last
    keys: tuple[str, ...]  # if it has an answer for each group
    kinks: tuple[Expr, ...] = ()  # conditions at whose edges nodes must be cut, besides the value's own

    @cached_property
    def leaves(self) -> list[Variable]:
        parents = frozenset().union(*[variable.parents for variable in self.variables])
        return [variable for variable in self.variables if parents.isdisjoint(variable.names)]

    @property
    def continuous(self) -> set[str]:
        """The names of the variables that are not discrete."""
        return {name for variable in self.variables if not variable.step.is_discrete for name in variable.names}

    @property
    def dimensions(self) -> int:
        return sum(len(variable.names) for variable in self.variables)


def question_of(value: Expr, keys: tuple[str, ...], steps: tuple[Step, ...], pins: Pins) -> Question:
    """`value` holds `pinned_name`s for the groups in `pins`. Normal variables are merged wherever they add up."""
    grouped = {own: frozenset(name for each in steps if each.keys == own for name in each.names) for own, _ in pins}
    variables = []
    for step in steps:
        if whole := sorted(value.free & step.grouped.keys()):
            raise ProptoError(
                f"{whole[0]} was fitted in all its groups together, so this can be done for only one group at a time. "
                f"Name its {' and '.join(step.grouped[whole[0]])}, or work from the posterior's draws."
            )
        variables += [
            Variable(step.picked(pins)),
            *(Variable(step, group, grouped[own]) for own, group in pins if own == step.keys),
        ]
    value, variables = _standardised(value, needed_for(value, variables))
    return Question(value, tuple(sorted(variables, key=lambda variable: variable.varies_by_group)), keys)


def needed_for(value: Expr, variables: list[Variable]) -> list[Variable]:
    names, needed = value.free, []
    for variable in reversed(variables):
        if not names.isdisjoint(variable.names):
            names |= variable.parents
            needed.append(variable)
    return needed[::-1]


def _standardised(value: Expr, variables: list[Variable]) -> tuple[Expr, list[Variable]]:
    """Write normal variables, and blocks, in new variables that are independent of their parents."""
    kept: list[Variable] = []
    normals: dict[str, Variable] = {}
    numerical = {name for each in variables if each.step.method != "closed form" for name in each.step.names}
    for variable in reversed(variables):
        step, is_parent = variable.step, any(not each.parents.isdisjoint(variable.names) for each in kept)
        if step.normal and not is_parent and len(variables) > 1:
            noise = standard_normal(f"{variable.names[0]}#normal")
            mean, sd = map(variable.own, step.normal.arguments.values())
            sd += LEAST_SCALE if step.parents & numerical else 0
            value = build.substitute(value, {variable.names[0]: mean + sd * noise.variable})
            normals[noise.name] = Variable(noise)
            kept.append(normals[noise.name])
        else:
            value, steps = (step if variable.group is None else step.in_group(variable.alias, variable.own)).express(
                value
            )
            normals |= {each.names[0]: Variable(each) for each in steps if each is not step and each.is_standard_normal}
            kept += [variable if each is step else Variable(each) for each in reversed(steps)]
    value = _merged(value, frozenset(normals)) if normals else value
    return value, needed_for(value, kept[::-1])


def _merged(value: Expr, normals: frozenset[str]) -> Expr:
    """If independent standard normals enter only through one linear form, one of them can stand for all."""

    def one_sided(e: Expr) -> Expr | None:
        both = e.op in ("lt", "le", "eq") and not any(arg.free.isdisjoint(normals) for arg in e.args)
        return build.call(e.op, e.args[0] - e.args[1], ZERO) if both else None

    value = build.rewrite(value, one_sided)
    forms, merged = affine_parts(value, normals), {}
    for form, (slopes, intercept) in forms.items():
        elsewhere = {name for other, (each, _) in forms.items() if other is not form for name in each}
        own = sorted(set(slopes) - elsewhere)
        if len(own) > 1:
            spread = build.add(*[slopes[name] ** 2 for name in own]) ** 0.5
            rest = [slope * build.symbol(name) for name, slope in slopes.items() if name not in own]
            merged[form] = build.add(intercept, *rest, spread * build.symbol(own[0]))
    return build.rewrite(value, merged.get)
