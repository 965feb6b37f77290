import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import propto as pp

COLOURS = ["red", "green", "red", "blue", "red", "green"]
CODES = "p ~ Dirichlet([1, 2, 1.5, 3]); x ~ Categorical(p)"
X = [0, 2, 1, 0, 0, 2, 0, 3]
ALPHA = np.array([5, 3, 3.5, 4])


def log_beta(alpha):
    return special.gammaln(alpha).sum() - special.gammaln(np.sum(alpha))


def described(post):
    return [step.describe(post.joint.environment) for step in post.joint.steps]


def test_codes_give_a_dirichlet_and_its_evidence():
    post = pp.fit(CODES, x=X)
    assert (post.method, described(post)) == ("closed form", ["p ~ Dirichlet(alpha=[5, 3, 3.5, 4])"])
    assert post.log_evidence == pytest.approx(log_beta(ALPHA) - log_beta([1, 2, 1.5, 3]), abs=1e-12)


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("p[2]", stats.beta(3.5, 12)),
        ("p[0] + p[3]", stats.beta(9, 6.5)),
        ("1 - p[1]", stats.beta(12.5, 3)),
        ("p[0] / p[1]", stats.betaprime(5, 3)),
        ("p[0] / (p[0] + p[2])", stats.beta(5, 3.5)),
        ("(p[0] + p[1]) / p[3]", stats.betaprime(8, 4)),
    ],
)
def test_sums_and_ratios(text, law):
    marginal = pp.fit(CODES, x=X)[text]
    assert (marginal.mean(), marginal.std()) == pytest.approx((law.mean(), law.std()), rel=1e-7)
    assert marginal.ppf([0.01, 0.9]) == pytest.approx(law.ppf([0.01, 0.9]), rel=1e-7)


def test_differences_events_and_weighted_sums():
    post, law = pp.fit(CODES, x=X), stats.dirichlet(ALPHA)
    assert post.prob("p[0] > p[1]") == pytest.approx(stats.beta(5, 3).sf(0.5), abs=1e-9)
    above = integrate.quad(lambda t: stats.beta(8, 7.5).pdf(t) * stats.beta(5, 3).sf(0.5 + 0.05 / t), 0.1, 1)[0]
    assert post["p[0] - p[1]"].sf(0.1) == pytest.approx(above, abs=1e-6)
    scores, marginal = np.array([1, 2, 3, 5]), post["[1, 2, 3, 5] @ p"]
    assert (marginal.mean(), marginal.var()) == pytest.approx((scores @ law.mean(), scores @ law.cov() @ scores))
    assert post["p[0] + p[1] + p[2] + p[3]"].mean() == 1


def test_draws_are_joint_and_survive_tiny_shapes():
    draws = pp.fit(CODES, x=X).joint.draws(20_000, np.random.default_rng(0))
    assert np.cov(list(draws.values())) == pytest.approx(stats.dirichlet(ALPHA).cov(), abs=5e-4)
    tiny = pp.fit("p ~ Dirichlet(1e-5, size=3)").joint.draws(100, np.random.default_rng(0))
    assert sum(tiny.values()) == pytest.approx(1)


def test_labels_are_sorted_unless_they_are_named():
    post = pp.fit("p ~ Dirichlet([1, 2, 3]); x ~ Categorical(p)", x=COLOURS)
    assert [post[f"p['{c}']"].mean() for c in ("blue", "green", "red")] == pytest.approx([2 / 12, 4 / 12, 6 / 12])
    assert post["p[2]"].mean() == pytest.approx(0.5)
    labels = "labels=['red', 'pink', 'green', 'blue']"
    for text in (f"p ~ Dirichlet(1, {labels}); x ~ Categorical(p)", f"p ~ Dirichlet(1); x ~ Categorical(p, {labels})"):
        assert described(pp.fit(text, x=COLOURS)) == ["p ~ Dirichlet(alpha=[4, 1, 3, 2])"]


@pytest.mark.parametrize("cells", [COLOURS, [2, 1, 2, 0, 2, 1]])
def test_every_source_agrees(cells, tmp_path):
    frame = pl.DataFrame({"x": [*cells, None], "w": [1.0, 2, 1, 1, 1, 0.5, 1]})
    frame.write_csv(tmp_path / "x.csv")
    for data in (frame, frame.lazy(), tmp_path / "x.csv"):
        post = pp.fit("p ~ Dirichlet(a); x ~ Categorical(p)", data, a=[1, 1, 2], weights="w")
        assert described(post) == ["p ~ Dirichlet(alpha=[2, 3.5, 5])"]


