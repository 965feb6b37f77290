import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

import propto as pp

COIN = "p ~ Beta(a, 2); k ~ Binomial(n, p)"
RATES = "r[g] ~ Gamma(2, 1); k ~ Poisson(r[g] * t)"
TWO = "r ~ Gamma(2, 1); k ~ Poisson(r * t); wait ~ Exponential(r)"


def assert_same(post, whole, name):
    assert post[name].mean() == pytest.approx(whole[name].mean(), rel=1e-9)
    assert post[name].std() == pytest.approx(whole[name].std(), rel=1e-9)
    assert post.log_evidence == pytest.approx(whole.log_evidence, rel=1e-9)


def test_batches_in_any_order_with_new_groups():
    batches = [
        {"g": ["b", "c"], "k": [3, 0], "t": [1, 2]},
        {"g": ["a", "b", "longer"], "k": [1, 4, 2], "t": [3, 1, 1]},
        {"g": "c", "k": [5, 1], "t": 2},
    ]
    for first, *rest in itertools.permutations(batches):
        post = pp.fit(RATES, first)
        for batch in rest:
            post = post.update(batch)
        assert list(post["r"].labels) == ["a", "b", "c", "longer"]
        assert post["r"].mean() == pytest.approx([3 / 4, 9 / 3, 8 / 7, 4 / 2])


def test_a_scalar_that_changes_is_a_column():
    post = pp.fit(COIN, k=3, n=10, a=1).update(k=5, n=20)
    assert post["p"].mean() == pytest.approx(9 / 33)
    evidence = stats.betabinom(10, 1, 2).logpmf(3) + stats.betabinom(20, 4, 9).logpmf(5)
    assert post.log_evidence == pytest.approx(evidence)
    with pytest.raises(pp.ProptoError, match="do not supply n, which k needs"):
        post.update(k=1)


def test_constants_need_not_be_repeated():
    first = pp.fit(COIN, k=3, n=10, a=1)
    assert first.update(k=[5, 1])["p"].mean() == first.update(k=[5, 1], a=1, n=10)["p"].mean() == pytest.approx(10 / 33)
    assert first.update(pl.LazyFrame({"k": [5], "n": [20]}))["p"].mean() == pytest.approx(9 / 33)
    assert first["p"].mean() == pytest.approx(4 / 13)


@pytest.mark.parametrize(
    ("model", "x", "c"),
    [
        ("m ~ Gamma(2, 1); x ~ Poisson(m * c)", [3, 0, 4, 1], (2, 0.5)),
        ("m ~ Gamma(2, 1); x ~ Poisson(m * c)", [0, 0, 4, 1], (0, 0.5)),
        ("m ~ Normal(0, 1e10); x ~ Normal(m, c)", [1e9, 1e9 + 1, 1e9 + 3, 1e9 - 2], (2, 3)),
        ("m ~ Normal(0, 3); b ~ Normal(0, 3); x ~ Normal(m + b * c, 1)", [1, 2, 4, 6], (2, 3)),
        ("m ~ Gamma(2, 1); x ~ Gamma(c, m)", [1, 2, 4, 6], (2, 3)),
        ("m ~ Normal(0, 1); x ~ Binomial(10, logit=m * c)", [1, 2, 4, 6], (2, 3)),
        ("m ~ Normal(0, 1); x ~ Binomial(c, logit=m)", [1, 2, 4, 6], (7, 9)),
        ("m ~ Pareto(2, 1); x ~ Uniform(c, c + m)", [3, 5, 4, 5.5], (2, 3)),
        ("m ~ Gamma(2, 1); x ~ Censored(Exponential(m), right=c)", [1, 2, 4, 6], (0, 1)),
        ("m ~ Gamma(2, 1); x ~ Exponential(m) if c", [1, 2, 4, 6], (1, 0)),
        ("m ~ Normal(0, 9); x ~ StudentT(4, m, c)", [1, 2, 4, 6], (2, 3)),
        ("m ~ Beta(2, 2); x ~ NegativeBinomial(c, m)", [1, 2, 4, 6], (2, 3)),
        ("m[g] ~ Beta(2, 2); x ~ Binomial(c, m[g])", [1, 2, 4, 6], (7, 9)),
        ("m[g] ~ Normal(0, 9); x ~ Normal(m[g], c)", [1, 2, 4, 6], (7, 9)),
    ],
)
@pytest.mark.parametrize("columns", [(False, False), (False, True), (True, False)])
def test_scalars_and_columns_in_any_mix(model, x, c, columns):
    first, second = ([value] * 2 if is_column else value for value, is_column in zip(c, columns, strict=True))
    post = pp.fit(model, {"x": x[:2], "c": first, "g": [1, 2]}).update({"x": x[2:], "c": second, "g": [2, 3]})
    assert_same(post, pp.fit(model, {"x": x, "c": np.repeat(c, 2), "g": [1, 2, 2, 3]}), "m")


def test_what_was_not_kept_is_refused_unless_there_was_one_row():
    model = "m ~ Gamma(2, 1); x ~ Weibull(c, m)"
    assert_same(pp.fit(model, x=2, c=2).update(x=3, c=1.5), pp.fit(model, x=[2, 3], c=[2, 1.5]), "m")
    with pytest.raises(pp.ProptoError, match="Fit again with c as a column"):
        pp.fit(model, x=[1, 2], c=2).update(x=3, c=1.5)


