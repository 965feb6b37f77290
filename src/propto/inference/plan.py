"""Variable elimination: deciding, from the form of a model alone, which parameters are integrated out how and when.

Independent parts are planned apart. Dirichlet and Wishart blocks go first, then each group's parameters, then whatever
has a closed form given the rest. One parameter that is left takes quadrature. Several form a remainder, for which
`routes` chooses an engine once the data are known.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO
from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.caching import cached_property
from propto.engines.conditional import Conditional
from propto.engines.conjugate.dirichlet import dirichlet_block
from propto.engines.conjugate.gaussian import gaussian_block
from propto.engines.conjugate.wishart import Wishart
from propto.engines.step import Method, Step, least_exact
from propto.inference.elimination import ModelTerms, Pool, mixture_priors
from propto.inference.latent.structure import latent_structure
from propto.inference.normalising_constants import without_integrals
from propto.kernel.kernel import Kernel, Term, in_statistics, kernel_of
from propto.kernel.ledger import group_index
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter, Simplex, Structure
from propto.routing import Shortcut

MOST_BY_QUADRATURE = 3


@dataclass(frozen=True, eq=False)
class Plan:
    kernel: Kernel
    fixed: dict[str, Expr]  # the parameters whose prior is one point
    steps: tuple[Step, ...]  # parents first
    remainders: tuple[Pool, ...]  # of several parameters each; their method is chosen when the data are known
    constant: Expr  # the log evidence, less the masses of the remainders and of the steps with no parents
    prior_totals: dict[str, Term]  # logs of priors' normalisers, which only the evidence needs
    conditions: tuple[Term, ...]  # on the data alone: they are impossible unless each is >= 0
    whole: Pool  # before any group or shared parameter was integrated out

    @property
    def structure(self) -> Structure:
        return self.kernel.structure

    @cached_property
    def method(self) -> Method:
        """Of the steps; the remainders may need less exact ones."""
        return least_exact(self.steps)

    @property
    def depth(self) -> int:
        """How many numerical integrals lie one inside another in the steps, which is what makes them costly."""
        return max(map(nesting, self.steps), default=0)

    @property
    def is_independent(self) -> bool:
        """Whether the plan integrates each parameter, or block of them, apart from all others."""
        return not self.remainders and not any(step.parents for step in self.steps)

    @property
    def statistics_read(self) -> set[str]:
        """The names of the statistics and tables on which the steps depend."""
        nodes = {e for step in self.steps for part in step.parts for e in part.walk()}
        return {e.value.table if e.op == "sum" else e.name for e in nodes if e.op in ("sym", "at", "sum")}


def nested_in_each_group(plan: Plan) -> list[tuple[Pool, Expr]]:
    """The parts that take one integral inside another in each group, and what each has put in the plan's constant."""
    found, outer = [], {step.names[0] for step in plan.steps if step.keys and not step.parents and nesting(step) > 1}
    for pool in plan.whole.copy().apart() if outer else ():
        if pool.names & outer and _eliminate_groups(done := pool.copy(), at_any_cost=True):
            found.append((pool, build.add(*[term.value for term in done.terms])))
    return found


def plan_for(structure: Structure, group_by_group: bool = False) -> Plan:
    kernel = kernel_of(
        replace(
            structure,
            parameters=without_integrals(structure.parameters),
            observations=without_integrals(structure.observations),
        )
    )
    whole, fixed, prior_totals = pool_of(kernel)
    _eliminate_blocks(whole, kernel, fixed)
    conditions = tuple(each for each in whole.constraints if each.value.free.isdisjoint(whole.names))
    found = eliminated(replace(whole.copy(), steps=whole.steps), group_by_group=group_by_group)
    return Plan(kernel, fixed, *found, prior_totals, conditions, whole)


