"""`regress`."""

from collections.abc import Mapping
from typing import Any

from propto.api.guard import guarded
from propto.api.model import fit
from propto.api.options import without_accuracy
from propto.api.posterior import Posterior
from propto.data.files.paths import rereadable
from propto.language.tokens import tokens
from propto.regression.survey import Given
from propto.regression.text import model_text


@guarded
def formula_text(
    formula: str, data: Any, values: Mapping[str, Any], *, family: str, priors: Any, weights: Any, encoding: str
) -> str:
    """The model text that `regress` would fit."""
    names = [token.text for token in tokens(formula, formula=True)] if isinstance(formula, str) else []
    values, _ = without_accuracy(values, [*names, weights] if isinstance(weights, str) else names)
    with rereadable(data) as table:
        return model_text(formula, Given(table, values, weights, encoding), family, priors)


def regress(
    formula: str,
    data: Any = None,
    *,
    family: str = "normal",
    priors: Mapping[str, Any] | None = None,
    weights: Any = None,
    seed: int | None = None,
    encoding: str = "utf-8",
    **values: Any,
) -> Posterior:
    """The posterior of a regression, given a formula such as `y ~ x + (1 | g)` and data as `fit` takes them.

    It writes ordinary model text, which is `post.model.text`, and fits that. `priors` maps a parameter's name to text
    or a frozen SciPy distribution, in place of its default prior. The other options, with `accuracy`, are as in `fit`.

    >>> post = regress("y ~ x", x=[1, 2, 3, 4, 5], y=[2.1, 3.9, 6.2, 7.8, 10.1])
    >>> round(post["b_x"].mean(), 1)
    2.0
    """
    with rereadable(data) as table:
        text = formula_text(formula, table, values, family=family, priors=priors, weights=weights, encoding=encoding)
        return fit(text, table, weights=weights, seed=seed, encoding=encoding, **values)