def test_a_thousand_categories():
    x = np.random.default_rng(0).integers(0, 1000, 3000)
    post, alpha = pp.fit("p ~ Dirichlet(0.5, size=1000); x ~ Categorical(p)", x=x), np.bincount(x, None, 1000) + 0.5
    assert post["p[999]"].ppf(0.9) == pytest.approx(stats.beta(alpha[999], 3500 - alpha[999]).ppf(0.9))
    assert post.log_evidence == pytest.approx(log_beta(alpha) - log_beta(np.full(1000, 0.5)))


def test_multinomial_counts_as_a_vector_a_matrix_and_columns():
    rows, prior = np.array([[3, 0, 2], [1, 4, 4]]), np.array([2.0, 2, 2])
    first = stats.dirichlet_multinomial(prior, 5).logpmf(rows[0])
    both = first + stats.dirichlet_multinomial(prior + rows[0], 9).logpmf(rows[1])
    text, columns = "p ~ Dirichlet(2); x ~ Multinomial(p)", "p ~ Dirichlet(2); [a, b, c] ~ Multinomial(p)"
    frame = pl.DataFrame(rows, schema=["a", "b", "c"])
    for post in (pp.fit(text, x=[3, 0, 2]), pp.fit(text, pl.DataFrame({"x": rows[0]})), pp.fit(columns, a=3, b=0, c=2)):
        assert post.log_evidence == pytest.approx(first)
    for post in (pp.fit(text, x=rows), pp.fit(columns, frame), pp.fit(columns, frame.lazy())):
        assert (post.log_evidence, post["p[1]"].mean()) == pytest.approx((both, 6 / 20))


def test_genetic_linkage():
    counts = [125, 18, 20, 34]
    post = pp.fit("t ~ Uniform(0, 1); y ~ Multinomial([1/2 + t/4, (1-t)/4, (1-t)/4, t/4])", y=counts)

    def moment(k):
        def f(t):
            return t**k * stats.multinomial.pmf(counts, 197, [1 / 2 + t / 4, (1 - t) / 4, (1 - t) / 4, t / 4])

        return integrate.quad(f, 0, 1, epsabs=0)[0]

    assert (post.log_evidence, post["t"].mean()) == pytest.approx((np.log(moment(0)), moment(1) / moment(0)))


def test_hardy_weinberg_is_still_conjugate():
    text = "t ~ Beta(1, 1); g ~ Categorical([t^2, 2*t*(1-t), (1-t)^2], labels=['AA', 'AB', 'BB'])"
    post = pp.fit(text, g=["AA", "AB", "AA"])
    assert (post.method, post["t"].mean()) == ("closed form", pytest.approx(6 / 8))
    assert post.log_evidence == pytest.approx(np.log(2) + special.betaln(6, 2))


def test_other_uses_of_the_probabilities():
    post = pp.fit("p ~ Dirichlet([1, 2, 3]); x ~ Categorical(p); k ~ Binomial(10, p[0] + p[2])", x=[0, 1, 1], k=7)
    assert (post["p[1]"].mean(), post["p[0]"].mean()) == pytest.approx((7 / 19, 12 / 19 * 2 / 5), rel=1e-6)
    expected = log_beta([2, 4, 3]) - log_beta([1, 2, 3]) + stats.betabinom(10, 5, 4).logpmf(7)
    assert post.log_evidence == pytest.approx(expected, abs=1e-6)


def test_groups():
    store = ["A", "A", "B", "B", "B", "A"]
    post = pp.fit("p[store] ~ Dirichlet(1); x ~ Categorical(p[store])", x=COLOURS, store=store)
    assert post["p[store, 'red']"].mean() == pytest.approx([2 / 6, 3 / 6])
    assert post["p['A', 'green']"].std() == pytest.approx(stats.beta(3, 3).std())
    assert post["p[store, 'red'] - p['A', 'blue']"].mean()[1] == pytest.approx(3 / 6 - 1 / 6)
    assert post.prob("p[store, 'red'] > p[store, 'blue']") == pytest.approx(stats.beta([2, 3], [1, 2]).sf(0.5))
    assert post.log_evidence == pytest.approx(log_beta([1, 3, 2]) + log_beta([2, 1, 3]) - 2 * log_beta([1, 1, 1]))
    assert post.joint.draws(5, np.random.default_rng(0))["p['red']"].shape == (5, 2)


