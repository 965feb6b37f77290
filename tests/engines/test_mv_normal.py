import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import propto as pp

RNG = np.random.default_rng(1)
PSI = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1.5]])
M0 = np.array([1.0, -1, 0.5])
X = RNG.multivariate_normal([2, 0, 1], PSI, 12)
NIW = "S ~ InverseWishart(5, V); mu ~ MvNormal(m0, S / 2); x ~ MvNormal(mu, S)"
NW = "L ~ Wishart(5, V); mu ~ MvNormal(m0, precision=2 * L); x ~ MvNormal(mu, precision=L)"


def updated(x, centre, weight, df, scale):
    """The textbook update one row at a time, whose predictive densities multiply to the evidence."""
    evidence, size = 0, len(centre)
    for row in x:
        freedom = df - size + 1
        evidence += stats.multivariate_t(centre, scale * (1 + 1 / weight) / freedom, freedom).logpdf(row)
        scale = scale + np.outer(row - centre, row - centre) / (1 + 1 / weight)
        centre, weight, df = centre + (row - centre) / (weight + 1), weight + 1, df + 1
    return centre, weight, df, scale, evidence


CENTRE, WEIGHT, DF, SCALE, EVIDENCE = updated(X, M0, 2, 5, PSI)


def agrees(marginal, law, rel=1e-7):
    assert (marginal.mean(), marginal.std()) == pytest.approx((law.mean(), law.std()), rel=rel)
    assert marginal.ppf([0.02, 0.7]) == pytest.approx(law.ppf([0.02, 0.7]), rel=rel)


@pytest.mark.parametrize(("text", "scale"), [(NIW, PSI), (NW, np.linalg.inv(PSI))])
def test_unknown_mean_and_spread(text, scale):
    post, form = pp.fit(text, x=X, V=scale, m0=M0), np.array([1, 0, -2])
    assert (post.method, post.log_evidence) == ("closed form", pytest.approx(EVIDENCE, abs=1e-10))
    spread = np.sqrt(form @ SCALE @ form / WEIGHT / (DF - 2))
    agrees(post["mu[0] - 2 * mu[2]"], stats.t(DF - 2, form @ CENTRE, spread), 1e-11)
    draws = post.joint.draws(40_000, np.random.default_rng(0))
    assert np.cov([draws[f"mu[{i}]"] for i in range(3)]) == pytest.approx(SCALE / (DF - 4) / WEIGHT, abs=4e-3)
    law = stats.invwishart(DF, SCALE) if text is NIW else stats.wishart(DF, np.linalg.inv(SCALE))
    for i, j in [(0, 0), (2, 1), (0, 2)]:
        marginal, sd = post[f"{text[0]}[{i}, {j}]"], np.sqrt(law.var()[i, j])
        assert (marginal.mean(), marginal.std()) == pytest.approx((law.mean()[i, j], sd), rel=1e-6)
        assert draws[f"{text[0]}[{min(i, j)}, {max(i, j)}]"].mean() == pytest.approx(law.mean()[i, j], abs=0.02 * sd)


def test_functions_of_the_covariance():
    post = pp.fit(NIW, x=X, V=PSI, m0=M0)
    agrees(post["S[1, 1]"], stats.invgamma((DF - 2) / 2, scale=SCALE[1, 1] / 2), 1e-11)
    agrees(post["S[0, 2] / S[0, 0]"], slope := stats.t(DF - 1, *regression(0, 2)), 1e-6)
    assert post.prob("S[0, 2] > 0") == pytest.approx(slope.sf(0), abs=1e-6)
    assert post[f"(mu[1] - {CENTRE[1]}) / sqrt(S[1, 1])"].std() == pytest.approx(WEIGHT**-0.5)


def regression(i, j):
    return SCALE[i, j] / SCALE[i, i], np.sqrt((SCALE[j, j] - SCALE[i, j] ** 2 / SCALE[i, i]) / SCALE[i, i] / (DF - 1))


def test_a_correlation_has_fishers_distribution():
    marginal = pp.fit(NIW + "; r = S[0, 1] / sqrt(S[0, 0] * S[1, 1])", x=X, V=PSI, m0=M0)["r"]
    rho, n = SCALE[0, 1] / np.sqrt(SCALE[0, 0] * SCALE[1, 1]), DF - 1

    def mass(upper, power=0):
        def density(r):
            shape = (1 - r * r) ** ((n - 3) / 2) * (1 - rho * r) ** (0.5 - n)
            return r**power * shape * special.hyp2f1(0.5, 0.5, n + 0.5, (1 + rho * r) / 2)

        return integrate.quad(density, -1, upper, epsabs=0)[0]

    assert (marginal.mean(), marginal.cdf(0.3)) == pytest.approx((mass(1, 1) / mass(1), mass(0.3) / mass(1)), abs=1e-6)


