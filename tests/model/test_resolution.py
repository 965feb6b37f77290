import contextlib
import math
import random
import re

import pytest
from resolving import COLUMN, IN_TABLE, SCALAR, broken, log_likelihood, resolved, value
from scipy import stats

from propto.errors import ProptoError
from propto.language import limits, parse
from propto.model import read_query, resolve, wanted
from propto.model.structure import Pick, Shape, Wanted


def test_wanted_names():
    text = """p[store] ~ Beta(a, 1); n ~ Choice(sizes); b ~ Flat(size=2); q = pi * unused
              x ~ Censored(Normal(X @ b + p[store], n), until=end) if kind == 'A'"""
    assert wanted(parse(text)) == Wanted(
        variables=("p", "n", "b", "x"),
        inputs=("a", "sizes", "unused", "end", "X", "kind"),
        keys=("store",),
        texts=("kind",),
        constants=("sizes",),
        may_be_infinite=("end",),
    )


def test_lines_spell_out_keywords():
    structure = resolved("gamma ~ truncated(inverse_gamma(2, 3), 1); x ~ GAMMA(gamma(gamma), scale=2) if ok")
    assert structure.lines == (
        "gamma ~ Truncated(InverseGamma(shape=2, scale=3), lower=1)",
        "x ~ Gamma(shape=gamma(gamma), scale=2) if ok",
    )


DOUBLING = "a0 ~ Flat();" + "".join(f"a{n + 1} = a{n} + sin(a{n});" for n in range(20))
CHAIN = "a0 ~ Flat();" + "".join(f"a{n + 1} = exp(a{n});" for n in range(500))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a ~ Normal(b, 1); b = 2 * a", "a -> b -> a"),
        ("a ~ Normal(a, 1)", "depends on itself"),
        ("a ~ Flat(); a = 1", "defined twice"),
        ("x ~ Poison(1)", "Did you mean Poisson?"),
        ("x ~ N(0, 4)", "Normal(0, sd=4) or Normal(0, var=4)"),
        ("x ~ Gamma(2, rate=1, scale=3)", "together"),
        ("x ~ Gamma(2, rat=1)", "Did you mean rate?"),
        ("x ~ Gamma(2)", "missing rate"),
        ("x ~ Poisson(1, 2)", "too many"),
        ("x ~ 3", "expected a distribution"),
        ("x ~ Normal(sqr(2), 1)", "Did you mean sqrt?"),
        ("x ~ Normal(Beta(1, 1), 1)", "is a distribution"),
        ("x ~ Normal(exp(1, 2), 1)", "takes 1 argument"),
        ("x ~ Beta(-1, 2)", "alpha must be positive, but here it is -1"),
        ("x ~ Normal(0, sqrt(-4))", "must be positive"),
        ("x ~ Normal(9^9^9, 1)", "finite"),
        ("x ~ Normal(1 / 0, 1)", "divides by zero"),
        ("x ~ Uniform(pi, 3)", "lower must be below upper"),
        ("x ~ Binomial(2.5, 0.5)", "whole number"),
        ("x ~ Mixture([0.5, 0.6], [Point(0), Point(1)])", "must be 1, but here it is 1.1"),
        ("x ~ Mixture([1], [Point(0), Point(1)])", "2 components"),
        ("t ~ Mixture([0.5, 0.5], [Point(0), Flat()]); x ~ Normal(t, 1)", "improper"),
        ("x ~ Truncated(Beta(1, 2), lower=3)", "no possible value"),
        ("x ~ Truncated(Censored(Normal(0, 1), right=r), lower=0)", "outermost"),
        ("x ~ Truncated(VonMises(0, 1), lower=0)", "periodic"),
        ("x ~ Flat()", "only be a prior"),
        ("t ~ Flat(); x ~ Normal(t, 1) if t > 0", "data only"),
        ("t ~ Flat(); y ~ Normal(t, 1); x ~ Normal(0, 1)", "misspelt"),
        ("t ~ Normal(z, 1); x ~ Normal(t, 1)", "prior uses the column z"),
        ("t[g] ~ Uniform(0, z); x ~ Normal(t[g], 1)", "bounds of a prior"),
        ("t[g] ~ Flat(); x ~ Normal(t[g, h], 1)", "Write t[g]"),
        ("t[g] ~ Flat(); m ~ Normal(t[g], 1); x ~ Normal(m, 1)", "write m[g]"),
        ("t[g] ~ Flat(); x ~ Normal(t['A'], 1)", "one group's value"),
        ("b ~ Flat(size=2); x ~ Normal(b[2], 1)", "from 0 to 1"),
        ("b ~ Flat(size=2); x ~ Normal(b, 1)", "vector of 2"),
        ("b ~ Flat(size=2); x ~ Normal([u, v, w] @ b, 1)", "3 columns"),
        ("b ~ Flat(size=1e9)", "size must be"),
        ("x ~ " + "Truncated(" * 9 + "Normal(0, 1)" + ", 0, 1)" * 9, "nested at most"),
        (DOUBLING, "terms"),
        (CHAIN, "nested"),
    ],
    ids=lambda each: each[:40],
)
def test_refusals(text, words):
    with pytest.raises(ProptoError, match=re.escape(words)):
        resolved(text)


