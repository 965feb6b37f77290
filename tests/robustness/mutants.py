"""Valid models, changed at random in ways that mostly still parse, with odd data and odd questions.

`python tests/robustness/mutants.py FIRST LAST` tries those seeds, and lists each that takes too long, or ends in
anything but an answer or a `ProptoError`. With `formulas` after them it tries regression formulas.
"""

import random
import re
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from math import inf, nan
from typing import NamedTuple

import propto as pp

REALS, POSITIVES, COUNTS, FLAGS = [0.3, -1.2, 2.5, 0.9], [0.4, 1.7, 2.2, 6.0], [0, 3, 1, 4], [1, 0, 1, 1]
LABELS = ["A", "B", "A", "C"]
VALID = [
    ("a ~ Beta(2, 2); q = a / (1 - a); x ~ Bernoulli(a)", {"x": FLAGS}),
    ("a ~ Gamma(2, rate=1); x ~ Poisson(a * t)", {"x": COUNTS, "t": POSITIVES}),
    ("a ~ Normal(0, 2); x ~ Normal(a, sd=t)", {"x": REALS, "t": 1.5}),
    ("a ~ Normal(0, 2); x ~ Cauchy(a, 1)", {"x": REALS}),
    ("a ~ Normal(0, 2); b ~ HalfNormal(2); x ~ Normal(a, b)", {"x": REALS}),
    ("a ~ Pareto(2, 1); x ~ Uniform(0, a)", {"x": POSITIVES}),
    ("a ~ LogNormal(0, 1); x ~ Censored(Weibull(2, a), right=t)", {"x": POSITIVES, "t": FLAGS}),
    ("a ~ Gamma(2, 1); x ~ Censored(Exponential(a), until=x + t)", {"x": POSITIVES, "t": POSITIVES}),
    ("a[g] ~ Beta(1, 1); q = a['B'] - a['A']; x ~ Binomial(t, a[g])", {"x": COUNTS, "t": 5, "g": LABELS}),
    ("b ~ Gamma(2, 1); a[g] ~ Gamma(2, b); x ~ Poisson(a[g])", {"x": COUNTS, "g": LABELS}),
    ("a ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); x ~ Normal(a, 1)", {"x": REALS}),
    ("a ~ Beta(1, 1); x ~ Mixture([a, 1 - a], [Point(0), Poisson(3)])", {"x": COUNTS}),
    ("a ~ Truncated(Normal(1, 1), lower=0); x ~ Exponential(a) if t", {"x": POSITIVES, "t": FLAGS}),
    ("a ~ DiscreteUniform(1, 20); x ~ Binomial(a, 0.3)", {"x": COUNTS}),
    ("a ~ Choice([1, 2, 3], [0.2, 0.3, 0.5]); x ~ Poisson(a)", {"x": COUNTS}),
    ("a ~ Density(1 / a^2, lower=1); x ~ Gamma(2, a)", {"x": POSITIVES}),
    ("a ~ Mass(0.5^a, lower=1); x ~ Poisson(a)", {"x": COUNTS}),
    ("a ~ Jeffreys(); x ~ Poisson(a)", {"x": COUNTS}),
    ("a ~ Flat(); x ~ Laplace(a, 1)", {"x": REALS}),
    ("a ~ Normal(0, 1); x ~ Bernoulli(logit=where(g == 'A', a, -a) * t)", {"x": FLAGS, "t": REALS, "g": LABELS}),
    ("b ~ Normal(0, 3, size=2); a = b[0]; x ~ Normal([1, t] @ b, 1)", {"x": REALS, "t": POSITIVES}),
    ("b ~ Dirichlet(1); a = b['A']; x ~ Categorical(b)", {"x": LABELS}),
    ("b ~ Dirichlet([1, 2]); a = b[0]; [x, t] ~ Multinomial(b)", {"x": COUNTS, "t": FLAGS}),
    ("b ~ MvNormal(0, [[1, 0], [0, 2]]); a = b[1]; [x, t] ~ MvNormal(b, [[2, 1], [1, 2]])", {"x": REALS, "t": FLAGS}),
    ("b ~ InverseWishart(4, [[1, 0], [0, 1]]); a = b[0, 0]; [x, t] ~ MvNormal(0, b)", {"x": REALS, "t": FLAGS}),
]
NUMBERS = ["0", "1", "(-1)", "0.5", "7", "1e-9", "1e9", "1e-300", "1e300", "inf", "(-inf)", "pi", "(0/0)", "9^9^9"]
OPERANDS = [*NUMBERS, "a", "a", "b", "x", "t", "g", "q", "'A'", "[1, 2]", "[]", "true", "a[0]", "a['A']", "a[g]"]
FUNCTIONS = ["exp", "log", "log1p", "sqrt", "abs", "floor", "sin", "logit", "expit", "Phi", "gamma", "factorial", "-"]
OPERATORS = ["+", "-", "*", "*", "/", "^", "<", ">=", "==", "and", "or", "@"]
FAMILIES = [
    *("Normal(0, 1)", "LogNormal(a, 1)", "HalfCauchy(1)", "StudentT(3, a, 1)", "Gumbel(a, 1)", "Uniform(0, 1)"),
    *("LogUniform(1, 9)", "Beta(0.5, 0.5)", "BetaPrime(1, a)", "Gamma(a, 1)", "InverseGamma(1, 1)", "ChiSquared(3)"),
    *("Rayleigh(a)", "Lomax(1, 1)", "InverseGaussian(a, 1)", "VonMises(a, 2)", "Bernoulli(0.5)", "Poisson(3)"),
    *("Geometric(0.3)", "NegativeBinomial(2, a)", "BetaBinomial(9, a, 1)", "Hypergeometric(20, a, 5)", "Point(1)"),
    *("Flat(lower=0)", "Jeffreys()", "Choice([0, 1])", "Dirichlet(1)", "Categorical([0.5, 0.5])", "Point(a)"),
]
WRAPPERS = [
    *("Truncated({}, lower=0)", "Truncated({}, lower=0.5, upper=3)", "Truncated({}, upper=a)", "{} if x > 0"),
    *("Mixture([0.5, 0.5], [{}, Point(1)])", "Mixture([0, 1], [Flat(), {}])", "Censored({}, left=x < 1)"),
]
PUNCTUATION = [*"()[],;~='`#\n\\.\0é", "if", "size=2", "not"]
CELLS = [0, -1, 0.5, 1e-300, 1e300, 1e18, 2**70, 10**400, nan, inf, None, "A", "", True, 1j, b"1", [1]]
COLUMNS = [[], [None] * 4, [0] * 4, [1] * 4, [1e-200] * 4, [1e200] * 4, [[1, 2]] * 4, [[]] * 4, [1], 1, 0, "A", None]
ASKS = [("mean",), ("var",), ("mode",), ("hdi", 0.9), ("ppf", 1e-9), ("cdf", 0.5), ("logpdf", [0, 1]), ("rvs", 3)]
ROWS = {
    "x": [0, 3, 1, 4, 2, 0, 1, 5],
    "t": [*POSITIVES, 1.1, 0.2, 3.5, 0.8],
    "a": [*REALS, 1.4, -0.7, 0.1, 2.0],
    "b": [*FLAGS, 0, 0, 1, 0],
    "g": [*LABELS, "B", "B", "C", "A"],
}
FORMULAS = [
    ("a ~ t * b + g", "normal"),
    ("log(t) ~ 0 + g + I(a^2)", "normal"),
    ("a | se(t) ~ 1 + (1 | g)", "normal"),
    ("a ~ factor(b, levels=[1, 0]) + (0 + t || g)", "normal"),
    ("t ~ a", "lognormal"),
    ("t | cens(b) ~ 1", "weibull"),
    ("b ~ a - 1", "bernoulli"),
    ("x | trials(5) ~ 1", "binomial"),
    ("x ~ offset(log(t))", "poisson"),
    ("factor(g, levels=['B', 'A', 'C']) ~ 1", "ordinal"),
]
TERMS = [
    "a",
    "g",
    "x",
    "0",
    "1",
    "g:b",
    "(1 | g)",
    "(1 | g/b)",
    "(a | g)",
    "s(a)",
    "factor(t)",
    "offset(a)",
    "I(g)",
    ".",
]
SIGNS = ["+", "+", "-", "*", ":", "/", "^", "|", "||", "~"]
FORMULA_FAMILIES = ["normal", "gamma", "beta", "bernoulli", "ordinal", "poisson", "", None]
TOKEN = re.compile(r"'\w*'|[\w.]+|==|\S")
ARGUMENT = re.compile(r"(?<![\w.'])(?:\d[\d.]*|[abtx])(?![\w.'(]|(?:\[\w+\])? [~=] )")
DISTRIBUTION = re.compile(r"(?<=~ )[^;]+")


