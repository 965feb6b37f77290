"""Distributions of one variable, many at once."""

from propto.laws.affine import Affine
from propto.laws.atoms import Atoms
from propto.laws.law import Law
from propto.laws.mixture import Mixture
from propto.laws.named.beta import Beta, BetaPrime
from propto.laws.named.gamma import PowerGamma
from propto.laws.named.normal import Normal, StudentT
from propto.laws.named.truncated_exponential import PowerLaw, Ramp

__all__ = [
    "Affine",
    "Atoms",
    "Beta",
    "BetaPrime",
    "Law",
    "Mixture",
    "Normal",
    "PowerGamma",
    "PowerLaw",
    "Ramp",
    "StudentT",
]