def test_names_that_the_data_lack_or_should_not_have():
    statements = parse("rate ~ Gamma(2, 1); y ~ Poisson(rate * exposure)")
    with pytest.raises(ProptoError, match=r"Did you mean Exposure\? The data have: y, Exposure"):
        resolve(statements, {"y": IN_TABLE}, has_data=True, columns=["y", "Exposure"])
    with pytest.raises(ProptoError, match="rate is ambiguous"):
        resolve(statements, dict.fromkeys(["y", "exposure", "rate"], IN_TABLE), has_data=True)
    given = resolve(statements, {"y": IN_TABLE, "exposure": IN_TABLE, "rate": SCALAR}, has_data=True)
    assert (given.parameters, given.scalars) == ((), ("rate",))


def test_a_column_in_a_condition_is_not_ambiguous():
    text = "p ~ Beta(1, 1); r ~ Gamma(1, 1); bought ~ Bernoulli(p); x ~ Exponential(r) if bought"
    assert resolved(text, bought=IN_TABLE).observations[1].columns == ("x", "bought")


def test_without_data_only_the_priors_are_left():
    structure = resolve(parse("r ~ Jeffreys(); m = r * e; y ~ Poisson(m)"), {}, has_data=False)
    assert ([each.name for each in structure.parameters], structure.observations) == (["r"], ())
    assert str(structure.distributions["y"].mean) in ("r * e", "e * r")


def test_scalars_and_columns():
    structure = resolved("p ~ Beta(a, 2); q = c * p; x ~ Binomial(n, p)", a=SCALAR, c=SCALAR, n=SCALAR, x=SCALAR)
    assert (structure.scalars, structure.observations[0].columns) == (("a", "c", "n"), ("x",))
    assert len(structure.rules) == 2


def test_a_model_may_define_pi():
    assert log_likelihood(resolved("pi ~ Beta(1, 1); x ~ Bernoulli(pi)"), pi=0.2, x=1) == pytest.approx(math.log(0.2))


def test_vectors_and_matrices():
    structure = resolved("b ~ Normal([1, 2], 5, size=2); x ~ Normal(X @ b + [u, 1] @ b, 2)", X=Shape("matrix", (2,)))
    assert structure.vectors == {"b": ("b[0]", "b[1]")}
    assert value(structure.distributions["b[1]"].mean, {}) == 2
    row = {"X[0]": 1, "X[1]": 10, "b[0]": 2, "b[1]": 3, "u": 4, "x": 40}
    assert log_likelihood(structure, **row) == pytest.approx(stats.norm(43, 2).logpdf(40))


