"""From statements and the shapes of the data to a `Structure`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from propto.algebra.build import ONE, substitution
from propto.errors import ModelError
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model.conjugacy import NotConjugateError, check_conjugacy
from propto.model.distributions import signatures
from propto.model.distributions.reading import Vague
from propto.model.distributions.requirements import names_in
from propto.model.expressions import entries
from propto.model.interpretation import Interpretation
from propto.model.outline import Outline
from propto.model.roles import Roles
from propto.model.structure import ColumnSummary, Covariate, Observation, Quantity, Rule, Shape, Structure


def resolve(
    statements: Sequence[Statement],
    shapes: Mapping[str, Shape],
    *,
    has_data: bool,
    columns: Sequence[str] = (),
    joints: bool = False,
) -> Structure:
    """What the model means when the data supply these names. `columns` are the table's, for messages.

    With `joints`, conjugate priors of vectors and matrices are kept whole. Otherwise every prior is a scalar one.
    """
    roles = Roles(Outline(statements, [name for name, each in shapes.items() if each.sizes]), shapes, has_data, columns)
    calls = roles.outline.calls
    model = _conjugate(
        roles, frozenset(n for n in roles.parameters if joints and calls[n].name in signatures.JOINT_PRIORS)
    )
    jeffreys = roles.outline.jeffreys
    if vague := [name for name in roles.parameters if name in jeffreys]:
        model = _with_jeffreys(model, vague)
    return _structure(model)


def _conjugate(roles: Roles, whole: frozenset[str]) -> Interpretation:
    """With as many of these priors kept whole as can be."""
    while True:
        try:
            model = _interpreted(roles, {}, whole)
            check_conjugacy(model)
        except NotConjugateError as error:
            whole -= set(error.args)
        else:
            return model


def _interpreted(roles: Roles, vague: Mapping[str, Vague], whole: frozenset[str]) -> Interpretation:
    """A first pass finds the rules, and with them the signs that let the algebra simplify in a second."""
    model = Interpretation(roles, {}, vague, whole)
    signs = _signs(model)
    return Interpretation(roles, signs, vague, whole) if signs else model


def _signs(model: Interpretation) -> dict[str, str]:
    """The data that can be taken as never negative, because every statement that uses them may insist on it."""
    found: dict[str, str] = {}
    for name, ledger in model.ledgers.items():
        observation = model.observations.get(name)
        for signed, needs in ledger.signs.items() if name not in model.roles.awaited else ():
            if not observation or observation.condition is ONE or _only_in(model, signed, observation):
                found.setdefault(signed, needs)
    return found


def _only_in(model: Interpretation, column: str, observation: Observation) -> bool:
    users = [each for each in model.observations.values() if column in each.columns]
    return column in model.scope.columns and users == [observation]


def _with_jeffreys(model: Interpretation, statements: Sequence[str]) -> Interpretation:
    """The supports come first, since the densities simplify only once the signs of the parameters are known."""
    from propto.model.distributions.jeffreys import Jeffreys

    owners = {name: statement for statement in statements for name in model.vectors.get(statement, (statement,))}
    priors = {name: Jeffreys(model, owner, name).support() for name, owner in owners.items()}
    model = _interpreted(model.roles, priors, model.whole)
    for name, owner in owners.items():
        priors[name] = priors[name]._replace(log_density=Jeffreys(model, owner, name).log_density())
    return Interpretation(model.roles, model.signs, priors, model.whole)


def _structure(model: Interpretation) -> Structure:
    summaries = summaries_of(model)
    scalars, unqueryable = (*_scalars(model), *summaries), _unqueryable(model)
    rules = [
        rule for n, ledger in model.ledgers.items() if n not in model.observations for rule in ledger.rules.values()
    ]
    by_row = [rule for rule in rules if rule.holds.free & model.scope.columns]
    rules, observations, covariates = [rule for rule in rules if rule not in by_row], [], _covariates(model)
    for name in model.roles.observed:
        observation, shared = _without_shared_rules(model.observations[name], scalars)
        observations.append(_with_covariates(observation, covariates, by_row, model))
        rules += shared
    return Structure(
        parameters=tuple(model.parameters.values()),
        observations=tuple(observations),
        quantities={name: each for name, each in model.quantities.items() if name not in unqueryable},
        scalars=scalars,
        rules=tuple({rule.holds: rule for rule in rules}.values()),
        vectors={name: each for name, each in model.vectors.items() if name not in unqueryable},
        lines=model.outline.lines(),
        distributions=model.distributions,
        symbols={**model.scope.data, **{name: each.symbol for name, each in model.parameters.items()}},
        unqueryable={name: reason for name, reason in unqueryable.items() if name not in scalars},
        by_row=_row_quantities(model, unqueryable),
        labels=model.scope.labels,
        joints=tuple(model.joints.values()),
        dates=model.scope.dates.names,
        summaries=summaries,
        covariates=covariates,
    )


def _row_quantities(model: Interpretation, unqueryable: Mapping[str, str]) -> dict[str, Quantity]:
    plain = substitution({name: each.value for name, each in model.scope.covariates.items()})
    found = {name: replace(q, value=plain(q.value)) for name, q in model.quantities.items() if name in unqueryable}
    return {name: each for name, each in found.items() if each.value.free & model.scope.columns}


def _covariates(model: Interpretation) -> dict[str, Covariate]:
    """Those whose groups some observed variable has, since its rows give their values."""
    groupings = [set(model.observations[name].keys) for name in model.roles.observed]
    for each in model.parameters.values():
        if each.columns and not any(keys.issuperset(each.keys) for keys in groupings):
            raise ModelError(
                f"The prior of {each.name} uses the column {min(each.columns)}, so some observed variable must use "
                f"{written_name(each.name, each.keys)}, and its rows must give that column."
            )
    return {n: c for n, c in model.scope.covariates.items() if any(keys.issuperset(c.keys) for keys in groupings)}


def _with_covariates(
    observation: Observation, covariates: Mapping[str, Covariate], rules: Sequence[Rule], model: Interpretation
) -> Observation:
    """It also reads the covariates of its groups, and keeps the priors' rules for them."""
    own = {name for each in covariates.values() if set(each.keys) <= set(observation.keys) for name in each.value.free}
    kept = [rule for rule in rules if rule.holds.free & model.scope.columns <= own]
    columns = *observation.columns, *sorted(own.difference(observation.columns))
    return replace(observation, columns=columns, rules=(*observation.rules, *kept)) if own else observation


