"""The Fisher information of one observation about one parameter, by algebra where it can be.

It is the expected square of the score. That has a formula in an exponential family, and follows from invariance if the
parameter only shifts or stretches a fixed variable.
"""

from collections.abc import Iterator

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO
from propto.algebra.calculus import derivative
from propto.algebra.collect import expanded, separate
from propto.algebra.logs import ln, log_sum
from propto.algebra.node import Expr, Intractable, Variable
from propto.model.distributions.distribution import Distribution, Standard
from propto.model.distributions.pieces import Piece
from propto.model.factoring import factored


def log_information(law: Distribution, theta: Expr) -> Expr:
    """The log of the expected square of the score, give or take terms that are free of the parameter."""
    x, name, pieces = law.variable, theta.name, law.pieces
    moving = any(name in end.free for piece in pieces for end in (piece.lower, piece.upper))
    if len(pieces) == 1 and pieces[0].kind != "atom":
        score = derivative(pieces[0].log_density, name)
        for form in () if moving else (score, build.rewrite(score, _square_multiplied_out)):
            if information := _in_exponential_family(form, x, name):
                return ln(factored(information))
        if pieces[0].kind == "continuous" and (root := _by_invariance(law, theta)):
            return 2 * ln(factored(root))
        if x.name not in score.free and score is not ZERO:
            return 2 * ln(factored(score))
    else:
        score = derivative(law.log_density, name)
    if moving:
        raise Intractable(f"the support of {x} moves with it, so its Fisher information is not defined")
    return log_sum([piece.log_weight + _log_expectation(2 * ln(score), x, piece) for piece in pieces])


def _square_multiplied_out(e: Expr) -> Expr | None:
    if e.op == "pow" and e.args[1].value == 2 and len(e.args[0].terms) == 2:
        a, b = e.args[0].terms
        return a**2 + 2 * a * b + b**2
    return None


def _in_exponential_family(score: Expr, x: Expr, name: str) -> Expr | None:
    """A score c T(x) + d has mean 0, so E T = -d / c. The slope of that is c Var T, and the information c^2 Var T."""
    parts = separate(score, frozenset((x.name,)))
    offset = factored(parts.pop(ONE, ZERO))
    slopes = [slope for slope in map(factored, parts.values()) if slope is not ZERO]
    if not slopes or any(name in feature.free for feature in parts):
        return None
    slope, *others = slopes
    if any(name in factored(other / slope).free for other in others):
        return None
    return slope * derivative(factored(-offset / slope), name)


def _by_invariance(law: Distribution, theta: Expr) -> Expr | None:
    """The root of the information, if the parameter only shifts, stretches or raises to a power a fixed variable."""
    (piece,), z = law.pieces, law.variable
    arguments = law.arguments if isinstance(law, Standard) else ()
    fixed = [argument for argument in arguments if theta.name not in argument.free]
    for a in (*[argument for argument in arguments if argument not in fixed], theta):
        slope = derivative(a, theta.name)
        for x, log_jacobian, ends, root in _changes_of_variable(z, a, fixed, piece):
            standard = expanded(build.substitute(piece.log_density, {z.name: x}) + log_jacobian)
            if all(theta.name not in e.free for e in (standard, *map(expanded, ends))):
                return slope * root
    return None


def _changes_of_variable(
    z: Expr, a: Expr, fixed: list[Expr], piece: Piece
) -> Iterator[tuple[Expr, Expr, list[Expr], Expr]]:
    """Each as x in terms of z, log dx/dz, the finite ends of the support in z, and the root of the information in a."""
    ends = [end for end in (piece.lower, piece.upper) if end not in (INF, MINUS_INF)]
    yield a + z, ZERO, [end - a for end in ends], ONE
    for centre in (ZERO, *fixed):
        yield centre + a * z, ln(a), [(end - centre) / a for end in ends], 1 / a
    if piece.lower is ZERO and piece.upper is INF:
        for scale in (ONE, *fixed):
            yield scale * build.exp(z / a), z / a - ln(a), [], 1 / a


def _log_expectation(log_value: Expr, x: Expr, piece: Piece) -> Expr:
    if piece.kind == "atom":
        return build.substitute(log_value, {x.name: piece.lower})
    variable = Variable(x.name, piece.kind == "integer")
    return build.integral(log_value + piece.log_density - piece.log_total, variable, piece.lower, piece.upper)
