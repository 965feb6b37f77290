"""What a decision may ask of a joint posterior, whichever engines made it.

- A marginal: `law_of` gives the law of an expression, `DensityTable` its density as a piecewise polynomial, and
  `RoughQuantiles` a cheap glance at a parameter. `law_of_density` and `prior_law` need no posterior.
- Rows: a `RowBatch` asks one question for many rows of inputs, for `row_summaries` or `row_means`.
  `answers_in_groups` serves rows in many groups at once.
  `law_of_average` is `law_of` for a smooth sum over many rows.
- An expectation: `Expectation` gives posterior means of expressions in the parameters and one given value.
- Draws: `draws` gives joint ones of every parameter.
- Conditioning: `Conditioning` gives weighted nodes for what some expressions depend on.
- Extension: `Conditioning.extended_by` adds a new observation, `with_parameters` the parameters of new groups,
  `with_standard_normal` some noise, and `with_atoms` a variable whose probabilities are listed.

Decisions import these names only. They see no step, engine or route. `maximum` ranks groups.
"""

from propto.marginals.routes import law_of
from propto.marginals.rows.averages import law_of_average
from propto.marginals.rows.batch import RowBatch
from propto.marginals.rows.groups import RowAnswers, answers_in_groups
from propto.marginals.rows.routes import row_means, row_summaries
from propto.queries.conditioning import Conditioning
from propto.queries.expectation import DensityTable, Expectation
from propto.queries.extension import (
    has_sampled_groups,
    law_of_density,
    prior_law,
    with_atoms,
    with_parameters,
    with_standard_normal,
)
from propto.queries.sampling import RoughQuantiles, draws

__all__ = [
    "Conditioning",
    "DensityTable",
    "Expectation",
    "RoughQuantiles",
    "RowAnswers",
    "RowBatch",
    "answers_in_groups",
    "draws",
    "has_sampled_groups",
    "law_of",
    "law_of_average",
    "law_of_density",
    "prior_law",
    "row_means",
    "row_summaries",
    "with_atoms",
    "with_parameters",
    "with_standard_normal",
]