def test_a_known_mean_and_columns_of_a_table():
    frame = pl.DataFrame(X, schema=["a", "b", "c"])
    *_, df, scale, evidence = updated(X, M0, np.inf, 5, PSI)
    for data in (frame, frame.lazy()):
        post = pp.fit("S ~ InverseWishart(5, V); [a, b, c] ~ MvNormal(m, S)", data, V=PSI, m=M0)
        assert (post.log_evidence, post["S[2, 2]"].mean()) == pytest.approx((evidence, scale[2, 2] / (df - 4)))


@pytest.mark.parametrize("spread", ["C", str(PSI.tolist()), "precision=P"])
def test_a_known_covariance(spread):
    values = {"C": {"C": PSI}, "precision=P": {"P": np.linalg.inv(PSI)}}.get(spread, {})
    prior, frame = 3 * np.eye(3) + 1, pl.LazyFrame(X, schema=["a", "b", "c"])
    covariance = np.linalg.inv(np.linalg.inv(prior) + 12 * np.linalg.inv(PSI))
    mean = covariance @ (np.linalg.solve(prior, M0) + np.linalg.solve(PSI, X.sum(axis=0)))
    whole = stats.multivariate_normal(np.tile(M0, 12), np.kron(np.ones((12, 12)), prior) + np.kron(np.eye(12), PSI))
    for name, data in (("x", {"x": X}), ("[a, b, c]", frame)):
        post = pp.fit(f"mu ~ MvNormal(m0, V); {name} ~ MvNormal(mu, {spread})", data, m0=M0, V=prior, **values)
        assert (post.method, post.log_evidence) == ("closed form", pytest.approx(whole.logpdf(X.ravel())))
        agrees(post["mu[0] + mu[1] + mu[2]"], stats.norm(mean.sum(), np.sqrt(covariance.sum())))


def test_thirty_dimensions_far_from_the_origin():
    x = RNG.normal(size=(40, 30))
    centre, _, df, scale, evidence = updated(x, np.zeros(30), 2, 35, np.eye(30))
    post = pp.fit(NIW.replace("5", "35"), x=x + 1e6, V=np.eye(30), m0=1e6)
    assert post.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert (post["mu[29]"].mean() - 1e6, post["S[3, 28]"].mean()) == pytest.approx(
        (centre[29], scale[3, 28] / (df - 31))
    )


@pytest.mark.parametrize(("size", "prior"), [(4, "MvNormal(0, v * V)"), (200, "Normal(0, var=2 * v, size=200)")])
def test_conjugate_regression_has_t_marginals(size, prior):
    design, spread = RNG.normal(size=(250, size)), 2 * np.eye(size) + ("V" in prior)
    y = design @ RNG.normal(size=size) + RNG.normal(size=250)
    text = f"v ~ InverseGamma(3, 2); b ~ {prior}; y ~ Normal(X @ b, var=v)"
    post = pp.fit(text, X=design, y=y, **({"V": spread} if "V" in prior else {}))
    inverse = np.linalg.inv(np.linalg.inv(spread) + design.T @ design)
    mean = inverse @ design.T @ y
    rate = 2 + (y @ y - mean @ design.T @ y) / 2
    width = np.sqrt(rate / 128 * (inverse[0, 0] + inverse[3, 3] - 2 * inverse[0, 3]))
    agrees(post["b[0] - b[3]"], stats.t(256, mean[0] - mean[3], width), 1e-10)
    evidence = stats.multivariate_t(None, 2 / 3 * (np.eye(250) + design @ spread @ design.T), 6).logpdf(y)
    assert post.log_evidence == pytest.approx(evidence, abs=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "v ~ InverseGamma(1, 3); mu ~ Normal(1, var=v / 2); x ~ Normal(mu, var=v)",
        "t ~ Gamma(1, 3); mu ~ Normal(1, precision=2 * t); x ~ Normal(mu, precision=t)",
        "s ~ Density(s^-3 * exp(-3 / s^2), lower=0); mu ~ Normal(1, s / sqrt(2)); x ~ Normal(mu, s)",
    ],
)
def test_a_normal_mean_is_exactly_t(text):
    centre, weight, df, scale, _ = updated(X[:3, :1], np.ones(1), 2, 2, np.array([[6]]))
    law = stats.t(df, centre[0], np.sqrt(scale[0, 0] / weight / df))
    assert pp.fit(text, x=X[:3, 0])["mu"].sf(1e4) == pytest.approx(law.sf(1e4), rel=1e-11, abs=0)