class Mutant(NamedTuple):
    text: str
    data: dict
    question: str
    ask: tuple


def expression(rng, inner):
    other = rng.choice(OPERANDS)
    return rng.choice(
        [
            other,
            rng.choice(NUMBERS),
            f"{rng.choice(FUNCTIONS)}({inner})",
            f"({inner} {rng.choice(OPERATORS)} {other})",
            f"({other} {rng.choice(OPERATORS)} {inner})",
            f"{rng.choice(['min', 'max', 'choose'])}({inner}, {other})",
            f"where({inner} > 1, {other}, {inner})",
        ]
    )


def replaced(rng, text, pattern, change):
    spots = list(pattern.finditer(text))
    if not spots:
        return text
    spot = rng.choice(spots)
    return text[: spot.start()] + change(spot[0]) + text[spot.end() :]


def garbled(rng, text):
    return replaced(rng, text, TOKEN, lambda old: rng.choice(["", old + old, rng.choice(PUNCTUATION + OPERANDS)]))


def changed_text(rng, text):
    changes = [
        *[(ARGUMENT, lambda old: expression(rng, old))] * 4,
        (DISTRIBUTION, lambda old: rng.choice(FAMILIES)),
        (DISTRIBUTION, lambda old: rng.choice(WRAPPERS).format(old)),
    ]
    return garbled(rng, text) if rng.random() < 0.1 else replaced(rng, text, *rng.choice(changes))