def test_nested_and_crossed_groups():
    text = "m[district] ~ Flat(); t[school] ~ Normal(m[district], 1); y[year] ~ Flat(); x ~ Normal(t[school] + y, 1)"
    assert resolved(text).observations[0].keys == ("school", "district", "year")


@pytest.mark.parametrize(
    ("likelihood", "good", "bad", "words"),
    [
        ("Poisson(t)", {"x": 0}, {"x": 2.5}, "whole number"),
        ("Exponential(t)", {"x": 0}, {"x": -0.5}, "must be at least 0"),
        ("Gamma(t, 1)", {"x": 1e-300}, {"x": 0}, "must be above 0"),
        ("Binomial(n, t)", {"x": 10, "n": 10}, {"x": 12}, "at most n"),
        ("Poisson(t * e)", {"x": 0, "e": 0}, {"e": -1}, "so must e"),
        ("Normal(t, se)", {"x": 0, "se": 1}, {"se": 0}, "sd must be positive"),
        ("Normal(t * log(h), 1)", {"x": 0, "h": 1}, {"h": -1}, "log(h) must be a finite number"),
        ("Normal(t * where(h > 0, log(h), 0), 1) if a", {"x": 0, "h": -1, "a": 1}, {"a": 2}, "flag"),
        ("Censored(Weibull(t, 1), right=r)", {"x": 0, "r": 1}, {"r": 0}, "above 0"),
        ("Censored(Weibull(t, 1), right=r)", {"x": 1, "r": 1}, {"x": -1}, "0 or more"),
        ("Censored(Normal(t, 1), right=r, left=l)", {"x": 1, "r": 1, "l": 0}, {"l": 1}, "both"),
        ("Censored(Normal(t, 1), until=u)", {"x": 1, "u": math.inf}, {"u": 0.5}, "above u"),
        ("Mixture([t, 1 - t], [Density(2 * x, 0, 1), Uniform(-2, 0)])", {"x": -1}, {"x": 3}, "at most 1"),
        ("Mixture([t, 1 - t], [Point(-1), Poisson(2)])", {"x": -1}, {"x": -2}, "-1, or a whole number"),
    ],
)
def test_rules(likelihood, good, bad, words):
    structure = resolved(f"t ~ Beta(2, 2); x ~ {likelihood}")
    assert not broken(structure, **good)
    assert words in broken(structure, **good | bad)


@pytest.mark.parametrize(
    ("prior", "likelihood", "doubted"),
    [
        ("Beta(2, 2)", "Bernoulli(0.2 + 0.7 * t)", False),
        ("Beta(2, 2)", "Beta(t * 3, (1 - t) * 3)", False),
        ("Gamma(2, 2)", "Bernoulli(t / (1 + t))", False),
        ("Gamma(2, 2)", "Normal(0, t * z)", False),
        ("Poisson(3)", "Binomial(t, 0.5)", False),
        ("Normal(0.5, 1)", "Bernoulli(t)", True),
        ("Beta(2, 2)", "Bernoulli(t * z)", True),
        ("Normal(5, 1)", "Normal(0, sqrt(t))", True),
        ("Normal(5, 1)", "Normal(log(t), 1)", True),
        ("Poisson(3)", "Normal(0, t)", True),
        ("Gamma(2, 2)", "Normal(0, floor(t))", True),
        ("Gamma(2, 2)", "Binomial(t, 0.5)", True),
        ("Beta(2, 2)", "Mixture([t, t], [Point(0), Point(1)])", True),
    ],
)
def test_a_range_is_kept_unless_the_prior_plainly_keeps_to_it(prior, likelihood, doubted):
    assert bool(resolved(f"t ~ {prior}; x ~ {likelihood}").observations[0].ranges) == doubted