def test_a_matrix_written_in_parameters():
    post = pp.fit("rho ~ Uniform(-1, 1); x ~ MvNormal([2, 0], [[1, rho], [rho, 1]])", x=X[:, :2])

    def moment(k):
        def f(r):
            return r**k * stats.multivariate_normal.pdf(X[:, :2], [2, 0], [[1, r], [r, 1]]).prod() / 2

        return integrate.quad(f, -0.999, 0.999, epsabs=0)[0]

    assert (post.log_evidence, post["rho"].mean()) == pytest.approx((np.log(moment(0)), moment(1) / moment(0)))


@pytest.mark.parametrize(("prior", "spread"), [("InverseWishart(5, V)", "cov=S"), ("Wishart(5, V)", "precision=S")])
def test_a_flat_mean_needs_the_matrix_in_scalars(prior, spread):
    x, inverse = X[:, :2], prior.startswith("Inverse")
    scale = PSI[:2, :2] + 11 * np.cov(x.T)
    text = f"S ~ {prior}; mu ~ Flat(size=2); x ~ MvNormal(mu, {spread})"
    post = pp.fit(text, x=x, V=PSI[:2, :2] if inverse else np.linalg.inv(PSI[:2, :2]))
    law = stats.invwishart(16, scale) if inverse else stats.wishart(16, np.linalg.inv(scale))
    assert post["S[0, 1]"].mean() == pytest.approx(law.mean()[0, 1], rel=1e-5)
    assert post["mu[0]"].std() == pytest.approx(np.sqrt(scale[0, 0] / 13 / 12), rel=1e-5)


@pytest.mark.parametrize(
    ("text", "values", "words"),
    [
        ("b ~ MvNormal(0, [[1, 2], [2, 1]])", {}, "positive definite"),
        ("b ~ MvNormal(0, V)", {"V": [[0.1, 0.3], [0.3, 0.9]]}, "positive definite"),
        ("b ~ MvNormal(0, V)", {"V": [[1, 0.5], [0, 1]]}, "symmetric"),
        ("b ~ MvNormal(0, V)", {"V": X}, "12 by 3"),
        ("b ~ MvNormal(0, [1, 2])", {}, "must be a matrix"),
        ("b ~ MvNormal([0, 0], V)", {"V": PSI}, "2 components, but cov has 3 rows"),
        ("b ~ MvNormal([0, 0])", {}, "either cov= or precision="),
        ("S ~ Wishart(2, V)", {"V": PSI}, "df must be above 2"),
        (NIW, {"V": PSI, "m0": 0, "x": X[:, :2]}, "3 rows.*2 components"),
        ("r ~ Normal(0, 1); x ~ MvNormal(0, [[1, r], [r, 1]])", {"x": X[:, :2]}, "positive definite.*prior allows"),
        ("r ~ Beta(1, 1); x ~ MvNormal(0, [[1, r], [0, 1]])", {"x": X[:, :2]}, "symmetric"),
        ("m ~ Flat(); [a, b] ~ Normal(m, 1)", {}, "Multinomial or MvNormal"),
    ],
)
def test_refusals(text, values, words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(text, **values)


def test_rows_with_weights_and_their_own_precision():
    rows = {"n": np.arange(1, 13), "weights": np.linspace(0.5, 2, 12)}
    post = pp.fit("S ~ InverseWishart(3, [[2]]); x ~ MvNormal(1, S / n)", x=X[:, :1], **rows)
    squares = rows["weights"] @ (rows["n"] * (X[:, 0] - 1) ** 2)
    agrees(post["S[0, 0]"], stats.invgamma((3 + 15) / 2, scale=1 + squares / 2))


def test_a_supplied_covariance_can_be_saved_and_updated(tmp_path):
    text = "mu ~ MvNormal(0, C); x ~ MvNormal(mu, C)"
    pp.fit(text, x=X[:11], C=PSI).save(tmp_path / "mu.propto")
    post = pp.load(tmp_path / "mu.propto").update(x=X[11])
    agrees(post["mu[2]"], stats.norm(X[:, 2].sum() / 13, np.sqrt(PSI[2, 2] / 13)))


def test_a_vector_has_no_predictive_marginal():
    with pytest.raises(pp.ProptoError, match="one number"):
        pp.fit(NIW, x=X, V=PSI, m0=M0).predictive("x")
