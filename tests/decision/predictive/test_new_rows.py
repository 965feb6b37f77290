"""Which rows a prediction is about: their weights and their labels."""

import polars as pl
import pytest

import propto as pp

COUNTS = "r ~ Gamma(2, 1); k ~ Poisson(r)"
TABLE = {"k": [0, 1, 2, 9], "w": [50, 30, 10, 1]}
RATE = 61 / 92


@pytest.mark.parametrize("form", ["mapping", "frame", "file"])
def test_a_total_counts_each_row_as_often_as_the_fit_did(form, tmp_path):
    pl.DataFrame(TABLE).write_csv(tmp_path / "t.csv")
    table = {"mapping": TABLE, "frame": pl.DataFrame(TABLE), "file": tmp_path / "t.csv"}[form]
    post = pp.fit(COUNTS, table, weights="w")
    total = post.predictive("k", table)
    assert (total.mean(), total.var()) == pytest.approx((91 * RATE, 91 * RATE * (1 + 91 / 92)))
    assert post.predictive("k", table, weights=1).mean() == pytest.approx(4 * RATE)
    assert post.predictive("k", {"k": [0, 0, 0]}).mean() == pytest.approx(3 * RATE)
    assert post.predictive("k").mean() == pytest.approx(RATE)


def test_weights_that_cannot_be_known_or_counted_are_refused():
    post = pp.fit(COUNTS, TABLE, weights=TABLE["w"])
    assert post.predictive("k", TABLE, weights=TABLE["w"]).mean() == pytest.approx(91 * RATE)
    for weights in None, [1, 2], [1, 1, 0.5, 1], [1, 1, -1, 1]:
        with pytest.raises(pp.ProptoError):
            post.predictive("k", TABLE, weights=weights)


def test_weights_go_with_their_groups_and_inputs():
    table = {"g": ["a", "b", "a", "b"], "t": [1, 2, 3, 4], "k": [1, 0, 2, 5], "w": [2, 3, 1, 0]}
    post = pp.fit("r[g] ~ Gamma(2, 1); k ~ Poisson(r[g] * t)", table, weights="w")
    assert post.predictive("k", table).mean() == pytest.approx(5 * 6 / 6 + 6 * 2 / 7)


@pytest.mark.parametrize("label", ["Male", "male ", "MALE", "male.", "mlae", "femal", "fe-male"])
def test_a_misspelt_group_is_not_taken_as_new(label):
    post = pp.fit("m[sex] ~ Normal(0, 100); y ~ Normal(m[sex], 3)", sex=["male", "female"], y=[45, 39])
    with pytest.raises(pp.ProptoError):
        post.predictive("y", sex=label)
    with pytest.raises(pp.ProptoError):
        post.predictive("y", {"sex": ["male", label]})


def test_a_new_group_follows_the_prior():
    stores = [f"store_{n}" for n in range(1, 11)]
    post = pp.fit("m[store] ~ Normal(7, 2); y ~ Normal(m[store], 3)", store=stores, y=range(10))
    assert post.predictive("y", store="store_11").mean() == pytest.approx(7)
    with pytest.raises(pp.ProptoError):
        post.predictive("y", store="Store 10")


def test_a_misspelt_label_is_not_taken_for_the_baseline():
    post = pp.fit("t ~ Normal(0, 1); y ~ Normal(t * (v == 'gate_40'), 1)", v=["gate_30", "gate_40"], y=[0, 4])
    assert [post.predictive("y", v=v).mean() for v in ("gate_30", "gate_40")] == pytest.approx([0, 2])
    with pytest.raises(pp.ProptoError):
        post.predictive("y", v="gate40")
