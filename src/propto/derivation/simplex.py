"""A Dirichlet posterior in symbols."""

from __future__ import annotations

import sympy

from propto.algebra import build
from propto.algebra.node import Expr
from propto.derivation.families import NamedLaw, rising
from propto.derivation.problem import Setting
from propto.derivation.products import multiplied_out
from propto.derivation.symbolic import Sym
from propto.engines.conjugate.dirichlet import dirichlet_block
from propto.inference.elimination import Pool
from propto.model.structure import Simplex


class SimplexPosterior:
    """Takes the components out of the pool. Its prior is not among the pool's terms."""

    def __init__(self, simplex: Simplex, prior: list[Expr], pool: Pool, setting: Setting) -> None:
        convert, log_kernel = setting.inside, pool.log_kernel(frozenset(simplex.names))
        self.block = block = dirichlet_block(simplex.components, prior, log_kernel, simplex.keys, pool.names)
        self.name = simplex.names[0].partition("[")[0]
        self.symbols, self.prior, self.alpha = ([*map(convert, e)] for e in (simplex.components, prior, block.parts))
        count = build.add(*block.parts) - build.add(*prior)
        rows = _in_rows(count, len(prior), setting)
        self.count = convert(rows)
        self.prior_total = sympy.Add(*self.prior)
        self.total = self.prior_total + self.count
        self.law = NamedLaw(sympy.Symbol(self.name), "Dirichlet", {"alpha": sympy.Tuple(*self.alpha)})
        block.log_mass = build.rewrite(block.log_mass, {count: rows}.get)
        pool.eliminate(block)

    def expectation(self, value: Sym) -> tuple[Sym, list[Sym]] | None:
        """Of a sum of products of powers of the components, with the margins under which it exists."""
        terms, margins = [], []
        for term in sympy.Add.make_args(multiplied_out(value) if value.has(*self.symbols) else value):
            orders = []
            for symbol in self.symbols:
                term, order = term.as_coeff_exponent(symbol)
                orders.append(order)
            if term.has(*self.symbols) or not all(order.is_Rational for order in orders):
                return None
            terms.append(term * sympy.Mul(*map(rising, self.alpha, orders)) / rising(self.total, sympy.Add(*orders)))
            margins += [alpha + order for alpha, order in zip(self.alpha, orders, strict=True) if order < 0]
        return sympy.Add(*terms), margins

    def variance(self, symbol: Sym) -> Sym:
        alpha = self.alpha[self.symbols.index(symbol)]
        return alpha * (self.total - alpha) / self.total**2 / (self.total + 1)


def _in_rows(count: Expr, categories: int, setting: Setting) -> Expr:
    """Each row of labels falls in one category, so the categories' counts add up to the number of rows."""
    for sample in setting.samples:
        counts = [mark for mark, each in sample.statistics.items() if mark in count.terms and each.function.op != "sym"]
        if len(counts) == categories:
            count += sample.size - build.add(*counts)
    return count
