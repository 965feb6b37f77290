"""Statements that give a distribution to a whole vector or matrix.

A Dirichlet or Wishart prior is kept whole, as a `Simplex` or a `Covariance`, while all its uses are conjugate.
Otherwise it is written in scalar parameters with ordinary priors, and its components are quantities. So is an LKJ
prior. A normal vector, like a list of correlated effects, is a chain of ordinary Normals, each given those before it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, PI, ZERO
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.families import FAMILIES, Family
from propto.families.family import COUNT, POSITIVE, REAL, Domain
from propto.language import limits
from propto.language.syntax import Statement
from propto.model import matrices
from propto.model.conjugacy import NotConjugateError
from propto.model.declarations import Declarations
from propto.model.distributions import categories, correlations, signatures
from propto.model.distributions.distribution import Distribution, WithTails
from propto.model.distributions.pieces import Piece
from propto.model.distributions.reading import Reader
from propto.model.distributions.vector_arguments import Arguments
from propto.model.expressions import Value, entries
from propto.model.matrices import RegressionChain
from propto.model.structure import Covariance, Matrix, Parameter, Scatter, Simplex

_NORMAL = FAMILIES["Normal"]


class VectorStatement:
    def __init__(self, model: Declarations, statement: Statement, condition: Expr = ONE) -> None:
        self._condition = condition
        self._model, self._statement, self._name = model, statement, statement.name
        self._node = model.outline.calls[statement.name]
        self.arguments = Arguments(self._node, model.scope, model.known)
        self.scatter: Scatter | None = None

    def declare(self) -> None:
        """Enter the parameters of a prior."""
        if self._node.name == "Multinomial":
            raise self._node.place.error(
                f"Multinomial is for observed counts, but the data do not supply {self._name}."
            )
        declare = {"Dirichlet": self._dirichlet, "MvNormal": self._normal_prior, "LKJ": self._lkj}
        self._model.scope.values[self._name] = declare.get(self._node.name, self._wishart)()

    def effect(self, symbol: Expr) -> Distribution:
        """The prior of one of some correlated effects, given those before it."""
        means, keyword, matrix = self._normal_arguments(len(self._statement.among))
        if whole := self._whole_matrix(keyword, matrix):
            raise NotConjugateError(whole[0].name)
        chain = self._chain(keyword, matrix)
        self._settle()
        earlier = [self._model.parameters[each.name].symbol for each in self._statement.earlier]
        arguments = chain.mean_given(earlier, means), chain.variances[len(earlier)] ** 0.5
        law = self._model.distributions[symbol.name] = WithTails(_NORMAL, symbol, arguments)
        return law

    def log_density(self, x: Sequence[Expr]) -> Expr:
        """Of an observed row."""
        if self._node.name == "Multinomial":
            return self._multinomial(x)
        means, keyword, matrix = self._normal_arguments(len(x))
        if whole := self._whole_matrix(keyword, matrix):
            return self._scattered(x, means, *whole)
        chain = self._chain(keyword, matrix)
        self._settle()
        normal = _NORMAL.log_density
        return build.add(*[normal(x[i], chain.mean_given(x[:i], means), v**0.5) for i, v in enumerate(chain.variances)])

    def _multinomial(self, counts: Sequence[Expr]) -> Expr:
        reader = Reader(self._model.scope, ZERO, observed=True)
        chances = reader.probabilities(self._node, "p")
        if len(chances) != len(counts):
            raise self._node.place.error(f"p has {len(chances)} components, but {self._name} has {len(counts)} counts.")
        self.arguments.requirements += reader.requirements
        self.arguments.require("p", counts, COUNT, "each count")
        self._settle()
        return categories.multinomial(counts, chances)

    def _settle(self) -> None:
        """Enter the requirements, before any formula meets an invalid number."""
        self._ledger = self._model.require(self._statement, self._name, self.arguments.requirements, self._condition)
        self._ledger.rules |= {rule.holds: rule for rule in self.arguments.rules}
        if self._name not in self._model.roles.shapes:
            self._reach = self._model.reach_of(self._statement, self._name)

    def _enter(self, symbol: Expr, pieces: tuple[Piece, ...]) -> Expr:
        """The first parameter takes the statement's constraints and ranges."""
        ledger = self._ledger
        parameter = Parameter(symbol, self._statement.keys, pieces, tuple(ledger.constraints), tuple(ledger.ranges))
        ledger.constraints, ledger.ranges = [], []
        self._model.known.learn(symbol.name, pieces)
        self._model.enter(self._statement, parameter, self._reach)
        return symbol

    def _scalar(self, suffix: str, family: Family, *arguments: Expr) -> Expr:
        law = WithTails(family, build.symbol(self._name + suffix, family.support(*arguments)[0] == 0), arguments)
        self._model.distributions[law.variable.name] = law
        return self._enter(law.variable, law.pieces)

    def _component(self, name: str, lower: Expr, upper: Expr) -> Expr:
        """One of a prior that is kept whole, which has no density by itself."""
        piece = Piece("continuous", ZERO, build.const(math.nan), lower, upper, ZERO)
        return self._enter(build.symbol(name, lower is ZERO), (piece,))

    def _limit(self, size: int, most: int, what: str) -> None:
        if size > most:
            raise self._node.place.error(f"{self._name} has {size} {what}, but may have at most {most}, {_AS_USED}.")

    def _dirichlet(self) -> Value:
        model, name = self._model, self._name
        labels, size, because = categories.of_prior(name, model.roles)
        alpha = self.arguments.vector("alpha", size, POSITIVE, because)
        if not 2 <= len(alpha) <= limits.SIZE:
            advice = " To name those that are not in the data, add labels=[...]." if labels else ""
            raise self._node.place.error(f"a Dirichlet needs from 2 to {limits.SIZE:,} categories.{advice}")
        self._settle()
        names = model.vectors[name] = tuple(f"{name}[{each!r}]" for each in labels or range(len(alpha)))
        model.scope.labels[name] = labels
        if name in model.whole:
            chances = tuple(self._component(each, ZERO, ONE) for each in names)
            model.joints[name] = Simplex(chances, alpha, self._statement.keys)
        else:
            self._limit(len(alpha), limits.BROKEN_SIMPLEX, "categories")
            chances = self._broken(alpha)
            model.name_quantities(self._statement, dict(zip(names, chances, strict=True)))
        model.scope.simplices.add(chances)
        return chances

    def _broken(self, alpha: Sequence[Expr]) -> tuple[Expr, ...]:
        """Each category takes an independent Beta share of what those before it have left."""
        left, chances = ONE, []
        for j in range(len(alpha) - 1):
            share = self._scalar(f".share[{j}]", FAMILIES["Beta"], alpha[j], build.add(*alpha[j + 1 :]))
            chances.append(left * share)
            left *= 1 - share
        return (*chances, left)

    def _entries(self, size: int) -> dict[str, tuple[int, int]]:
        """Name the rows of a symmetric matrix, and give the names and places in its upper triangle."""
        vectors, name = self._model.vectors, self._name
        names = [[f"{name}[{min(i, j)}, {max(i, j)}]" for j in range(size)] for i in range(size)]
        vectors[name] = tuple(f"{name}[{i}]" for i in range(size))
        vectors.update(zip(vectors[name], map(tuple, names), strict=True))
        return {names[i][j]: (i, j) for i in range(size) for j in range(i, size)}

    def _lkj(self) -> Value:
        model, size = self._model, correlations.size_of(self._name, self._model.roles)
        eta = model.scope.scalar(self._node.keywords["eta"])
        self.arguments.require("eta", [eta], POSITIVE)
        self._settle()
        partials = {
            (i, j): self._scalar(correlations.subscript(i, j), correlations.PARTIAL, eta + (size - 2 - i) / 2)
            for i, j in combinations(range(size), 2)
        }
        matrix, chain = correlations.from_partials(size, partials)
        model.scope.chains[matrix, False] = chain
        others = {name: matrix[i][j] for name, (i, j) in self._entries(size).items() if name not in model.parameters}
        model.name_quantities(self._statement, others)
        return matrix

    def _wishart(self) -> Value:
        model, name, precision = self._model, self._name, self._node.name == "Wishart"
        scale, df = self.arguments.matrix("scale"), model.scope.scalar(self._node.keywords["df"])
        size = len(scale)
        self.arguments.require("df", [df], Domain(f"above {size - 1}, its size less 1", size - 1, open_lower=True))
        chain = self.arguments.chain("scale", scale, precision)
        self._settle()
        places = self._entries(size)
        if name not in model.whole:
            self._limit(size, limits.WRITTEN_MATRIX, "rows")
            matrix = self._bartlett(df, chain, precision)
            model.name_quantities(self._statement, {each: matrix[i][j] for each, (i, j) in places.items()})
            return matrix
        if self._statement.keys or any(map(model.known.involves_parameters, [df, *entries(scale)])):
            raise NotConjugateError(name)
        symbols = {(i, j): self._component(n, ZERO if i == j else MINUS_INF, INF) for n, (i, j) in places.items()}
        matrix = matrices.square(size, lambda i, j: symbols[min(i, j), max(i, j)])
        model.joints[name] = Covariance(name, matrix, precision, df, scale)
        return matrix

    def _bartlett(self, df: Expr, prior: RegressionChain, precision: bool) -> Matrix:
        """Each link of the matrix's chain has an inverse Gamma variance, and slopes that are normal given that."""
        size, variances, slopes = len(prior.rows), [], []
        for i, spread in enumerate(prior.variances):
            shape = (df - size + i + 1) / 2
            variances.append(self._scalar(f".variance[{i}]", FAMILIES["InverseGamma"], shape, spread / 2))
            sds = [(variances[i] / each) ** 0.5 for each in prior.variances[:i]]
            row = [self._scalar(f".slope[{i}, {j}]", _NORMAL, ZERO, sd) for j, sd in enumerate(sds)]
            slopes.append((*row, *prior.rows[i][i:]))
        chain = RegressionChain(matrices.product(tuple(slopes), prior.rows), tuple(variances))
        matrix = chain.matrix(precision)
        self._model.scope.chains[matrix, precision] = chain
        return matrix

    def _normal_arguments(self, size: int | None) -> tuple[tuple[Expr, ...], str, Matrix]:
        """The means, and the matrix with its keyword. `size` is the number of components, if that is known."""
        keyword = next(each for each in ("cov", "precision", "corr") if each in self._node.keywords)
        matrix = self.arguments.correlations(size) if keyword == "corr" else self.arguments.matrix(keyword)
        if size not in (None, len(matrix)):
            raise self._node.place.error(f"{keyword} has {len(matrix)} rows, but there are {size} components.")
        return self.arguments.vector("mean", len(matrix), REAL, f"{keyword} has {len(matrix)} rows"), keyword, matrix

    def _chain(self, keyword: str, matrix: Matrix) -> RegressionChain:
        chain = self.arguments.chain(keyword, matrix, keyword == "precision")
        if keyword != "corr":
            return chain
        return chain.stretched(self.arguments.vector("sd", len(matrix), POSITIVE, f"corr has {len(matrix)} rows"))

    def _whole_matrix(self, keyword: str, matrix: Matrix) -> tuple[Covariance, Expr] | None:
        """The prior, kept whole, of which the matrix is a known multiple, and how many rows this one counts as."""
        used = frozenset().union(*[entry.free for entry in entries(matrix)])
        for joint in self._model.joints.values():
            if isinstance(joint, Covariance) and not used.isdisjoint(joint.names):
                suits = keyword == ("precision" if joint.precision else "cov")
                factor = self.arguments.multiple(keyword, matrix, joint.matrix) if suits else None
                if factor is None or self._model.known.involves_parameters(factor):
                    raise NotConjugateError(joint.name)
                return joint, factor if joint.precision else 1 / factor
        return None

    def _normal_prior(self) -> Value:
        model, (means, keyword, matrix) = self._model, self._normal_arguments(signatures.size_of(self._node))
        names = model.vectors[self._name] = tuple(f"{self._name}[{i}]" for i in range(len(means)))
        if whole := self._whole_matrix(keyword, matrix):
            joint, weight = whole
            if joint.mean or self._statement.keys or any(map(model.known.involves_parameters, means)):
                raise NotConjugateError(joint.name)
            self._settle()
            mean = tuple(self._component(each, MINUS_INF, INF) for each in names)
            model.joints[joint.name] = replace(joint, mean=mean, mean_name=self._name, centre=means, weight=weight)
            return mean
        chain = self._chain(keyword, matrix)
        self._settle()
        symbols: list[Expr] = []
        for i, variance in enumerate(chain.variances):
            symbols.append(self._scalar(f"[{i}]", _NORMAL, chain.mean_given(symbols, means), variance**0.5))
        return tuple(symbols)

    def _scattered(self, x: Sequence[Expr], means: tuple[Expr, ...], joint: Covariance, weight: Expr) -> Expr:
        """What a row adds beside its `Scatter`."""
        about_mean = means == joint.mean
        if not about_mean and any(map(self._model.known.involves_parameters, means)):
            raise NotConjugateError(joint.name)
        self._settle()
        values = tuple(x) if about_mean else tuple(value - mean for value, mean in zip(x, means, strict=True))
        self.scatter = Scatter(joint.name, values, weight, about_mean)
        return len(x) * (ln(weight) - ln(2 * PI)) / 2


_AS_USED = "because the model uses it in a way that has no closed form"
