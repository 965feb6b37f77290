"""Several groupings, other columns as indices, groups' covariates and `row`, against dense linear algebra."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.routing import switched

TWO = "a[sex] ~ Normal(0, 2); b[dose] ~ Normal(0, 1); y ~ Normal(a[sex] + b[dose], 1)"
LEAGUE = "s[team] ~ Normal(0, 1); y ~ Normal(s[home] - s[away], 1)"
COUNTIES = "g ~ Normal(0, 2); a[county] ~ Normal(g * u, 1); y ~ Normal(a[county], 1)"


class Linear:
    """The posterior of coefficients with independent normal priors about 0, under unit noise."""

    def __init__(self, design, sds, y):
        prior = np.diag(np.square(sds, dtype=float))
        self.covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
        self.mean = self.covariance @ design.T @ y
        self.evidence = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(len(y))).logpdf(y)

    def check(self, marginal, forms, extra=0.0, tolerance=1e-6):
        forms = np.atleast_2d(forms)
        sd = np.sqrt(np.diag(forms @ self.covariance @ forms.T) + extra)
        assert np.all(np.abs(marginal.mean() - forms @ self.mean) < tolerance * sd)
        assert np.all(np.abs(marginal.std() - sd) < 2 * tolerance * sd)


def factors(doses=3, rows=40):
    rng = np.random.default_rng(0)
    sex, dose, y = rng.integers(0, 2, rows), np.arange(rows) % doses, rng.normal(1, 2, rows)
    data = {"sex": np.array(["F", "M"])[sex], "dose": dose / 2, "y": y}
    return data, Linear(np.hstack([np.eye(2)[sex], np.eye(doses)[dose]]), [2, 2] + [1] * doses, y)


def league():
    home, away = np.array([0, 0, 1, 2, 1, 2, 0, 1]), np.array([1, 2, 2, 3, 3, 0, 3, 0])
    y, names = np.random.default_rng(1).normal(0, 2, 8), np.array(list("ABCD"))
    return {"home": names[home], "away": names[away], "y": y}, Linear(np.eye(4)[home] - np.eye(4)[away], [1] * 4, y)


def counties():
    county, u, y = np.arange(12) % 4, np.array([0.5, -1, 2, 3]), np.random.default_rng(2).normal(1, 2, 12)
    forms = np.column_stack([u, np.eye(4)])
    return {"county": county, "u": u[county], "y": y}, Linear(forms[county], [2, 1, 1, 1, 1], y), forms


def test_two_factors_are_in_closed_form():
    data, exact = factors()
    post = pp.fit(TWO, data)
    assert post.method == "closed form"
    assert post.log_evidence == pytest.approx(exact.evidence)
    exact.check(post["a"], np.eye(5)[:2])
    exact.check(post["b[1] - b[0.5]"], [0, 0, 0, -1, 1])
    exact.check(post["a - a['F'] + b[0]"], [[0, 0, 1, 0, 0], [-1, 1, 1, 0, 0]])
    exact.check(post["a + b"], np.hstack([np.repeat(np.eye(2), 3, axis=0), np.tile(np.eye(3), (2, 1))]))
    exact.check(post.predictive("y", sex="M", dose=1), [0, 1, 0, 0, 1], extra=1)
    exact.check(post.predictive("y", sex="M", dose=7), [0, 1, 0, 0, 0], extra=2)
    assert post.draws(4000)["b"].mean(axis=0) == pytest.approx(exact.mean[2:], abs=0.05)
    best = post["a"].compare().sort("sex")["prob_best"][0]
    assert best == pytest.approx(post.prob("a['F'] > a['M']"), abs=0.01)
    assert "@" not in str(post)


def test_a_number_finds_its_label_however_a_file_wrote_it(tmp_path):
    (path := tmp_path / "doses.csv").write_text("dose,y\n0.50,2\n2.0,4\n20,6\n")
    post = pp.fit("b[dose] ~ Normal(0, 1); y ~ Normal(b[dose], 1)", path)
    assert [post[f"b[{dose}]"].mean() for dose in (0.5, 2, 2.0, 20)] == pytest.approx([1, 2, 2, 3])
    assert post.predictive("y", dose=2).mean() == pytest.approx(2)


@pytest.mark.parametrize("doses", [28, 29, 200])
def test_a_large_grouping_is_kept_beside_a_small_one(doses):
    data, exact = factors(doses, 2 * doses + 7)
    post = pp.fit(TWO, data)
    assert post.method == "closed form"
    assert any(step.keys for step in post.joint.steps) == (doses > 28)
    assert post.log_evidence == pytest.approx(exact.evidence)
    exact.check(post["b"], np.eye(doses + 2)[2:])
    exact.check(post["a['M'] + b[1]"], np.eye(doses + 2)[[1, 4]].sum(axis=0))


@pytest.mark.parametrize(
    ("text", "example", "name"), [(TWO, factors, "b"), (LEAGUE, league, "s"), (COUNTIES, counties, "a")]
)
def test_updates_bring_new_labels_and_files_keep_them(text, example, name, tmp_path):
    data = example()[0]
    first, rest = ({key: column[part] for key, column in data.items()} for part in (slice(2), slice(2, None)))
    pp.fit(text, first).save(tmp_path / "first.propto")
    post, whole = pickle.loads(pickle.dumps(pp.load(tmp_path / "first.propto").update(rest))), pp.fit(text, data)
    assert post[name].mean() == pytest.approx(whole[name].mean())
    assert post.log_evidence == pytest.approx(whole.log_evidence)


def test_any_column_indexes_a_parameter():
    data, exact = league()
    post = pp.fit(LEAGUE, data)
    assert post.log_evidence == pytest.approx(exact.evidence)
    assert post["s"].summary()["rows"].to_list() == [5, 4, 4, 3]
    exact.check(post["s"], np.eye(4))
    exact.check(post.predictive("y", home="D", away="A"), [-1, 0, 0, 1], extra=1)
    exact.check(post.predictive("y", home="Zebras", away="A"), [-1, 0, 0, 0], extra=2)
    exact.check(post.predictive("y", home="Zebras", away="Zebras"), [0, 0, 0, 0], extra=1)
    with pytest.raises(pp.ModelError):
        pp.fit(LEAGUE.replace("s[away]", "s[visitor]"), data)


def test_another_column_indexes_a_dirichlet():
    post = pp.fit("p[t] ~ Dirichlet([1, 1, 1]); c ~ Categorical(p[h])", c=[0, 1, 1, 1], h=["a", "a", "b", "b"])
    assert post["p[1]"].mean() == pytest.approx([2 / 5, 3 / 5], abs=0.002)


def test_a_prior_and_a_quantity_use_a_covariate():
    data, exact, forms = counties()
    post = pp.fit(COUNTIES + "; m[county] = g * u; gap = m[3] - m[1]", data)
    assert post.log_evidence == pytest.approx(exact.evidence)
    exact.check(post["a"], forms)
    exact.check(post["m"], forms * [1, 0, 0, 0, 0])
    exact.check(post["gap"], [4, 0, 0, 0, 0])
    exact.check(post.predictive("y", county=2), forms[2], extra=1)
    exact.check(post.predictive("y", county=9, u=5), [5, 0, 0, 0, 0], extra=2)
    drawn = post.draws(5)
    assert drawn["m"] == pytest.approx(np.outer(drawn["g"], forms[:, 0]))
    with pytest.raises(pp.ProptoError):
        post.predictive("y", county=9)


def test_a_covariate_that_varies_in_a_group_is_refused():
    data = counties()[0]
    with pytest.raises(pp.DataError):
        pp.fit(COUNTIES, data).update(county=[1], u=[7], y=[0])
    with pytest.raises(pp.DataError):
        pp.fit(COUNTIES.replace("g * u, 1", "g, u"), data)
    data["u"][5] = 7
    with pytest.raises(pp.DataError, match=r"row 2\b.*row 6\b"):
        pp.fit(COUNTIES, data)


def test_nested_groups_need_not_repeat_the_outer_key():
    school, y = np.arange(12) % 4, np.random.default_rng(3).normal(0, 2, 12)
    text = "m[district] ~ Normal(0, 2); a[school] ~ Normal(m[district], 1); y ~ Normal(a[school], 1)"
    forms = np.hstack([np.eye(2)[[0, 0, 1, 1]], np.eye(4)])
    post = pp.fit(text, school=school, district=school // 2, y=y)
    Linear(forms[school], [2, 2, 1, 1, 1, 1], y).check(post["a"], forms)
    with pytest.raises(pp.DataError):
        pp.fit(text, school=school, district=np.arange(12) // 6, y=y)


def test_rows_are_counted_from_1_and_updates_go_on_counting():
    text = "e[row] ~ Normal(0, 1); y ~ Normal(e[row], 1)"
    post = pp.fit(text, y=[2, 4]).update(y=[6])
    assert [post[f"e[{row}]"].mean() for row in (1, 2, 3)] == pytest.approx([1, 2, 3])
    assert post.predictive("y").std() == pytest.approx(np.sqrt(2))
    assert post.predictive("y", {"other": [0, 0]}).std() == pytest.approx(2)
    with pytest.raises(pp.ProptoError):
        post.predictive("y", rows=2)
    assert pp.fit(text, y=[3, 3], row=[7, 7])["e[7]"].mean() == pytest.approx(2)


def test_chains_take_other_columns_and_covariates():
    pytest.importorskip("nutpie")
    data, _ = league()
    home, away = (np.searchsorted(list("ABCD"), data[side]) for side in ("home", "away"))
    row = np.eye(8)
    text = (
        "g ~ Normal(0, 1); s[team] ~ Normal(0, 1); e[row] ~ Normal(g * u, 1); y ~ Normal(s[home] - s[away] + e[row], 1)"
    )
    u = np.linspace(-1, 2, 8)
    exact = Linear(np.column_stack([np.eye(4)[home] - np.eye(4)[away], u, row]), [1] * 13, data["y"])
    with switched("groups as coefficients"):
        post = pp.fit(text, data, u=u)
    assert post.routes["s"] == "NUTS"
    exact.check(post["s"], np.eye(13)[:4], tolerance=1.5 * post.error)
    exact.check(post["e"], np.column_stack([np.zeros((8, 4)), u, row]), tolerance=1.5 * post.error)


def test_pooled_effects_under_a_likelihood_that_is_not_normal():
    """Against plain Monte Carlo from the prior."""
    data, rng = league()[0], np.random.default_rng(4)
    home, away = (np.searchsorted(list("ABCD"), data[side]) for side in ("home", "away"))
    won = data["y"] > 0
    post = pp.fit("t ~ HalfNormal(1); s[team] ~ Normal(0, t); y ~ Bernoulli(logit=s[home] - s[away])", data, y=won)
    assert post.routes["s"] == "multilevel"
    t = np.abs(rng.normal(size=400_000))
    s = t[:, None] * rng.normal(size=(len(t), 4))
    likelihood = special.expit((s[:, home] - s[:, away]) * (2 * won - 1)).prod(axis=1)
    weight = likelihood / likelihood.sum()
    assert post["t"].mean() == pytest.approx(weight @ t, abs=0.015)
    assert post["s"].mean() == pytest.approx(weight @ s, abs=0.015)
    assert post.log_evidence == pytest.approx(np.log(likelihood.mean()), abs=0.02)