def changed_data(rng, data):
    name, chance = rng.choice([*data, "weights"]), rng.random()
    column = data[name] if isinstance(data.get(name), list) else POSITIVES
    if chance < 0.1:
        return {}
    return data | {name: rng.choice(COLUMNS) if chance < 0.5 else [rng.choice(CELLS), *column[1:]]}


def mutant(seed):
    rng = random.Random(seed)
    text, data = rng.choice(VALID)
    for _ in range(rng.choice([1, 1, 2])):
        text, data = (changed_text(rng, text), data) if rng.random() < 0.7 else (text, changed_data(rng, data))
    return Mutant(text, data, expression(rng, rng.choice(["a", expression(rng, "a")])), rng.choice(ASKS))


def formula_mutant(seed):
    rng = random.Random(seed)
    (text, family), data = rng.choice(FORMULAS), ROWS
    for _ in range(rng.choice([1, 1, 2])):
        chance = rng.random()
        if chance < 0.25:
            text = replaced(rng, text, ARGUMENT, lambda old: rng.choice(["I({})", "{}"]).format(expression(rng, old)))
        elif chance < 0.5:
            text = f"{text} {rng.choice(SIGNS)} {rng.choice(TERMS)}"
        elif chance < 0.7:
            text = garbled(rng, text)
        elif chance < 0.78:
            family = rng.choice(FORMULA_FAMILIES)
        else:
            data = changed_data(rng, data)
            data = {
                name: 2 * each if isinstance(each, list) and len(each) == 4 else each for name, each in data.items()
            }
    return text, data, family


def exercise_formula(text, data, family):
    """Whether the fit was answered. Only a refusal is caught."""
    columns = {name: column for name, column in data.items() if name != "weights"}
    try:
        str(pp.regress(text, columns, family=family, weights=data.get("weights")))
    except pp.ProptoError:
        return False
    return True


def exercise(text, data, question="a", ask=("mean",)):
    """Whether the fit was answered. Only a refusal is caught."""
    try:
        post = pp.fit(text, **data)
    except pp.ProptoError:
        return False
    with suppress(pp.ProptoError):
        str(post)
    with suppress(pp.ProptoError):
        post.draws(5)
    with suppress(pp.ProptoError):
        getattr(post[question], ask[0])(*ask[1:])
    with suppress(pp.ProptoError):
        post.prob(f"{question} > 0.5")
    return True


def search(seeds, seconds=1.5, mutant=mutant, exercise=exercise):
    warnings.simplefilter("error")
    signal.signal(signal.SIGPROF, signal.default_int_handler)  # processor time, so that a busy machine changes nothing
    answered = 0
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answered += exercise(*mutant(seed))
        except (Exception, KeyboardInterrupt) as error:
            slow = signal.setitimer(signal.ITIMER_PROF, 0)[0] == 0
            if isinstance(error, KeyboardInterrupt) and not slow:
                raise
            frames = [each for each in traceback.extract_tb(error.__traceback__) if "propto" in each.filename]
            places = [f"{each.filename.rpartition('propto')[2]}:{each.lineno}" for each in frames[:2] + frames[2:][-4:]]
            print(seed, "slow" if slow else repr(error)[:200], *places, f"\n    {tuple(mutant(seed))}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{answered} of {len(seeds)} were answered.")


if __name__ == "__main__":
    kind = {"mutant": formula_mutant, "exercise": exercise_formula} if sys.argv[3:] == ["formulas"] else {}
    search(range(int(sys.argv[1]), int(sys.argv[2])), **kind)
