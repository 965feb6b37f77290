"""Which categories a vector of probabilities has, and the likelihoods of labels, codes and counts."""

from collections.abc import Sequence
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import ZERO, call, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.printing import number_text
from propto.families.formulas import lgamma, times_ln
from propto.language import limits
from propto.language.syntax import Call, Name
from propto.model.distributions import ordinal, signatures
from propto.model.distributions.pieces import is_integer
from propto.model.expressions import listed
from propto.model.known_bounds import number
from propto.model.roles import Roles
from propto.model.scope import Scope


class Categories(NamedTuple):
    labels: tuple[str, ...]  # empty if they are only numbered
    size: int | None
    because: str  # where the size came from, or else how to give it


def _found(node: Call, labels: set[str]) -> tuple[str, ...]:
    if len(labels) > limits.SIZE:
        raise node.place.error(f"the data have {len(labels):,} labels, but there may be at most {limits.SIZE:,}.")
    return tuple(sorted(labels))


def labels_key(variable: str) -> str:
    """The name under which a model keeps an observed variable's labels, in order."""
    return f"the labels of {variable}"


def _argument_name(node: Call) -> str:
    argument = node.keywords.get("p")
    return argument.name if isinstance(argument, Name) else ""


def of_prior(name: str, roles: Roles) -> Categories:
    """As its own statement gives them, or else as do the variables whose probabilities it is."""
    node = roles.outline.calls[name]
    users = {user: each for user, each in roles.outline.calls.items() if _argument_name(each) == name}
    categorical = [user for user, each in users.items() if each.name == "Categorical" and user in roles.shapes]
    size = signatures.size_of(node)
    if labels := next(filter(None, map(signatures.labels_of, [node, *users.values()])), ()):
        because = f"labels= has {len(labels)}"
    elif labels := _found(node, {label for user in categorical for label in roles.shapes[user].labels}):
        because = f"the data have {len(labels)} labels ({listed(labels)}). To name them all, in order, add labels=[...]"
    elif size:
        return Categories((), size, f"size is {size}")
    else:
        widths = [roles.width(user) for user, each in users.items() if each.name == "Multinomial"]
        size = next(filter(None, widths), None)
        unknown = "with one number for alpha, say how many categories there are: add size= or labels=[...]."
        return Categories((), size, f"the data have {size} counts in a row" if size else unknown)
    if size not in (None, len(labels)):
        raise node.place.error(f"size is {size}, but {because}.")
    return Categories(labels, len(labels), because)


def categorical(node: Call, x: Expr, chances: Sequence[Expr], scope: Scope, roles: Roles) -> tuple[Expr, Expr, str]:
    """The log probability of a label or a code, the condition that it is one of them, and that condition's words."""
    own, inherited = signatures.labels_of(node), scope.labels.get(_argument_name(node))
    if own and inherited and own != inherited:
        raise node.place.error(f"these labels differ from those of {_argument_name(node)}: {listed(inherited)}.")
    labels = own or inherited or _found(node, set(roles.shapes[x.name].labels))
    if labels and len(labels) != len(chances):
        raise node.place.error(
            f"{'p' if 'p' in node.keywords else 'logit'} has {len(chances)} components, but {x.name} has "
            f"{len(labels)} labels ({listed(labels)}). Name one for each component, in order, with labels=[...]."
        )
    scope.labels[labels_key(x.name)] = labels
    if labels:
        matches = [build.is_label(x, label) for label in labels]
        holds, words = call("or", *matches), f"one of {listed(labels)}"
    else:
        matches, last = [call("eq", x, code) for code in range(len(chances))], len(chances) - 1
        holds = call("and", is_integer(x), call("le", 0, x), call("le", x, last))
        words = f"a whole number from 0 to {last}"
    return build.add(*[where(match, ln(p), ZERO) for match, p in zip(matches, chances, strict=True)]), holds, words


def number_categories(node: Call, name: str, scope: Scope, roles: Roles) -> None:
    """Enter the numbers that stand for an `OrderedLogistic`'s categories. Text has its positions, from 0."""
    count, scale = len(scope.vector(node.keywords["cut"])) + 1, ordinal.scale_of(node)
    if signatures.has_text_labels(node):
        labels = scope.labels[labels_key(name)] = signatures.labels_of(node)
        numbers = tuple(map(str, range(len(labels))))
    else:
        numbers = ordinal.given_numbers(node) or ordinal.numbers_in(node, name, roles.shapes[name].labels, count)
    if ordinal.values_of(scope.labels.setdefault(scale, numbers)) != ordinal.values_of(numbers):
        raise node.place.error(f"{name} shares its cutpoints with another variable, so it needs the same labels.")


def ordered(node: Call, x: Expr, values: Sequence[Expr]) -> tuple[list[Expr], str]:
    """The condition that a row is in each category of an `OrderedLogistic`, and the words for being in any."""
    if signatures.has_text_labels(node):
        labels = signatures.labels_of(node)
        return [build.is_label(x, label) for label in labels], f"one of {listed(labels)}"
    return [call("eq", x, value) for value in values], f"one of {', '.join(number_text(number(e)) for e in values)}"


def multinomial(counts: Sequence[Expr], chances: Sequence[Expr]) -> Expr:
    orders = [lgamma(build.add(*counts, 1)), *(-lgamma(count + 1) for count in counts)]
    return build.add(*orders, *map(times_ln, counts, chances))
