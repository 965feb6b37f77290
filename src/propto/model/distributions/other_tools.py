"""What to write here for the formulas, functions and distributions of R, Stan, BUGS and Python."""

import re

from propto.errors import ModelError

_CURVE = "For a curve, declare f[x] ~ Smooth(sd) and write a + b * x + f[x], or write out terms such as b2 * x^2."
_FUNCTIONS = {
    "logistic Logistic inv_logit invlogit ilogit plogis sigmoid": "Write expit(x), which is 1 / (1 + exp(-x)).",
    "qlogis": "Write logit(p).",
    "pnorm normal_cdf phi invprobit": "Write Phi(x), or Phi((x - mean) / sd).",
    "qnorm inv_Phi": "Write probit(p).",
    "softmax": "For a category, write Categorical(logit=[0, a, b]). One share is exp(a) / (1 + exp(a) + exp(b)).",
    "bs ns cr rcs s te gp poly": _CURVE,
    "lag lead shift diff cumsum": "Each row is read by itself, so add this to the data as a column.",
    "scale standardize standardise zscore": "Write (x - mean(x)) / sd(x).",
    "center centre": "Write x - mean(x).",
    "std stdev": "Write sd(x).",
    "sum": "Write out the terms, or [1, 1, 1] @ b for a vector. Add a column's total to the data as a number.",
    "factor C": "For an effect of each label of a column g, declare b[g] ~ Normal(0, 1) and write b[g].",
    "I offset": "Write the expression by itself.",
    "c": "Write a list as [1, 2, 3].",
    "ln": "Write log(x).",
    "log10": "Write log(x) / log(10).",
    "log2": "Write log(x) / log(2).",
    "pow power square": "Write a power as x^2.",
    "ifelse if_else switch": "Write where(condition, a, b).",
    "step": "Write (x >= 0), which is 1 or 0.",
    "pmin fmin minimum": "Write min(a, b).",
    "pmax fmax maximum": "Write max(a, b).",
    "dot inprod dot_product": "Write X @ b.",
}
_DISTRIBUTIONS = {
    "dnorm": "Write Normal(mean, sd), as in R, or Normal(mean, precision=tau), as in BUGS and JAGS.",
    "dlnorm": "Write LogNormal(meanlog, sdlog), as in R. BUGS and JAGS take a precision, 1 / sdlog^2.",
    "dt": "Write StudentT(df, loc, scale). BUGS and JAGS take (loc, 1 / scale^2, df).",
    "dbin dbinom": "Write Binomial(n, p), with the trials first.",
    "dbern": "Write Bernoulli(p).",
    "dpois": "Write Poisson(rate).",
    "dgamma": "Write Gamma(shape, rate).",
    "dexp": "Write Exponential(rate).",
    "dbeta": "Write Beta(alpha, beta).",
    "dunif": "Write Uniform(lower, upper).",
    "dcat": "Write Categorical(p). Its codes start at 0.",
    "dweib dweibull": "Write Weibull(shape, scale), as in R. BUGS and JAGS take scale^-shape.",
    "std_normal": "Write Normal(0, 1).",
    "bernoulli_logit": "Write Bernoulli(logit=eta).",
    "binomial_logit": "Write Binomial(n, logit=eta).",
    "categorical_logit": "Write Categorical(logit=[0, a, b]).",
    "poisson_log": "Write Poisson(exp(eta)).",
    "neg_binomial_2": "Write NegativeBinomial(mean=mu, dispersion=phi).",
}
_INSTEAD_OF_FUNCTION = {name: advice for names, advice in _FUNCTIONS.items() for name in names.split()}
_INSTEAD_OF_DISTRIBUTION = {name: advice for names, advice in _DISTRIBUTIONS.items() for name in names.split()}

_TERMS = "log|sqrt|factor|C|I|offset|s|bs|ns|poly|scale"
_FORMULA = re.compile(
    rf"""[^~;\n]+ ~
    (?! \s* (?!(?:{_TERMS})\s*\() \w+\s*\( )  # it starts with no call but that of a term,
    (?! .* \b[A-Z]\w+\( )  # holds nothing like a distribution,
    (?= .*[^\W\d] | \s*[1.]$ )  # and has a name, or is an intercept or a dot
    [^~;\n]+""",
    re.VERBOSE,
)


def instead_of_function(name: str) -> str:
    """A sentence or two, or nothing."""
    if advice := instead_of_distribution(name):
        return f"A distribution stands after '~', and a density of your own goes in Density(...). {advice}"
    return _INSTEAD_OF_FUNCTION.get(name, "")


def instead_of_distribution(name: str) -> str:
    return _INSTEAD_OF_DISTRIBUTION.get(name, "")


def refuse_formula(text: str) -> None:
    """For text that is no model: one statement with terms where its distribution belongs is a regression formula."""
    if _FORMULA.fullmatch(text := text.strip()):
        name = text.partition("~")[2].strip()
        blank = f" If {name} is no column, pass a distribution as {name}=." if name.isidentifier() else ""
        raise ModelError(
            f"{text!r:.200} looks like a regression formula. Fit one with regress(formula, data), or 'propto regress' "
            f"on the command line. In a model, a distribution follows '~', as in y ~ Normal(a + b * x, sigma).{blank}"
        ) from None