def eliminated(whole: Pool, *, group_by_group: bool = False) -> tuple[tuple[Step, ...], tuple[Pool, ...], Expr]:
    """A plan's steps, remainders and constant. `group_by_group` leaves nothing for the multilevel engine."""
    steps: list[Step] = []
    remainders = []
    for pool in whole.apart():
        if _eliminate_groups(pool, group_by_group):
            _eliminate_shared(pool)
            for rest in pool.apart():
                if len(rest.parameters) == 1:
                    rest.eliminate(rest.conditional(*rest.parameters.values()))
                    pool.steps += rest.steps
                else:
                    remainders.append(rest)
            steps += reversed(pool.steps)
            whole.terms += pool.terms
        else:
            remainders.append(pool)
    whole.sum_groups()
    return (*steps, *whole.steps), tuple(remainders), build.add(*[term.value for term in whole.terms])


def pool_of(kernel: Kernel) -> tuple[Pool, dict[str, Expr], dict[str, Term]]:
    fixed: dict[str, Expr] = {}
    parameters, prior_totals = {}, {}
    terms, constraints = list(kernel.terms), list(kernel.constraints)
    names = frozenset(parameter.name for parameter in kernel.structure.parameters)
    joint = {name for each in kernel.structure.joints for name in each.names}

    def settled(e: Expr) -> Expr:
        return build.substitute(e, fixed) if fixed else e

    for parameter in map(in_statistics, kernel.structure.parameters):
        if parameter.of:
            parameters[parameter.name] = parameter
            continue
        first, *others = pieces = tuple(
            Piece(p.kind, *map(settled, (p.log_weight, p.log_density, p.lower, p.upper, p.log_total)))
            for p in parameter.pieces
        )
        constraints += [Term(constraint, parameter.keys) for constraint in parameter.constraints]
        if first.kind == "atom" and not others and not parameter.keys:
            fixed[parameter.name] = first.lower
            continue
        process = parameter.process and replace(parameter.process, sd=settled(parameter.process.sd))
        parameters[parameter.name] = replace(parameter, pieces=pieces, process=process)
        for place, piece in enumerate(pieces):
            if piece.log_total is not ZERO and piece.log_total.free.isdisjoint(
                {*names, group_index(parameter.keys).name}
            ):
                prior_totals[f"{parameter.name} {place}" if others else parameter.name] = Term(
                    piece.log_total, parameter.keys
                )
        if not others and parameter.name not in joint and not parameter.is_smooth:
            log_total = ZERO if parameter.name in prior_totals else first.log_total
            terms.append(Term(first.log_density - log_total, parameter.keys))
    terms, constraints = ([Term(settled(t.value), t.keys) for t in each] for each in (terms, constraints))
    model = ModelTerms(
        (*(term.value for term in terms[: len(kernel.terms)]), *mixture_priors(parameters.values())), names
    )
    return Pool(parameters, terms, [c for c in constraints if not c.value.nonnegative], [], model), fixed, prior_totals


def is_continuous(parameter: Parameter) -> bool:
    return all(piece.kind == "continuous" for piece in parameter.pieces)


def _closed(pool: Pool, among: list[Parameter]) -> Conditional | None:
    """A conditional with formulas. Normal ones go first, since they leave the others' kernels simplest."""
    found = [step for each in among if (step := pool.conditional(each)).has_formulas and not step.is_discrete]
    return min(found, key=lambda step: (step.normal is None, step.only is None), default=None)


def innermost(pool: Pool, among: list[Parameter]) -> Conditional:
    """The best one to integrate numerically inside the others: a smooth one first, a period or a discrete one last.

    Of those that are alike, one that is in no sum over rows goes first, since the sums then stay outside its integral.
    """
    log_kernel = pool.log_kernel(pool.names)
    summed = frozenset().union(*[e.free for e in log_kernel.walk() if e.op == "sum"])

    def roughness(parameter: Parameter) -> tuple[bool, ...]:
        smooth = is_smooth(log_kernel, frozenset((parameter.name,)))
        return (
            not is_continuous(parameter),
            pool.sweep(parameter.name).is_frequency,
            not smooth,
            parameter.name in summed,
        )

    return pool.conditional(min(among, key=roughness))


def nesting(step: Step) -> int:
    return max((span.integrand.depth for span in step.spans if span.formula is None), default=0)


