"""The families of a formula, each as a few lines of model text."""

from typing import Any, Literal, NamedTuple

from propto.errors import ModelError
from propto.language.syntax import near_miss


class Family(NamedTuple):
    """Its texts have names in braces, with `eta` for the linear predictor and `s` for the scale of default priors."""

    link: Literal["identity", "log", "logit"]
    quantities: dict[str, str]
    law: str
    priors: dict[str, str]
    additions: tuple[str, ...] = ("cens",)


_SIGMA = {"sigma": "Exponential(scale={s})"}
_LINEAR, _LOG, _LOGIT = {"mu": "{sum}"}, {"mu": "exp({sum})"}, {"eta": "{sum}", "mu": "expit({eta})"}
_SHAPE = {"shape": "LogNormal(1, 2)"}

FAMILIES = {
    "normal": Family("identity", _LINEAR, "Normal({mu}, {sigma})", _SIGMA, ("cens", "se")),
    "student": Family(
        "identity", _LINEAR, "StudentT({nu}, {mu}, {sigma})", _SIGMA | {"nu": "Gamma(2, rate=0.1)"}, ("cens", "se")
    ),
    "lognormal": Family(
        "log", {"eta": "{sum}", "mu": "exp({eta} + {sigma}^2 / 2)"}, "LogNormal({eta}, {sigma})", _SIGMA
    ),
    "gamma": Family("log", _LOG, "Gamma(shape={shape}, mean={mu})", _SHAPE),
    "weibull": Family(
        "log", _LOG, "Weibull({shape}, scale={mu} / gamma(1 + 1 / {shape}))", {"shape": "LogNormal(0.5, 1)"}
    ),
    "bernoulli": Family("logit", _LOGIT, "Bernoulli(logit={eta})", {}, ()),
    "binomial": Family("logit", _LOGIT, "Binomial({trials}, logit={eta})", {}, ("trials",)),
    "beta": Family("logit", _LOGIT, "Beta(mean={mu}, concentration={phi})", {"phi": "LogNormal(2, 2)"}),
    "ordinal": Family("logit", _LINEAR, "OrderedLogistic({mu}, {cut}, labels={labels})", {}, ()),
    "poisson": Family("log", _LOG, "Poisson({mu})", {}),
    "negative_binomial": Family("log", _LOG, "NegativeBinomial(mean={mu}, dispersion={shape})", _SHAPE),
}
_ALSO = {
    "gaussian": "normal",
    "t": "student",
    "studentt": "student",
    "cumulative": "ordinal",
    "negbinomial": "negative_binomial",
    "negativebinomial": "negative_binomial",
}


def family_name(given: Any) -> str:
    """Letter case and underscores do not matter, and the names in brms serve too."""
    name = str(given).lower().replace("_", "").replace("-", "")
    name = _ALSO.get(name, name)
    if name not in FAMILIES:
        raise ModelError(
            f"There is no family {given!r:.80}.{near_miss(name, FAMILIES)} There are {', '.join(FAMILIES)}."
        )
    return name
