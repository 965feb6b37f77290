"""Refusals of what other tools accept name what to write here."""

import pytest
from scipy import stats

import propto as pp

DATA = {"y": [1.0, 2, 3], "x": [1.0, 2, 4], "supp": ["VC", "OJ", "VC"]}


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1", "y ~ x + (1 | g)", "k | trials(n) ~ a:b", "log(y) ~ log(x)"])
def test_a_formula_points_to_regress(formula):
    with pytest.raises(pp.ModelError, match="regress"):
        pp.fit(formula, DATA)


@pytest.mark.parametrize("model", ["y ~ Norml(0, 1)", "y ~ a + Normal(0, 1)", "y ~ exp(1)", "a ~ Flat(); y ~ a"])
def test_a_slip_in_a_model_does_not(model):
    with pytest.raises(pp.ModelError) as refusal:
        pp.fit(model, DATA)
    assert "regress" not in str(refusal.value)


@pytest.mark.parametrize("prior", ["Beta(1, 3)", stats.beta(1, 3)])
def test_a_distribution_by_keyword_is_no_formula(prior):
    assert pp.fit("p ~ prior", prior=prior)["p"].mean() == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("value", "instead"),
    [
        ("Bernoulli(logistic(b))", "expit("),
        ("Bernoulli(plogis(b))", "expit("),
        ("Categorical(softmax([0, b]))", "logit=["),
        ("Normal(b * bs(x, df=3), 1)", "x^2"),
        ("Normal(b * scale(x), 1)", "sd(x)"),
        ("dnorm(b, 1)", "precision="),
        ("Normal(b * supp, 1)", "b[supp]"),
    ],
)
def test_the_alternative_is_named(value, instead):
    with pytest.raises(pp.ProptoError) as refusal:
        pp.fit(f"b ~ Normal(0, 1); y ~ {value}", DATA)
    assert instead in str(refusal.value)


def test_labels_in_a_file_are_told_from_a_stray_word(tmp_path):
    for first, is_labels in [("OJ", True), ("2", False)]:
        (tmp_path / "rows.csv").write_text(f"y,supp\n1,{first}\n2,VC\n")
        with pytest.raises(pp.DataError) as refusal:
            pp.fit("b ~ Normal(0, 1); y ~ Normal(b * supp, 1)", tmp_path / "rows.csv")
        assert ("b[supp]" in str(refusal.value)) == is_labels
