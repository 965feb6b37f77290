"""Correlated effects and LKJ priors, against SciPy's densities and known moments."""

from itertools import combinations

import numpy as np
import pytest
from resolving import log_likelihood, resolved, value
from scipy import special, stats

import propto as pp
from propto.language import parse, written_lines

CORR = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])
SD, MEAN, POINT = np.array([2, 0.5, 3]), np.array([1, -1, 0.5]), np.array([0.3, -1.4, 4])
COV = CORR * np.outer(SD, SD)
ROW = "x ~ Normal(a[g] + b[g] * t + c[g] * t^2, 1)"


def log_prior(structure, names, point):
    return sum(value(structure.distributions[name].log_density, point) for name in names)


def partials(matrix):
    """By their definition, from the covariance of two components given those before the first."""
    found = {}
    for i, j in combinations(range(len(matrix)), 2):
        rest = matrix - matrix[:, :i] @ np.linalg.solve(matrix[:i, :i], matrix[:i])
        given = f" | {', '.join(map(str, range(i)))}" * (i > 0)
        found[f"R[{i}, {j}{given}]"] = rest[i, j] / np.sqrt(rest[i, i] * rest[j, j])
    return found


@pytest.mark.parametrize(
    "spread",
    [
        f"sd={SD.tolist()}, corr={CORR.tolist()}",
        "sd=[s, 0.5, 3], corr=R); R ~ LKJ(2); s ~ HalfNormal(1",
        f"{COV.tolist()}",
        f"precision={np.linalg.inv(COV).tolist()}",
    ],
)
def test_a_chain_of_effects_has_the_joint_normal_density(spread):
    structure = resolved(f"[a[g], b[g], c[g]] ~ MvNormal([1, -1, 0.5], {spread}); {ROW}")
    point = dict(zip("abc", POINT, strict=True)) | partials(CORR) | {"s": 2.0}
    assert log_prior(structure, "abc", point) == pytest.approx(stats.multivariate_normal(MEAN, COV).logpdf(POINT))


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("eta", [0.5, 1, 3])
def test_lkj_is_a_power_of_the_determinant_with_its_constant(size, eta):
    matrix = np.corrcoef(np.random.default_rng(size).normal(size=(size, 9)))
    structure, point = resolved(f"R ~ LKJ({eta}, size={size}); x ~ Normal(R[0, 1], 1)"), partials(matrix)
    entries = [structure.named[f"R[{i}, {j}]"].value for i, j in combinations(range(size), 2)]
    assert [value(e, point) for e in entries] == pytest.approx(matrix[np.triu_indices(size, 1)])

    def slope(e, name):
        return (value(e, point | {name: point[name] + 1e-6}) - value(e, point | {name: point[name] - 1e-6})) / 2e-6

    jacobian = np.linalg.slogdet([[slope(e, name) for name in point] for e in entries])[1]
    k = np.arange(1, size)
    shapes = eta + (size - 1 - k) / 2
    constant = (size - k) @ ((2 * shapes - 1) * np.log(2) + special.betaln(shapes, shapes))
    expected = (eta - 1) * np.linalg.slogdet(matrix)[1] - constant
    assert log_prior(structure, point, point) - jacobian == pytest.approx(expected, abs=1e-7)


def test_every_correlation_of_an_lkj_prior_has_the_same_law():
    post, law = pp.fit("R ~ LKJ(2, size=3)"), stats.beta(2.5, 2.5, loc=-1, scale=2)
    for entry in ("R[0, 1]", "R[2, 0]", "R[1, 2]"):
        assert post[entry].std() == pytest.approx(law.std(), rel=1e-3)
    assert post["R[0, 2]"].cdf(0.4) == pytest.approx(law.cdf(0.4))
    assert post.summary()["name"].to_list() == ["R[0, 1]", "R[0, 2]", "R[1, 2]"]
    draws = post.draws(50)["R"]
    assert (np.linalg.eigvalsh(draws) > 0).all()
    assert np.einsum("nii->ni", draws) == pytest.approx(1)