def test_a_single_observation_that_another_statement_uses():
    post = pp.fit("r ~ Gamma(1, 1); p ~ Beta(1, 1); n ~ Poisson(r); k ~ Binomial(n, p)", n=5, k=3)
    assert (post["r"].mean(), post["p"].mean()) == pytest.approx((3, 4 / 7))
    post = post.update(n=7, k=1)
    assert (post["r"].mean(), post["p"].mean()) == pytest.approx((13 / 3, 5 / 14))


def test_a_single_label():
    post = pp.fit("r ~ Gamma(1, 1); k ~ Poisson(where(c == 'red', 2, 1) * r)", k=3, c="red").update(k=1, c="blue")
    assert post["r"].mean() == pytest.approx(5 / 4)


def test_from_the_prior_and_one_variable_at_a_time():
    prior = pp.fit(TWO)
    assert prior.update()["r"].mean() == 2
    assert prior.update(wait=[1, 2])["r"].mean() == pytest.approx(4 / 4)
    whole = pp.fit(TWO, k=[3, 4], t=2, wait=[1, 2])
    assert_same(prior.update(wait=[1, 2]).update(k=[3], t=2).update(k=4), whole, "r")
    assert_same(pp.fit(TWO, k=3, t=2, wait=1).update(wait=2).update(k=4), whole, "r")
    assert pp.fit(COIN, a=1).update(k=3, n=10)["p"].mean() == pytest.approx(4 / 13)


def test_summaries():
    post = pp.fit("r ~ Gamma(2, 1); k ~ Poisson(r * t)", k=pp.Summary(n=4, sum=9), t=2)
    assert post.update(k=pp.Summary(n=2, sum=1), t=3)["r"].mean() == pytest.approx(12 / 15)


def test_new_categories():
    post = pp.fit("p ~ Dirichlet(1); x ~ Categorical(p)", x=["red", "blue", "red"]).update(x=["green", "red"])
    assert [post[f"p['{label}']"].mean() for label in ("blue", "green", "red")] == pytest.approx([2 / 8, 2 / 8, 4 / 8])


def test_a_discount_reaches_absent_groups_but_not_the_prior():
    post = pp.fit(RATES, g=["a", "b"], k=[8, 4], t=[2, 6]).update(g="a", k=1, t=1, discount=0.5)
    assert post["r"].mean() == pytest.approx([(2 + 4 + 1) / (1 + 1 + 1), (2 + 2) / (1 + 3)])
    assert post.history.discounted
    assert post.update(discount=0)["r"].mean() == pytest.approx([2, 2])


def test_later_batches_are_weighted_by_the_same_column():
    post = pp.fit("p ~ Beta(1, 1); x ~ Bernoulli(p)", {"x": [1, 0], "count": [3, 5]}, weights="count")
    assert post.update(pl.DataFrame({"x": [1], "count": [10]}))["p"].mean() == pytest.approx(14 / 20)
    assert post.update({"x": [1], "count": [10]}, weights=1)["p"].mean() == pytest.approx(5 / 11)
    assert post.update(x=1)["p"].mean() == pytest.approx(5 / 11)


def test_files_whose_labels_look_like_numbers(tmp_path):
    def file(name, *labels):
        (tmp_path / name).write_text("g,k,t\n" + "".join(f"{label},{len(label)},1\n" for label in labels))
        return tmp_path / name

    numbers, mixed = file("numbers.csv", "9", "10"), file("mixed.csv", "10", "East")
    for first, second in [(numbers, mixed), (mixed, numbers)]:
        rates = pp.fit(RATES, first).update(second)["r"]
        assert list(rates.labels) == ["10", "9", "East"]
        assert rates.mean() == pytest.approx([6 / 3, 3 / 2, 6 / 2])
    with pytest.raises(pp.ProptoError, match="'009', which differs from '9'"):
        pp.fit(RATES, numbers).update(file("padded.csv", "009"))
    with pytest.raises(pp.ProptoError, match="'east', which differs from 'East' only in letter case"):
        pp.fit(RATES, mixed).update(file("lower.csv", "east"))


@pytest.mark.parametrize(
    ("model", "first", "batch", "options", "message"),
    [
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": 1, "a": 2}, {}, "a was 1 in the earlier data, but is 2 now"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": [1], "a": [2]}, {}, "a was 1 in the earlier data, but is a column"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": 11}, {}, "k = 11"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"kk": 1}, {}, "do not supply k. They have: kk"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": 1, "p": 0.5}, {}, "p is a parameter"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": 1}, {"discount": 1.5}, "discount = 1.5"),
        (COIN, {"k": 3, "n": 10, "a": 1}, {"k": 1}, {"batch": 7}, "batch = 7"),
        (COIN, {"k": 3, "n": 10, "a": 1}, None, {"n": 20}, "supply n, but not k"),
        (TWO, {"k": 3, "t": [1], "wait": 1}, {"t": [1], "wait": [1]}, {}, "supply t, but not k"),
        (TWO, {"k": 3, "t": 1, "wait": 1}, {"k": [1], "waits": [1]}, {}, "do not supply wait, but they have waits"),
        (RATES, {"k": 3, "t": 1, "g": "a"}, {"k": 1}, {}, "do not supply g"),
        (RATES, {"k": 3, "t": 1, "g": "a"}, {"k": 1, "g": 7}, {}, "were text in the earlier data"),
    ],
)
def test_refusals(model, first, batch, options, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.fit(model, first).update(batch, **options)


def test_a_batch_counts_once():
    post = pp.fit(COIN, k=3, n=10, a=1).update(k=1, batch="monday").update(k=2, batch="tuesday")
    with pytest.raises(pp.ProptoError, match="'monday' has been counted already"):
        post.update(k=1, batch="monday")
