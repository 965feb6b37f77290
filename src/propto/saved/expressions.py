"""Expressions as nested lists, such as ["mul", ["number", "-1/2"], ["name", "x"]]."""

import re
from fractions import Fraction
from typing import Any

from propto.algebra import build
from propto.algebra.node import Expr
from propto.errors import ProptoError
from propto.saved.container import check, typed

# The file's vocabulary, with each operation's number of arguments. A word keeps its meaning in every release.
_ANY_NUMBER = ("add", "mul", "min", "max", "and", "or")
_WORDS = {
    1: "exp expm1 log ln sin cos atan hold logarithm lorentz expit softplus log1mexp abs sign floor not Phi log_Phi "
    "mills log_i0 bessel_ratio gamma lgamma digamma trigamma elapsed tanh probit_of_logit",
    2: "pow times logaddexp lt le eq zeta choose lpoch log_gamma_lower log_gamma_upper log1p_ratio log_skew_cdf",
    3: "where blend log_beta_lower",
}
ARITIES = {word: count for count, words in _WORDS.items() for word in words.split()}
_RATIO = re.compile(r"-?[0-9]{1,1300}(/[1-9][0-9]{0,1300})?")
_DEEPEST = 120


def encoded(e: Expr) -> list[Any]:
    match e.op:
        case "const":
            return ["number", str(e.value)]
        case "pi":
            return ["pi"]
        case "sym":
            return ["name", e.name]
        case "is":
            return ["is", e.args[0].name, e.value]
    if e.op not in ARITIES and e.op not in _ANY_NUMBER:
        raise ProptoError(f"This posterior cannot be saved, because the file format has no way to write {e}.")
    return [e.op, *map(encoded, e.args)]


def decoded(item: Any, depth: int = 0) -> Expr:
    """Built with today's constructors, so that it takes today's canonical form."""
    check(depth <= _DEEPEST, "an expression is nested too deeply")
    match item:
        case ["number", "inf" | "-inf" | "nan" as text]:
            return build.const(float(text))
        case ["number", str(text)] if _RATIO.fullmatch(text):
            return build.const(Fraction(text))
        case ["pi"]:
            return build.PI
        case ["name", str(name)]:
            return build.symbol(name)
        case ["is", str(name), str(label)]:
            return build.is_label(build.symbol(name), label)
    word, *arguments = typed(item, list, "an expression") or [None]
    is_known = type(word) is str and (word in _ANY_NUMBER or ARITIES.get(word) == len(arguments))
    check(is_known and arguments, "an expression has an unknown operation")
    return build.call(word, *[decoded(argument, depth + 1) for argument in arguments])
