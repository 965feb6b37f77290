"""One piece of a parameter's density: a kernel between two bounds, integrated by formula or by quadrature."""

from __future__ import annotations

from propto.algebra.node import Expr
from propto.algebra.program import Program
from propto.caching import cached_property
from propto.engines.conjugate.scalar import inputs_of, log_mass_of
from propto.engines.non_centring import NonCentring, non_centring_of
from propto.engines.quadrature.integrand import Integrand
from propto.engines.quadrature.narrow_peaks import PeakScan
from propto.kernel.forms import Form, recognise


class Span:
    """exp(log_kernel) between two bounds, on the reals or the integers."""

    def __init__(
        self,
        log_kernel: Expr,
        variable: Expr,
        lower: Expr,
        upper: Expr,
        integer: bool,
        unknowns: frozenset[str],
        sweep: PeakScan | None = None,
    ) -> None:
        self.log_kernel, self.variable, self.lower, self.upper = log_kernel, variable, lower, upper
        self.integer, self._sweep = integer, sweep
        self._unknowns = unknowns - {variable.name}
        self.form: Form | None = None if integer else recognise(log_kernel, variable, lower, upper, unknowns)

    @property
    def formula(self) -> Form | None:
        """The form, if its law has formulas. A truncated one is named, but its incomplete integrals are numerical."""
        return None if self.form is None or self.form.truncated else self.form

    @cached_property
    def integrand(self) -> Integrand:
        return Integrand(self.log_kernel, self.variable, self.lower, self.upper, self.integer, self._sweep)

    @cached_property
    def non_centring(self) -> NonCentring | None:
        return None if self.integer or self.formula else non_centring_of(self.integrand, self._unknowns)

    @cached_property
    def log_mass(self) -> Expr:
        return log_mass_of(self.formula) if self.formula else (self.non_centring or self).integrand.log_mass

    @cached_property
    def arguments(self) -> Program:
        assert self.form is not None
        return Program(inputs_of(self.form))

    @cached_property
    def conditions(self) -> Program:
        """Numbers that are all above 0 if the form is proper."""
        assert self.form is not None
        return Program(self.form.positive)
