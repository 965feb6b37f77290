"""Priors along an ordered key: `RandomWalk`, `AR1` and `Smooth`.

The first two are Markov, so each value has an ordinary Normal prior given the one before it in its copy. That one is a
view, and what the prior needs of the labels is two arrays, which `inference.processes.markov` supplies. A `Smooth` has
no density of its own: `inference.processes.smooth` writes it in a basis once the labels are known.
"""

import math
from dataclasses import replace

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO
from propto.algebra.node import Expr
from propto.families import FAMILIES
from propto.families.family import POSITIVE, Domain
from propto.language.syntax import Statement
from propto.language.writing import written_name
from propto.model.declarations import Declarations, keys_in
from propto.model.distributions.distribution import Standard
from propto.model.distributions.pieces import Piece
from propto.model.distributions.reading import title
from propto.model.distributions.requirements import Check, Order, names_in
from propto.model.structure import Parameter, Process

_DOMAINS = {"sd": POSITIVE, "rho": Domain("strictly between -1 and 1", -1, 1, open_lower=True, open_upper=True)}
_WITHOUT_DENSITY = (Piece("continuous", ZERO, build.const(math.nan), MINUS_INF, INF, ZERO),)


def declare_process(model: Declarations, statement: Statement) -> None:
    name, keys, node = statement.name, statement.keys, model.outline.calls[statement.name]
    if not keys:
        raise statement.place.error(
            f"{node.name} runs along a column of numbers or dates. Name it, as in {written_name(name, ('time',))} ~."
        )
    arguments = {keyword: model.scope.scalar(each) for keyword, each in node.keywords.items()}
    checks: list[Check | Order] = [
        Check(e, _DOMAINS[word], f"in {title(node)}, {word} must be {_DOMAINS[word].words}", node.keywords[word].place)
        for word, e in arguments.items()
    ]
    used = names_in(checks)
    if varying := sorted(used & model.scope.columns) or set(keys_in(used, model.scope.keys)) - set(keys[:-1]):
        raise statement.place.error(
            f"the arguments of {node.name} must be numbers or parameters that are the same all along {keys[-1]}, "
            f"but these vary with {min(varying)}."
        )
    symbol = model.scope.values[name] = build.symbol(name)
    model.known.parameters.add(name)
    ledger, process = model.require(statement, name, checks), Process(node.name, name, **arguments)
    previous = Parameter(build.symbol(f"{name}[#previous]"), keys, _WITHOUT_DENSITY, (), (), of=name, is_lag=True)
    pieces = _WITHOUT_DENSITY if node.name == "Smooth" else _given(symbol, previous.symbol, process)
    model.known.learn(name, pieces)
    parameter = Parameter(symbol, keys, pieces, tuple(ledger.constraints), tuple(ledger.ranges))
    model.enter(statement, replace(parameter, process=process), model.reach_of(statement, name))
    if pieces is not _WITHOUT_DENSITY:
        model.enter(statement, previous, keys)


def _given(value: Expr, previous: Expr, process: Process) -> tuple[Piece, ...]:
    gap, follows = process.arrays
    carry = follows * process.rho**gap
    variance = gap if process.kind == "RandomWalk" else ONE - follows * process.rho ** (2 * gap)
    return Standard(FAMILIES["Normal"], value, (carry * previous, process.sd * variance**0.5)).pieces