def _eliminate_blocks(pool: Pool, kernel: Kernel, fixed: dict[str, Expr]) -> None:
    """Vectors and matrices whose priors were kept whole go first, since no other prior depends on them."""
    for joint in kernel.structure.joints:
        if isinstance(joint, Simplex):
            prior = list(map(build.substitution(fixed), joint.alpha))
            log_kernel = pool.log_kernel(frozenset(joint.names))
            pool.eliminate(dirichlet_block(joint.components, prior, log_kernel, joint.keys, pool.names))
        else:
            pool.eliminate(Wishart(joint, [each for each in kernel.scatters if each.matrix == joint.name]))


def _eliminate_groups(pool: Pool, at_any_cost: bool) -> bool:
    """False, with the pool unchanged, if groupings cross, groups are tied, or each has too many parameters."""
    groupings = ({each.keys for each in pool.parameters.values()} | {term.keys for term in pool.terms}) - {()}
    if len(groupings) > 1 or any(each.process for each in pool.parameters.values()):
        return False
    effects = sum(bool(each.keys) for each in pool.parameters.values())
    if effects and not at_any_cost and _is_multilevel(pool, MOST_BY_QUADRATURE + (effects == 1)):
        return False
    trial, deepest = pool.copy(), 2 if all(each.keys for each in pool.parameters.values()) else 1
    while grouped := [parameter for parameter in trial.ready() if parameter.keys]:
        step = _closed(trial, grouped) or innermost(trial, grouped)
        if nesting(step) > deepest or (nesting(step) and _has_many_cutpoints(pool)):
            return False
        if not at_any_cost and nesting(step) and _is_multilevel(pool, MOST_BY_QUADRATURE):
            return False
        trial.eliminate(step)
    trial.sum_groups()
    pool.adopt(trial)
    return True


def _is_multilevel(pool: Pool, fewest_shared: int) -> bool:
    """Whether Normal effects hang from so many shared parameters that a grid over those may be slow."""
    if sum(not each.keys for each in pool.parameters.values()) < fewest_shared:
        return False
    return not isinstance(structure := latent_structure(pool), str) and structure.is_pooled


def _has_many_cutpoints(pool: Pool) -> bool:
    """Whether too many shared parameters for a grid include sorted ones, which no control variates serve.

    Each of a large sample's points would then cost an integral for every group, so the groups are sampled too.
    """
    shared = [each for each in pool.parameters.values() if not each.keys]
    floors = [each.pieces[0].lower for each in shared]
    return len(shared) > MOST_BY_QUADRATURE and any(e.op == "sym" and e.name in pool.names for e in floors)


def _eliminate_shared(pool: Pool) -> None:
    while len(pool.parameters) > 1:
        ready = pool.ready()
        constrained = frozenset().union(*[constraint.value.free for constraint in pool.constraints])
        unbounded = [
            each.name
            for each in reversed(ready)
            if [(p.kind, p.lower, p.upper) for p in each.pieces] == [("continuous", MINUS_INF, INF)]
            and each.name not in constrained
        ]
        block = partial(gaussian_block, pool.log_kernel(frozenset(unbounded)), unbounded, pool.names)
        if (step := Shortcut.GAUSSIAN_BLOCK.attempt(block) or _closed(pool, ready)) is None:
            break
        pool.eliminate(step)
    _eliminate_leaves(pool)


def _eliminate_leaves(pool: Pool) -> None:
    """Where many parameters hang from one or two others, integrate each by itself, so that none need be sampled."""
    if len(pool.parameters) <= MOST_BY_QUADRATURE:
        return
    trial = pool.copy()
    while len(trial.parameters) > 2:
        links = trial.links()
        reach = {
            each.name: len(frozenset().union(*[link for link in links if each.name in link])) for each in trial.ready()
        }
        step = trial.conditional(trial.parameters[min(reach, key=reach.__getitem__)])
        if len(step.parents) > 2 or nesting(step) > 1:
            break
        trial.eliminate(step)
    if len(trial.parameters) <= 2 and Shortcut.LEAVES.take():
        pool.adopt(trial)