@pytest.mark.parametrize(
    "use",
    [
        "[x, y, z] ~ MvNormal(0, sd=1, corr=R)",
        "u ~ MvNormal(0, sd=s, corr=R); s ~ HalfNormal(1, size=3); x ~ Normal(u[0], 1)",
        "u[g] ~ MvNormal([0, 0, 0], cov=4 * R); x ~ Normal(u[g, 0], 1)",
        f"[a[g], b[g], c[g]] ~ MvNormal(0, sd=1, corr=R); {ROW}",
    ],
)
def test_the_size_comes_from_the_use(use):
    assert len(resolved(f"R ~ LKJ(1); {use}").vectors["R"]) == 3


def test_columns_take_sds_and_one_correlation():
    structure = resolved("r ~ Uniform(-1, 1); [x, y] ~ MvNormal([1, -1], sd=[2, 0.5], corr=r)")
    expected = stats.multivariate_normal(MEAN[:2], COV[:2, :2]).logpdf(POINT[:2])
    assert log_likelihood(structure, x=POINT[0], y=POINT[1], r=0.6) == pytest.approx(expected)


def test_known_spreads_give_the_dense_answer_for_old_and_new_groups(tmp_path):
    rng = np.random.default_rng(0)
    g, t, x = np.repeat(np.arange(4), 3), rng.normal(size=12), rng.normal(size=12)
    text = "[a[g], b[g]] ~ MvNormal([1 + u, -1], sd=s, corr=r); x ~ Normal(a[g] + b[g] * t, 1)"
    pp.fit(text, {"g": g, "t": t, "x": x, "u": g / 2}, s=SD[:2], r=0.6).save(tmp_path / "fit.json")
    post = pp.load(tmp_path / "fit.json")
    design, prior = np.column_stack([np.ones(3), t[g == 2]]), np.linalg.inv(COV[:2, :2])
    covariance = np.linalg.inv(prior + design.T @ design)
    mean, form = covariance @ (prior @ [2, -1] + design.T @ x[g == 2]), np.array([1, 3])
    found = post.predict("a[g] + 3 * b[g]", g=[2, 9], u=[1, 5])
    assert found["mean"].to_list() == pytest.approx([form @ mean, 3], abs=1e-6)
    assert (found["sd"] ** 2).to_list() == pytest.approx([form @ covariance @ form, form @ COV[:2, :2] @ form])


def test_a_list_of_effects_is_written_as_it_was_read():
    text = "[a[g, h], `b 2`[g, h]] ~ MvNormal(0, sd=1, corr=0.5)"
    assert written_lines(parse(text)) == (text,)


@pytest.mark.parametrize(
    "prior",
    [
        "[a[g], b[h], c[g]] ~ MvNormal(0, sd=1, corr=R)",
        "[a[g], b, c[g]] ~ MvNormal(0, sd=1, corr=R)",
        "[a[g], b[g], c[g], a[g]] ~ MvNormal(0, sd=1, corr=R)",
        "[a[g], b[g], c[g]] ~ Normal(0, 1)",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=1)",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=1, corr=0.5)",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=[1, 1], corr=R)",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=[0, 1, 1], corr=R)",
        "[a[g], b[g], c[g]] ~ MvNormal([0, a[g], 0], sd=1, corr=R)",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=1, corr=[[1, 0], [0, 1]])",
        f"[a[g], b[g], c[g]] ~ MvNormal(0, sd=1, corr={COV.tolist()})",
        "[a[g], b[g], c[g]] ~ MvNormal(0, sd=1, corr=[[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])",
        "[a[g], b[g]] ~ MvNormal(0, sd=1, corr=1); c[g] ~ Normal(0, 1)",
        "[a[g], b[g]] ~ MvNormal(0, sd=1, corr=-1.5); c[g] ~ Normal(0, 1)",
        "[a[g], b[g]] ~ MvNormal(0, sd=1, corr=0); c[g] ~ Normal(Q[0, 1], 1); Q ~ LKJ(1)",
        "[a[g], b[g]] ~ MvNormal(0, sd=1, corr=Q); c[g] ~ Normal(0, 1); Q ~ LKJ(0)",
    ],
)
def test_what_is_no_joint_normal_is_refused(prior):
    with pytest.raises(pp.ProptoError):
        resolved(f"R ~ LKJ(1, size=3); {prior}; {ROW}")
