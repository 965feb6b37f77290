"""The named distributions, each declared once."""

from propto.families.continuous import CONTINUOUS
from propto.families.discrete import DISCRETE
from propto.families.extremes import OF_EXTREMES
from propto.families.family import Domain, Family, Spelling
from propto.families.positive import ON_A_HALF_LINE

FAMILIES: dict[str, Family] = {each.name: each for each in (*CONTINUOUS, *ON_A_HALF_LINE, *OF_EXTREMES, *DISCRETE)}

__all__ = ["FAMILIES", "Domain", "Family", "Spelling"]
