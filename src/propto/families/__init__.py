"""The named distributions, each declared once."""

from propto.families.continuous import CONTINUOUS
from propto.families.discrete import DISCRETE
from propto.families.family import Domain, Family, Spelling
from propto.families.positive import ON_A_HALF_LINE

FAMILIES: dict[str, Family] = {family.name: family for family in (*CONTINUOUS, *ON_A_HALF_LINE, *DISCRETE)}

__all__ = ["FAMILIES", "Domain", "Family", "Spelling"]