def test_an_unknown_concentration():
    rows = np.array([[9, 1, 2], [2, 6, 4], [3, 3, 9]])
    post = pp.fit("k ~ Gamma(2, 1); p[g] ~ Dirichlet(k); x ~ Multinomial(p)", x=rows, g=[0, 1, 2])

    def weighted(f):
        def integrand(k):
            return f(k) * stats.gamma.pdf(k, 2) * stats.dirichlet_multinomial.pmf(rows, [k] * 3, rows.sum(1)).prod()

        return integrate.quad(integrand, 0, 60, epsabs=0)[0]

    mass = weighted(lambda k: 1)
    assert post.log_evidence == pytest.approx(np.log(mass))
    expected = weighted(lambda k: (k + 6) / (3 * k + 12)) / mass
    assert (post["p[1, 1]"].mean(), post["p[g, 1]"].mean()[1]) == pytest.approx((expected, expected))


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        (CODES, {"x": [0, 4]}, "row 2: x = 4.*from 0 to 3"),
        (CODES, {"x": COLOURS}, "alpha has 4 components, but the data have 3 labels"),
        ("p ~ Dirichlet(1); x ~ Categorical(p)", {"x": [0, 1]}, "how many categories"),
        ("p ~ Dirichlet(1, labels=['red', 'blue']); x ~ Categorical(p)", {"x": COLOURS}, "'green'.*one of 'red'"),
        ("p ~ Dirichlet(1, labels=['a', 'a'])", {}, "different quoted labels"),
        ("p ~ Dirichlet([1, 0])", {}, "must be positive"),
        ("p ~ Dirichlet(a)", {"a": [1, -2]}, r"a\[1\] = -2"),
        ("p ~ Dirichlet([1, 1]); x ~ Multinomial(p)", {"x": [1, 2.5]}, "whole number"),
        ("p ~ Dirichlet([1, 1]); x ~ Multinomial(p)", {"x": [1, 2, 3]}, "2 components.*3 counts"),
        ("p ~ Dirichlet([1, 1]); x ~ Multinomial(p)", {"x": 3}, "one vector, or a matrix"),
        ("t ~ Beta(1, 1); x ~ Multinomial([t, t])", {"x": [1, 2]}, "total of the probabilities must be 1"),
        ("t ~ Beta(1, 1); x ~ Categorical([t, 1 - t, 0])", {"x": [1, 2]}, "impossible"),
        ("a ~ Gamma(1, 1); x ~ Dirichlet([a, a])", {"x": [0.5, 0.5]}, "only be a prior"),
        ("p ~ Truncated(Dirichlet([1, 1]), lower=0)", {}, "inside another"),
    ],
)
def test_refusals(text, data, words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(text, **data)


def test_a_column_beside_a_list_stays_a_column():
    z, x = np.array([0.5, -1, 2]), [1, 0, 1]  # as many rows as categories
    post = pp.fit("b ~ Point(1); x ~ Categorical([1, exp(b * z), 1] / (2 + exp(b * z)))", x=x, z=z)
    assert post.log_evidence == pytest.approx(z[0] + z[2] - np.log(2 + np.exp(z)).sum())


@pytest.mark.parametrize(
    ("statement", "first", "second", "alpha"),
    [
        ("x ~ Categorical(p)", {"x": ["c", "a"]}, {"x": ["b", "c"]}, [2, 2, 3]),
        ("x ~ Categorical(p, labels=['b', 'a'])", {"x": []}, {"x": ["a"]}, [1, 2]),
        ("x ~ Multinomial(p)", {"x": [1, 2]}, {"x": [[3, 4], [0, 1]]}, [5, 8]),
        ("[a, b] ~ Multinomial(p)", {"a": [1], "b": [2]}, {"a": [3, 0], "b": [4, 1]}, [5, 8]),
        ("[a, b] ~ Multinomial(p)", {"a": 1, "b": 2}, {"a": 1, "b": 2}, [3, 5]),
        ("[a, b] ~ Multinomial(p)", {"a": 1, "b": 2}, {"a": 3, "b": 2}, [5, 5]),
    ],
)
def test_saving_and_updating(statement, first, second, alpha, tmp_path):
    pp.fit(f"p ~ Dirichlet(1); {statement}", **first).save(tmp_path / "p.propto")
    assert described(pp.load(tmp_path / "p.propto").update(**second)) == [f"p ~ Dirichlet(alpha={alpha})"]