def test_a_sign_is_assumed_only_where_a_rule_guards_it():
    apart = resolved("t ~ Flat(); x ~ Normal(t, s) if a; y ~ Normal(t * abs(s), 1) if not a", y=COLUMN)
    assert not apart.symbols["s"].nonnegative
    shared = resolved("t ~ Flat(); x ~ Normal(t, s); y ~ Normal(t * abs(s), 1)", y=COLUMN)
    assert shared.symbols["s"].nonnegative
    assert [rule.shown for rule in shared.observations[1].rules] == [("s",)]


def test_the_deepest_model_is_within_the_stack():
    mean = "t"
    for _ in range(limits.DEPTH // 2 - 2):
        mean = f"sin(1 + {mean})"
    assert math.isfinite(log_likelihood(resolved(f"t ~ Flat(); x ~ Truncated(StudentT(3, {mean}, 1), 0, 2)"), t=1, x=1))


def test_damaged_models_are_read_or_refused():
    models = [
        "p [ g ] ~ Beta ( a , 2 ) ; q = p [ 'A' ] / 2 ; x ~ Binomial ( n , p [ g ] ) if k == 'B'",
        "b ~ Normal ( 0 , 1 , size = 2 ) ; x ~ Censored ( Weibull ( 2 , exp ( [ u , 1 ] @ b ) ) , until = v )",
        "t ~ Truncated ( Jeffreys ( ) , 0 , 1 ) ; x ~ Mixture ( [ t , 1 - t ] , [ Point ( 0 ) , Poisson ( 2 ) ] )",
        "t ~ Density ( t ^ 2 , 0 , 1 ) ; c ~ Choice ( [ 1 , 2 ] ) ; x ~ Truncated ( Gamma ( c , t ) , 1 , 2 )",
    ]
    words = [*" ".join(models).split(), "inf", "0", "- 1", "1e308", "( inf - inf )", "not", "log"]
    generator = random.Random(0)
    for _ in range(1500):
        parts = generator.choice(models).split()
        parts[generator.randrange(len(parts))] = generator.choice(words)
        with contextlib.suppress(ProptoError):
            resolved(" ".join(parts))


class TestQueries:
    @pytest.fixture
    def structure(self):
        return resolved(
            """p[store] ~ Beta(1, 1); m[store, item] ~ Gamma(2, 1); b ~ Flat(size=2); lift = p['B'] - p['A']
            revenue[item, store] = c * p[store] * m[store, item]; row = b[0] * z; x ~ Normal(revenue + row, 1)""",
            c=SCALAR,
        )

    def test_a_bare_grouped_name_keeps_its_keys(self, structure):
        assert read_query("p", structure) == read_query("p[store]", structure)
        assert read_query("p / 2", structure).keys == ("store",)
        assert read_query("revenue", structure).keys == ("item", "store")

    def test_picks(self, structure):
        query = read_query("revenue[3, 'A']", structure)
        assert (set(query.picks.values()), query.keys) == ({Pick("p", ("A",)), Pick("m", ("A", 3))}, ())
        assert value(query.value, {**dict.fromkeys(query.picks, 2.0), "c": 5.0}) == 20
        assert set(read_query("lift > 0", structure).picks.values()) == {Pick("p", ("A",)), Pick("p", ("B",))}

    def test_components_and_further_names(self, structure):
        query = read_query("0 < b[1] - estimate <= pi", structure, {"estimate": structure.symbols["c"]})
        assert [value(query.value, {"b[1]": b, "c": 1.0}) for b in (1.0, 4.0, 5.0)] == [0, 1, 0]

    @pytest.mark.parametrize(
        ("text", "words"),
        [("revenu", "Did you mean revenue"), ("z", "data"), ("x", "predictive"), ("row", "by row"), ("p[A]", "quoted")],
    )
    def test_refusals(self, structure, text, words):
        with pytest.raises(ProptoError, match=words):
            read_query(text, structure)
