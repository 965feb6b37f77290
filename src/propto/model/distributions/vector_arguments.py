"""Reading the vectors and matrices that a distribution takes, with what it requires of them."""

from collections.abc import Sequence
from itertools import combinations

from propto.algebra import build
from propto.algebra.build import ZERO, call
from propto.algebra.collect import expanded, partition
from propto.algebra.node import Expr
from propto.families.family import POSITIVE, REAL, Domain
from propto.language import limits
from propto.language.syntax import Call
from propto.model import matrices
from propto.model.distributions.correlations import CORRELATION, from_partials
from propto.model.distributions.reading import title
from propto.model.distributions.requirements import TOTAL, Check, Order
from propto.model.known_bounds import Knowledge, number
from propto.model.matrices import RegressionChain
from propto.model.scope import Scope
from propto.model.structure import Matrix, Rule


class Arguments:
    def __init__(self, node: Call, scope: Scope, known: Knowledge) -> None:
        self.node, self._scope, self._known = node, scope, known
        self._title = title(node)
        self.requirements: list[Check | Order] = []
        self.rules: list[Rule] = []  # on whole matrices, whose many entries a message does not give

    def require(self, keyword: str, values: Sequence[Expr], domain: Domain, what: str = "") -> None:
        needs, place = f"in {self._title}, {what or keyword} must be {domain.words}", self.node.keywords[keyword].place
        self.requirements += [Check(value, domain, needs, place) for value in dict.fromkeys(values)]

    def vector(self, keyword: str, size: int | None, domain: Domain, because: str) -> tuple[Expr, ...]:
        """One number is repeated. `because` says where the size came from, or else how to give it."""
        argument = self.node.keywords[keyword]
        value = self._scope.value(argument)
        if isinstance(value, Expr) and size is None:
            raise argument.place.error(because)
        values = (value,) * (size or 0) if isinstance(value, Expr) else self._scope.vector(argument)
        if size not in (None, len(values)):
            raise argument.place.error(f"{keyword} has {len(values)} components, but {because}.")
        self.require(keyword, values, domain, f"each component of {keyword}")
        return values

    def matrix(self, keyword: str) -> Matrix:
        argument = self.node.keywords[keyword]
        value = self._scope.value(argument)
        listed = () if isinstance(value, Expr) else value
        rows = tuple(tuple(e for e in row if isinstance(e, Expr)) for row in listed if isinstance(row, tuple))
        if not rows or rows != value:
            raise argument.place.error(f"{keyword} must be a matrix, such as [[1, 0.5], [0.5, 1]].")
        if widths := {len(row) for row in rows} - {len(rows)}:
            raise argument.place.error(f"{keyword} must be square, but it is {len(rows)} by {min(widths)}.")
        self.require(keyword, [entry for row in rows for entry in row], REAL, f"each entry of {keyword}")
        return rows

    def correlations(self, size: int | None) -> Matrix:
        """`corr`, which for two components may be one number."""
        argument = self.node.keywords["corr"]
        if isinstance(value := self._scope.value(argument), tuple):
            matrix = self.matrix("corr")
            self.require("corr", [row[i] for i, row in enumerate(matrix)], TOTAL, "the diagonal of corr")
            return matrix
        if size not in (None, 2):
            raise argument.place.error(f"for {size} components corr must be a matrix, such as R after R ~ LKJ(2).")
        self.require("corr", [value], CORRELATION)
        matrix, chain = from_partials(2, {(0, 1): value})
        self._scope.chains[matrix, False] = chain
        return matrix

    def _is_fixed(self, e: Expr) -> bool:
        return not self._known.involves_parameters(e) and e.free.isdisjoint(self._scope.columns)

    def multiple(self, keyword: str, matrix: Matrix, of: Matrix) -> Expr | None:
        """The factor by which the matrix is the other, if there is one."""
        factor = matrix[0][0] / of[0][0]
        if not factor.free.isdisjoint(of[0][0].free) or matrix != matrices.square(
            len(of), lambda i, j: factor * of[i][j]
        ):
            return None
        self.require(keyword, [factor], POSITIVE, f"the factor of {keyword}")
        return factor

    def chain(self, keyword: str, matrix: Matrix, precision: bool) -> RegressionChain:
        """The chain of a covariance or a precision, which must be symmetric and positive definite."""
        for (other, is_precision), chain in self._scope.chains.items():
            if is_precision == precision and (factor := self.multiple(keyword, matrix, other)):
                return chain.scaled(1 / factor if precision else factor)
        factor = partition(matrix[0][0], self._is_fixed)[1]
        rest = matrices.square(len(matrix), lambda i, j: matrix[i][j] / factor)
        if not all(self._is_fixed(entry) for row in rest for entry in row):
            return self._varying(keyword, matrix, precision)
        self.require(keyword, [factor], POSITIVE, f"the factor of {keyword}")
        chain = matrices.numeric_chain(rest, precision)
        self._insist(keyword, matrices.symmetry(rest), "symmetric")
        self._insist(keyword, call("lt", ZERO, chain.variances[0]), "positive definite")
        return chain.scaled(1 / factor if precision else factor)

    def _insist(self, keyword: str, holds: Expr, quality: str) -> None:
        needs = f"in {self._title}, {keyword} must be {quality}, and this one is not"
        if holds.free:
            self.rules.append(Rule(holds, needs, ()))
        elif not number(holds):
            raise self.node.keywords[keyword].place.error(f"{needs}.")

    def _varying(self, keyword: str, matrix: Matrix, precision: bool) -> RegressionChain:
        place, size = self.node.keywords[keyword].place, len(matrix)
        if size > limits.WRITTEN_MATRIX:
            raise place.error(
                f"a matrix whose entries vary in different ways may have at most {limits.WRITTEN_MATRIX} rows. "
                f"Write it as a parameter times a known matrix, or give it a Wishart or InverseWishart prior."
            )
        for i, j in combinations(range(size), 2):
            if expanded(matrix[i][j] - matrix[j][i]) is not ZERO:
                raise place.error(f"{keyword} must be symmetric, so write entries [{i}, {j}] and [{j}, {i}] alike.")
        chain = matrices.symbolic_chain(matrix, precision)
        pivots = [build.power(variance, -1 if precision else 1) for variance in chain.variances]
        self.require(keyword, pivots, POSITIVE, f"{keyword} must be positive definite, so each of its pivots")
        return chain