def summaries_of(model: Interpretation) -> dict[str, ColumnSummary]:
    """Each after those that it uses. Without data there are none."""
    nodes, found = model.outline.summaries, {}
    in_priors = names_in(each for name in model.parameters for each in model.requirements.get(name, ()))
    for name, node in nodes.items():
        of = model.scope.scalar(node.arguments[0])
        if unknown := sorted(of.free.difference(model.scope.data)):
            raise node.place.error(
                f"{node.name} summarises a column of the data, but {unknown[0]} is a parameter. For its posterior, "
                "ask as in post['theta'].mean(). To combine components, write them out, as in (b[0] + b[1]) / 2."
            )
        if not of.free:
            raise node.place.error(f"{node.name} of one argument summarises a column, but this is a plain number.")
        if observed := [each for each in of.free if each in model.observations and model.observations[each].definition]:
            raise node.place.error(f"write {observed[0]} without backticks here.")
        if name in in_priors and not model.roles.has_data:
            raise node.place.error(f"a prior uses {name}, so it cannot be had without the data.")
        found[name] = ColumnSummary(node.name, of)
    try:
        order = TopologicalSorter({name: sorted(each.of.free & found.keys()) for name, each in found.items()})
        return {name: found[name] for name in order.static_order() if model.roles.has_data}
    except CycleError as error:
        raise nodes[error.args[1][0]].place.error(f"{error.args[1][0]} depends on itself.") from None


def _scalars(model: Interpretation) -> tuple[str, ...]:
    """The inputs with one value, and the observed scalars that other statements use."""
    mentioned = {name for used in model.outline.mentions.values() for name in used}
    symbols = [e for name in model.roles.shapes if name in mentioned for e in entries(model.scope.values[name])]
    return tuple(e.name for e in symbols if e.name not in model.scope.columns)


def _without_shared_rules(observation: Observation, scalars: Sequence[str]) -> tuple[Observation, list[Rule]]:
    """Rules on scalar inputs alone hold for the model as a whole, even if there are no rows."""
    inputs = set(scalars) - {observation.name} if observation.condition is ONE else set()
    shared = [rule for rule in observation.rules if rule.holds.free <= inputs]
    return replace(observation, rules=tuple(rule for rule in observation.rules if rule not in shared)), shared


def _unqueryable(model: Interpretation) -> dict[str, str]:
    covariates = _covariates(model)
    reasons = dict.fromkeys([*model.outline.keys, *model.roles.shapes], "is part of the data")
    reasons |= dict.fromkeys(model.observations, "is an observed variable; ask for its predictive distribution")
    for name in model.outline.statements.keys() - model.outline.calls.keys():
        used = {n for e in entries(model.scope.values[name]) for n in model.scope.by_group(name, e).free}
        unknown = [model.scope.covariates[n].value for n in used & model.scope.covariates.keys() - covariates.keys()]
        if columns := used.union(*[e.free for e in unknown]) & model.scope.columns:
            components = [each for each in (*model.quantities, *model.vectors) if each.startswith(f"{name}[")]
            reasons |= dict.fromkeys([name, *components], f"varies by row, with {min(columns)}")
        elif model.scope.dates.names[name]:
            reasons[name] = "is a date. Name its difference from another date, which is in days"
    return reasons
