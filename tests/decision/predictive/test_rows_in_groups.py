"""Rows in many groups at once, against dense algebra and against a question for each group."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats

import propto as pp
from propto.routing import switched

SHORTCUT, STATISTICS = "rows of many groups", ["mean", "sd", "lower", "upper"]
EFFECTS = "[a[g], b[g]] ~ MvNormal([m, 0], sd=[s, 0.5], corr=0.6); c[h] ~ Normal(0, 0.7); m ~ Normal(0, 2)"
ETA = "eta = a[g] + b[g] * x + c[h] + 0.5 * (side == 'left')"


def table(size, seed):
    rng = np.random.default_rng(seed)
    g, h, x = rng.permutation(size) % 45, rng.permutation(size) % 4, rng.normal(size=size)
    eta = np.sin(g) + 0.3 * x * np.cos(g) + h / 3
    columns = {"g": g, "h": np.array(["north", "south", "east", "west"])[h], "x": x}
    columns |= {"side": rng.choice(["left", "right"], size), "y": rng.normal(eta), "k": rng.poisson(np.exp(eta))}
    return pl.DataFrame(columns)


DATA = table(180, 0)
NEW = pl.concat([table(45, 1), DATA[:2].with_columns(g=pl.lit(99, pl.Int64)), DATA[:1].with_columns(h=pl.lit("up"))])


@cache
def fitted(likelihood, spread="s ~ HalfNormal(1)"):
    return pp.fit(f"{spread}; {EFFECTS}; {ETA}; {likelihood}", DATA)


def test_known_scales_give_the_conditional_normal():
    both = pl.concat([DATA, NEW])
    g, h, x = (both[name].to_numpy() for name in "ghx")
    z, shift = np.column_stack([np.ones(len(x)), x]), 0.5 * (both["side"] == "left").to_numpy()
    prior = 4 + (g == g[:, None]) * (z @ [[1, 0.3], [0.3, 0.25]] @ z.T) + 0.49 * (h == h[:, None]) + np.eye(len(x))
    gain = np.linalg.solve(prior[:180, :180], prior[:180, 180:]).T
    sd = np.sqrt(np.diag(prior[180:, 180:] - gain @ prior[:180, 180:]))
    law = stats.norm(shift[180:] + gain @ (DATA["y"].to_numpy() - shift[:180]), sd)
    with switched() as taken:
        found = fitted("y ~ Normal(eta, 1)", "s ~ LogNormal(0, 1e-4)").predict("y", NEW)
    assert SHORTCUT in taken
    np.testing.assert_allclose(found[STATISTICS].to_numpy().T, [law.mean(), sd, *law.interval(0.95)], atol=1e-6)
    assert found["new"].to_list() == [False] * 45 + [True] * 3


@pytest.mark.parametrize(
    ("likelihood", "of", "within"),
    [
        ("y ~ Normal(eta, 1)", "eta", 0.005),
        ("y ~ Normal(eta, 1)", "expit(eta)", 0.1),
        ("k ~ Poisson(exp(eta))", "eta", 0.1),
        ("k ~ Poisson(exp(eta))", "z ~ Bernoulli(logit=eta)", 0.05),
        ("k ~ Poisson(exp(eta))", "z ~ Binomial(200, logit=eta)", 0.15),
    ],
)
def test_together_agrees_with_one_by_one(likelihood, of, within):
    post, chosen = fitted(likelihood), [3, 46]
    found = post.predict(of, NEW)[chosen][STATISTICS].to_numpy()
    with switched(SHORTCUT):
        expected = post.predict(of, NEW[chosen])[STATISTICS].to_numpy()
    assert (np.abs(found - expected) < within * expected[:, [1]]).all()


def test_draws_give_no_moment_that_a_new_group_lacks():
    """With an exponential tail in s, the mean of exp(s^2 / 2) diverges."""
    post = pp.fit("s ~ Exponential(1); a[g] ~ Normal(0, s); c[h] ~ Normal(0, 1); y ~ Normal(a[g] + c[h], 1)", DATA)
    found = post.predict("exp(a[g] + c[h])", NEW)
    assert not np.isfinite(found["sd"].to_numpy()[45:47]).any()
    assert np.isfinite(found["upper"].to_numpy()).all()


def test_a_misspelt_label_among_many_is_refused():
    with pytest.raises(pp.ProptoError):
        fitted("y ~ Normal(eta, 1)").predict("eta", pl.concat([NEW, NEW[:1].with_columns(h=pl.lit("North"))]))


def test_a_value_that_is_undefined_in_some_rows_is_refused():
    with pytest.raises(pp.ProptoError):
        fitted("y ~ Normal(eta, 1)").predict("log(eta + w)", NEW, w=np.where(np.arange(len(NEW)) == 20, -1, 50))
