"""A correlation matrix by its canonical partial correlations: those of i and j, given the components before i.

Each may lie anywhere between -1 and 1, whatever the others are, and the matrix is still positive definite. Under
LKJ(eta) they are independent, and that of i and j is Beta(a, a) stretched over that range, with
a = eta + (size - 2 - i) / 2 (Lewandowski, Kurowicka and Joe, 2009). Those of the first row are plain correlations.
"""

from collections.abc import Iterator, Mapping

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.families import Family
from propto.families.family import Domain
from propto.families.formulas import log_beta, log_beta_cdf
from propto.language import limits
from propto.language.syntax import Items, Name, walk
from propto.model import matrices
from propto.model.distributions import signatures
from propto.model.matrices import RegressionChain
from propto.model.roles import Roles
from propto.model.structure import Matrix

CORRELATION = Domain("strictly between -1 and 1", -1, 1, open_lower=True, open_upper=True)
PARTIAL = Family(
    name="LKJ",
    spellings=(),
    support=lambda a: (-1, 1),
    log_density=lambda x, a: (a - 1) * (ln(1 + x) + ln(1 - x)) - (2 * a - 1) * ln(2 * ONE) - log_beta(a, a),
    log_cdf=lambda x, a: log_beta_cdf(a, a, (1 + x) / 2, (1 - x) / 2),
    log_sf=lambda x, a: log_beta_cdf(a, a, (1 - x) / 2, (1 + x) / 2),
    mean=lambda a: 0,
    variance=lambda a: 1 / (2 * a + 1),
    sample=lambda rng, a: 2 * rng.beta(a, a) - 1,
)


def subscript(i: int, j: int) -> str:
    """As in `[2, 3 | 0, 1]`."""
    return f"[{i}, {j} | {', '.join(map(str, range(i)))}]" if i else f"[0, {j}]"


def from_partials(size: int, partials: Mapping[tuple[int, int], Expr]) -> tuple[Matrix, RegressionChain]:
    def left(j: int, count: int) -> Expr:
        """The sd of component j, given the first few."""
        return build.mul(ONE, *[(1 - partials[k, j] ** 2) ** 0.5 for k in range(count)])

    root = matrices.square(size, lambda j, i: ZERO if i > j else partials.get((i, j), ONE) * left(j, i))
    products = matrices.gram(root, [ONE] * size)
    unit = matrices.square(size, lambda j, i: root[j][i] / root[i][i])
    chain = RegressionChain(matrices.inverse(unit), tuple(left(j, j) ** 2 for j in range(size)))
    return matrices.square(size, lambda i, j: ONE if i == j else products[i][j]), chain


def size_of(name: str, roles: Roles) -> int:
    """As its own statement gives it, or else as does the first normal vector that uses it."""
    node = roles.outline.calls[name]
    size = signatures.size_of(node) or next(filter(None, _sizes_in_use(name, roles)), None)
    if size is None:
        raise node.place.error(f"no MvNormal shows how many rows {name} has. Add size=, as in LKJ(2, size=3).")
    if not 2 <= size <= limits.WRITTEN_MATRIX:
        raise node.place.error(f"a correlation matrix needs from 2 to {limits.WRITTEN_MATRIX} rows, not {size}.")
    return size


def _sizes_in_use(name: str, roles: Roles) -> Iterator[int | None]:
    outline = roles.outline
    for user, call in outline.calls.items():
        if call.name == "MvNormal" and name in outline.needs(user):
            yield from (len(outline.statements[user].among), roles.width(user), signatures.size_of(call))
            for node in walk(*[call.keywords[keyword] for keyword in ("sd", "mean") if keyword in call.keywords]):
                if isinstance(node, Items):
                    yield len(node.items)
                elif isinstance(node, Name) and not node.indices and node.name in roles.shapes:
                    yield from roles.shapes[node.name].sizes
                elif isinstance(node, Name) and not node.indices and node.name in outline.calls:
                    yield signatures.size_of(outline.calls[node.name])
