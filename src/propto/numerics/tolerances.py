"""How accurate answers must be, and why.

These are the tolerances at which integrals and averages stop, or are refused. A constant that only steers one
algorithm, such as a step or a count of rounds, stays beside it, and so do the pass marks of the samplers.
"""

from typing import NamedTuple

ROUNDING = 2.2e-16  # the relative spacing of floats
INDISTINCT = 4e-16  # a relative difference of two such spacings, which rounding alone may make or hide
NEGLIGIBLE_MASS = 1e-12  # may be left out of an average: it is far below every tolerance for a probability


class ErrorLimits(NamedTuple):
    tolerance: float  # refinement stops at this error
    worst: float  # if the budget ends first, an answer with more than this is refused

    def at_least(self, floor: float) -> "ErrorLimits":
        """For an average over nodes that have this error themselves."""
        return ErrorLimits(max(self.tolerance, floor), max(self.worst, floor))


# Grids gain digits quickly, so they aim beyond the six that are printed. A random or quasi-random average gains one
# digit for 10 to 100 times the work, so it aims at what a run of a few seconds can give.
PROBABILITY, RANDOM_PROBABILITY = ErrorLimits(1e-7, 3e-5), ErrorLimits(3e-5, 1e-3)
MOMENT, RANDOM_MOMENT = ErrorLimits(5e-7, 1e-4), ErrorLimits(1e-4, 3e-3)  # in sd
CONVOLUTION, RANDOM_CONVOLUTION = ErrorLimits(1e-8, 3e-5), ErrorLimits(1e-4, 1e-3)  # in the cdf of a total of counts
# A chance of being best is stated with its error, so even a rough one is of use. Each node of shared parameters costs
# a whole integral, so less is asked where there are any.
RANKING, SHARED_RANKING, RANDOM_RANKING = ErrorLimits(1e-8, 0.05), ErrorLimits(1e-6, 0.05), ErrorLimits(3e-4, 0.05)
SMOOTH = ErrorLimits(5e-3, 0.05)  # in sd, of the basis that stands in for a smooth
# A left-out row's log density, by the method of its fit. Past the worst error, the model is fitted again without it.
LEFT_OUT = {
    "closed form": ErrorLimits(2e-9, 1e-8),
    "quadrature": ErrorLimits(2e-5, 1e-4),
    "sampling": ErrorLimits(0.035, 0.05),
}

# Other answers are built on an integral in one variable, where digits are cheap. It keeps six at worst.
QUADRATURE = ErrorLimits(1e-9, 1e-6)
PANEL = 2e-11  # of the whole mass, for each panel, so that a few dozen of them stay within the tolerance above
PANEL_AROUND_INTEGRAL = 1e-9  # an integrand that holds an inner integral is itself no smoother than this
NESTED_AVERAGE = 1e-5  # where each node costs a numerical integral of its own, more digits cost too much
TABULATION = ErrorLimits(1e-8, 3e-7)  # for each panel, and in the whole mass: a table must be as good as a PROBABILITY
SHARED_PANELS = 3e-6  # in total variation between two rules, of which the finer and much better one is kept
RISK, NOISY_RISK = 1e-12, 1e-9  # relative: a risk is reported as exact, but cannot be smoother than the fits inside it
AUDIT = 1e-4  # in log density; a misfit of this size moves no mean by more than as many sd
AUDIT_PER_GROUP = 1e-8  # each group's integral is good to about a tenth of this
