"""`regress`: against maximum likelihood, against text written by hand, and on every kind of table."""

import datetime
import json
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import special, stats

import propto as pp
from propto.api.formulas.regress import formula_text
from propto.cli import main
from propto.language.formula import parse_formula


def text_of(formula, data, family="normal", priors=None, weights=None):
    return formula_text(formula, data, {}, family=family, priors=priors, weights=weights, encoding="utf-8")


def names_in(text):
    return [each.name for each in pp.Model(text).statements if each.sign == "~"][:-1]


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(50, 10, n), rng.choice(["b", "a"], n)
    eta = 0.04 * (x - 50) + 0.5 * (g == "b")
    mean, p, time = np.exp(1 + eta), special.expit(eta), np.exp(1 + eta) * rng.weibull(1.5, n)
    t, trials = rng.uniform(1, 3, n), rng.integers(1, 9, n)
    return {
        "x": x,
        "g": g,
        "h": rng.choice(["u", "v", "w"], n),
        "k": rng.integers(0, 6, n),
        "t": t,
        "trials": trials,
        "running": time > 6,
        "normal": 100 + 3 * eta + rng.normal(size=n),
        "student": 100 + 3 * eta + rng.standard_t(4, n),
        "lognormal": mean * rng.lognormal(0, 0.5, n),
        "gamma": rng.gamma(5, mean / 5),
        "weibull": np.minimum(time, 6),
        "bernoulli": rng.binomial(1, p),
        "binomial": rng.binomial(trials, p),
        "beta": rng.beta(12 * p, 12 * (1 - p)),
        "ordinal": np.digitize(eta + rng.logistic(size=n), [-1, 0.3, 1.5]) + 1,
        "poisson": rng.poisson(mean * t),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + mean)),
    }


SMALL = table(60)
SLOPES = ["b_x", "b_g_b"]
LEFT = {"binomial": "binomial | trials(trials)", "weibull": "weibull | cens(running)"}


def formula_for(family):
    return f"{LEFT.get(family, family)} ~ x + g" + " + offset(log(t))" * (family == "poisson")


def maximum_likelihood(family, d):
    """The estimates and standard errors of some expressions, from statsmodels."""
    from statsmodels.base.model import GenericLikelihoodModel
    from statsmodels.discrete.discrete_model import NegativeBinomial
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.miscmodels.tmodel import TLinearModel
    from statsmodels.othermod.betareg import BetaModel
    from statsmodels.regression.linear_model import OLS

    y, X = d[family], np.column_stack([np.ones(len(d["x"])), d["x"] - 50, d["g"] == "b"])

    class Weibull(GenericLikelihoodModel):
        def loglikeobs(self, b):
            law = stats.weibull_min(b[3], scale=np.exp(X @ b[:3]) / special.gamma(1 + 1 / b[3]))
            return np.where(d["running"], law.logsf(y), law.logpdf(y))

    newton = {"method": "newton", "disp": 0}
    fit, others = {
        "normal": (lambda: OLS(y, X).fit(), []),
        "lognormal": (lambda: OLS(np.log(y), X).fit(), []),
        "student": (lambda: TLinearModel(y, X).fit([100, 0.12, 1.5, 4, 1], **newton), ["nu", "sigma"]),
        "gamma": (lambda: GLM(y, X, families.Gamma(families.links.Log())).fit(), []),
        "weibull": (lambda: Weibull(y, X, extra_params_names=["k"]).fit([0.9, 0.04, 0.5, 1.5], **newton), ["shape"]),
        "bernoulli": (lambda: GLM(y, X, families.Binomial()).fit(), []),
        "binomial": (lambda: GLM(np.column_stack([y, d["trials"] - y]), X, families.Binomial()).fit(), []),
        "beta": (lambda: BetaModel(y, X).fit(disp=0), ["log(phi)"]),
        "ordinal": (lambda: OrderedModel(y, X[:, 1:], distr="logit").fit(**newton), ["cut[0] - 50 * b_x"]),
        "poisson": (lambda: GLM(y, X, families.Poisson(), exposure=d["t"]).fit(), []),
        "negative_binomial": (lambda: NegativeBinomial(y, X).fit(**newton), ["1 / shape"]),
    }[family]
    result = fit()
    asked = ["b_Intercept + 50 * b_x"] * (family != "ordinal") + SLOPES + others
    return zip(asked, result.params, result.bse, strict=False)


FAMILIES = [name for name in SMALL if name not in ("x", "g", "h", "k", "t", "trials", "running")]


@pytest.mark.parametrize("family", FAMILIES)
def test_wide_priors_agree_with_maximum_likelihood(family):
    """A posterior mean differs from the maximum by about 1 / sqrt(n) of an sd, times the likelihood's skewness."""
    data = table(300 if family == "beta" else 1000)  # its density is costly
    wide = {"cut": "Ordered(Normal(0, 100), size=3)"} if family == "ordinal" else {"b_Intercept": "Normal(0, 1000)"}
    post = pp.regress(formula_for(family), data, family=family, priors=wide | {"b": "Normal(0, 100)"})
    with warnings.catch_warnings(action="ignore"):
        expected = list(maximum_likelihood(family, data))
    for of, estimate, se in expected:
        assert post[of].mean() == pytest.approx(estimate, abs=(0.1 if "b_" in of else 0.5) * se), of
        assert post[of].std() == pytest.approx(se, rel=0.04 if "b_" in of else 0.2), of


@pytest.mark.parametrize(
    ("family", "formula", "y_unit"),
    [
        ("normal", "normal ~ x * g + (1 | k)", 1e-7),
        ("lognormal", "lognormal ~ x + g", 1e5),
        ("bernoulli", "bernoulli ~ x + g", 1),
        ("gamma", "gamma ~ x + g", 1e3),
    ],
)
def test_units_change_only_the_units_of_the_answer(family, formula, y_unit):
    data = table(15, seed=1)  # so few rows that the priors matter
    post = pp.regress(formula, data, family=family)
    other = pp.regress(formula, data | {"x": data["x"] * 2.54e6, family: data[family] * y_unit}, family=family)
    unit, shift = (y_unit, 0) if family == "normal" else (1, np.log(y_unit))
    for name, times, plus in [("b_x", unit / 2.54e6, 0), ("b_g_b", unit, 0), ("b_Intercept", unit, shift)]:
        allowed = (1e-4 + 4 * (post.error + other.error)) * other[name].std()
        assert other[name].mean() == pytest.approx(post[name].mean() * times + plus, abs=allowed)
        assert other[name].std() == pytest.approx(post[name].std() * times, abs=3 * allowed)


def test_the_default_priors_are_those_written_by_hand():
    x, y, b = SMALL["x"], SMALL["normal"], SMALL["g"] == "b"
    s, sx, sb = (float(np.std(each, ddof=1)) for each in (y, x, b))
    by_hand = f"""
        a ~ Normal({y.mean()}, 2.5 * {s}); b_x ~ Normal(0, 2.5 * {s / sx}); b_g_b ~ Normal(0, 2.5 * {s / sb})
        b_Intercept = a - b_x * {x.mean()} - b_g_b * {b.mean()}
        sigma ~ Exponential(1 / {s}); sd_k_x ~ Exponential({sx / s}); r[k] ~ Normal(0, sd_k_x)
        normal ~ Normal(b_Intercept + (b_x + r[k]) * x + b_g_b * (g == 'b'), sigma)
    """
    post, expected = pp.regress("normal ~ x + g + (0 + x | k)", SMALL), pp.fit(by_hand, SMALL)
    for name in ["b_Intercept", *SLOPES, "sigma", "sd_k_x"]:
        assert post[name].mean() == pytest.approx(expected[name].mean(), abs=1e-4 * expected[name].std())
    assert post.log_evidence == pytest.approx(expected.log_evidence, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "formula", "centre"),
    [
        ("poisson", "poisson ~ offset(log(t))", np.log(SMALL["poisson"].sum() / SMALL["t"].sum())),
        ("binomial", "binomial | trials(trials) ~ 1", special.logit(SMALL["binomial"].sum() / SMALL["trials"].sum())),
        ("normal", "normal ~ offset(x)", np.mean(SMALL["normal"] - SMALL["x"])),
    ],
)
def test_the_intercept_allows_for_trials_and_offsets(family, formula, centre):
    prior = text_of(formula, SMALL, family).splitlines()[1]
    assert pp.fit(prior)["b_Intercept"].mean() == pytest.approx(centre, abs=1e-5)


def test_known_standard_errors_give_the_weighted_mean():
    post = pp.regress("y | se(s) ~ 1", y=[1, 2, 4], s=[1, 1, 0.5], priors={"b_Intercept": "Flat()"})
    assert (post["b_Intercept"].mean(), post["b_Intercept"].var()) == pytest.approx((19 / 6, 1 / 6))


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("x * g", "b_x b_g_b b_x__g_b b_Intercept"),
        ("g:x + x + g - g", "b_x b_g_b__x b_Intercept"),
        ("g:x", "b_g_a__x b_g_b__x b_Intercept"),
        ("g / x", "b_g_b b_g_a__x b_g_b__x b_Intercept"),
        ("0 + g + h", "b_h_v b_h_w b_g_a b_g_b"),
        ("x - 1", "b_x"),
        ("(x + t + g)^2 - x:t", "b_x b_t b_g_b b_x__g_b b_t__g_b b_Intercept"),
        ("log(x) + I(x^2) + I(x > 50)", "b_log_x b_x_2 b_x_gt_50 b_Intercept"),
        ("factor(h, levels=['w'])", "b_h_u b_h_v b_Intercept"),
        ("factor(k)", "b_k_1 b_k_2 b_k_3 b_k_4 b_k_5 b_Intercept"),
        ("running", "b_running b_Intercept"),
        ("(1 | k) + (x | k)", "b_Intercept sd_k_Intercept sd_k_x cor_k r_k_Intercept r_k_x"),
        ("(x || k)", "b_Intercept sd_k_Intercept r_k_Intercept sd_k_x r_k_x"),
        ("(1 | k/g) + (1 | k)", "b_Intercept sd_k_Intercept r_k_Intercept sd_k__g_Intercept r_k__g_Intercept"),
    ],
)
def test_terms_and_their_names(right, names):
    assert names_in(text_of(f"normal ~ {right}", SMALL)) == [*names.split(), "sigma"]


@pytest.mark.parametrize("right", ["g * h", "g:h", "0 + g:h", "g / h", "h + g:h - 1"])
def test_every_coding_of_two_factors_fits_the_cell_means(right):
    flat = dict.fromkeys(names_in(text_of(f"normal ~ {right}", SMALL))[:-1], "Normal(0, 1e5)")
    post = pp.regress(f"normal ~ {right}", SMALL, priors=flat)
    mu = next(line for line in post.model.text.splitlines() if line.startswith("mu = ")).removeprefix("mu = ")
    assert len(flat) == 6
    for g, h in [("a", "u"), ("b", "w")]:
        cell = mu
        for key, label in [(key, label) for key, labels in [("g", "ab"), ("h", "uvw")] for label in labels]:
            cell = cell.replace(f"({key} == '{label}')", str(int(label in (g, h))))
        assert post[cell].mean() == pytest.approx(SMALL["normal"][(SMALL["g"] == g) & (SMALL["h"] == h)].mean())


def test_cell_means_far_from_zero_are_not_shrunk_to_it():
    post = pp.regress("normal ~ 0 + g", SMALL)
    assert post["b_g_a"].mean() == pytest.approx(SMALL["normal"][SMALL["g"] == "a"].mean(), abs=0.01)


ODD = pl.DataFrame(
    {
        "Net sales": SMALL["normal"][:30],
        "Sepal.Length": [None, *SMALL["x"][1:30]],
        "it's": ["only in a dropped row", None, *["a b", "a-b", "O'Neil", 'é "x"'] * 7],
        "pi": [0.5, 2.5, 10.0] * 10,
        "mu": SMALL["t"][:30],
        "sigma": SMALL["t"][30:],
        "shop id": ["p", "q", None, "r", "s"] * 6,
    }
)
ODD_FORMULA = "`Net sales` ~ Sepal.Length + `it's` + factor(pi) + mu + (1 | `shop id`)"


@pytest.mark.parametrize("kind", ["mapping", "polars", "lazy", "pandas", "arrow", "duckdb", "csv", "parquet", "large"])
def test_odd_names_and_missing_values_in_every_kind_of_table(kind, tmp_path, monkeypatch):
    ODD.write_csv(tmp_path / "odd.csv")
    ODD.write_parquet(tmp_path / "odd.parquet")
    if kind == "large":
        monkeypatch.setattr("propto.data.files.opening.MOST_BYTES_IN_MEMORY", 0)
    data = {
        "mapping": lambda: ODD.to_dict(as_series=False),
        "polars": lambda: ODD,
        "lazy": ODD.lazy,
        "pandas": ODD.to_pandas,
        "arrow": ODD.to_arrow,
        "duckdb": lambda: duckdb.from_arrow(ODD.to_arrow()),
        "parquet": lambda: tmp_path / "odd.parquet",
    }.get(kind, lambda: tmp_path / "odd.csv")()
    post, complete = pp.regress(ODD_FORMULA, data), pp.regress(ODD_FORMULA, ODD.drop_nulls())
    assert post.model.text == complete.model.text
    assert names_in(post.model.text) == [
        *["b_Sepal_Length", "b_it_s_a_b", "b_it_s_a_b_2", "b_it_s_é_x", "b_pi_2_5", "b_pi_10", "b_mu", "b_Intercept"],
        *["sd_shop_id_Intercept", "r_shop_id_Intercept", "sigma_2"],
    ]
    assert post["b_mu"].mean() == pytest.approx(complete["b_mu"].mean(), rel=1e-5)


def test_a_text_file_is_read_as_a_fit_reads_it(tmp_path):
    rows = [f"{i % 7},5;{i}%;{['0', '1', '2+'][i % 3]};{['no', 'yes'][i % 2]}" for i in range(20)]
    (path := tmp_path / "a.csv").write_text("\n".join(["y;share;children;town", *rows]))
    formula = "y ~ share + children + town"
    assert names_in(text_of(formula, path))[:4] == ["b_share", "b_children_1", "b_children_2_plus", "b_town_yes"]
    path.write_text(path.read_text().replace("13%", "l3%"))
    with pytest.raises(pp.DataError, match="line 15"):
        text_of(formula, path)


def test_weights_count_as_repeated_rows():
    frame = pl.DataFrame(SMALL)
    repeated = frame[np.repeat(np.arange(60), SMALL["k"])]
    assert text_of("normal ~ x + h", frame, weights="k") == text_of("normal ~ x + h", repeated)


def test_responses_that_are_text():
    data = SMALL | {"said": np.array(["no", "yes"])[SMALL["bernoulli"]]}
    data |= {"fate": np.array(["alive", "dead"])[SMALL["bernoulli"]]}
    expected = pp.regress("bernoulli ~ x", data, family="bernoulli")["b_x"].mean()
    for left in ("said", "fate", "fate == 'dead'", "I(fate == 'dead')"):
        assert pp.regress(f"{left} ~ x", data, family="binomial")["b_x"].mean() == pytest.approx(expected)


def test_an_ordinal_response_that_is_text_needs_its_order():
    order = ["low", "mid", "high", "top"]
    grade = np.array(order)[SMALL["ordinal"] - 1]
    with pytest.raises(pp.ModelError):
        text_of("grade ~ x", SMALL | {"grade": grade}, "ordinal")
    for left, data in [
        (f"factor(grade, levels={order})", SMALL | {"grade": grade}),
        ("grade", pl.DataFrame({"x": SMALL["x"], "grade": pl.Series(grade, dtype=pl.Enum(order))})),
        ("grade", pd.DataFrame({"x": SMALL["x"], "grade": pd.Categorical(grade, order, ordered=True)})),
    ]:
        assert pp.Model(text_of(f"{left} ~ x", data, "ordinal")).text.endswith(f"labels={order})")


def test_dates_and_categories():
    days = [datetime.date(2024, 1, 1 + int(k)) for k in SMALL["k"]]
    frame = pd.DataFrame(SMALL | {"day": days, "code": pd.Categorical(SMALL["k"])})
    expected = pp.regress("normal ~ factor(k)", frame).log_evidence
    for right in ("code", "factor(day)"):
        assert pp.regress(f"normal ~ {right}", frame).log_evidence == pytest.approx(expected)
    trend = pp.regress("normal ~ I(day - '2024-01-01')", frame)
    assert trend.log_evidence == pytest.approx(pp.regress("normal ~ k", frame).log_evidence)
    with pytest.raises(pp.ModelError):
        text_of("normal ~ day", frame)


@pytest.mark.parametrize(
    ("right", "named"),
    [
        ("x + t + fahrenheit", ["fahrenheit", "x"]),
        ("g + flag", ["flag", "g == 'b'"]),
        ("0 + g + one", ["one", "g == 'a'", "g == 'b'"]),
        ("x + one", ["one"]),
        ("g * factor(flag)", ["flag == 1"]),
    ],
)
def test_columns_that_repeat_each_other_are_refused_by_name(right, named):
    data = SMALL | {"fahrenheit": 32 + 1.8 * SMALL["x"], "flag": 1 * (SMALL["g"] == "b"), "one": np.full(60, 0.1)}
    with pytest.raises(pp.DataError) as refusal:
        pp.regress(f"normal ~ {right}", data)
    assert all(name in str(refusal.value) for name in named)


@pytest.mark.parametrize(
    "marked",
    [
        *("§~ x", "normal§", "normal ~§", "normal ~ x +§", "normal ~ x §t", "normal ~ §xx", "normal ~ §(x + t"),
        *("normal ~ x§^2", "normal ~ §2 * x", "normal ~ §te(x)", "normal ~ (x | k) + (t §| k)"),
        *("normal ~ s(§g)", "normal ~ s(x§, k=5)", "normal ~ g:§s(x)", "normal ~ (g * h * x §| k)"),
        *("normal ~ x §| k", "normal ~ §."),
        *("normal ~ (1 | §)", "normal ~ x:§(1 | k)", "normal ~ §lg(x)", "normal ~ §normal", "normal ~ x §~ t"),
        *("normal | §trial(k) ~ x", "normal | trials(§k) ~ x", "§cbind(k, t) ~ x", "normal ~ factor(§k + 1)"),
        *("normal ~ §__import__('os')", "normal ~ x§; a = 1", "§normal ~ 0", "normal ~ factor(h, levels=[§'z'])"),
    ],
)
def test_a_bad_formula_is_refused_with_its_place(marked):
    with pytest.raises(pp.ModelError) as refusal:
        pp.regress(marked.replace("§", ""), SMALL)
    assert str(refusal.value).startswith(f"line 1, column {marked.index('§') + 1}:")


def test_terms_cannot_multiply_without_bound():
    with pytest.raises(pp.ModelError):
        parse_formula("y ~ " + " * ".join(f"x{i}" for i in range(40)))
    with pytest.raises(pp.ModelError):
        parse_formula("y ~ " + "(" * 2000 + "x" + ")" * 2000)


def test_priors_by_name_by_class_and_from_scipy():
    priors = {"b_x": stats.norm(3, 1e-9), "b": "Normal(7, 1e-9)"}
    post = pp.regress("normal ~ x + t", SMALL, priors=priors)
    assert (post["b_x"].mean(), post["b_t"].mean()) == pytest.approx((3, 7))
    for bad in ({"b_z": "Normal(0, 1)"}, {"b_x": "Normal(0, 1); a = 2"}, {"b_x": 3}, "Normal(0, 1)"):
        with pytest.raises(pp.ModelError):
            pp.regress("normal ~ x", SMALL, priors=bad)


def test_it_saves_and_updates_as_its_text_does(tmp_path):
    frame = pl.DataFrame(SMALL)
    first = pp.regress("normal ~ x + g", frame[:30])
    first.save(tmp_path / "saved")
    updated = pp.load(tmp_path / "saved").update(frame[30:])
    assert updated["b_x"].mean() == pytest.approx(pp.fit(first.model.text, frame)["b_x"].mean())


def test_the_command_reads_standard_input():
    csv, priors = pl.DataFrame(SMALL).write_csv(), {"b_x": "Normal(0, 0.01)"}
    arguments = ["regress", "poisson ~ x", "-", "--family", "poisson", "--prior", "b_x=Normal(0, 0.01)"]
    post = pp.regress("poisson ~ x", SMALL, family="poisson", priors=priors)
    assert CliRunner().invoke(main, [*arguments, "--model-only"], input=csv).output == post.model.text + "\n"
    printed = json.loads(CliRunner().invoke(main, [*arguments, "--json"], input=csv).output)
    assert printed["parameters"]["b_x"]["mean"] == pytest.approx(post["b_x"].mean())


@pytest.mark.parametrize(("right", "name"), [("year * g", "b_year__g_b"), ("year + I(year^2)", "b_year_2")])
def test_default_priors_do_not_flatten_a_product_of_columns_far_from_zero(right, name):
    since, b = SMALL["x"] - 50, SMALL["g"] == "b"
    columns = np.column_stack([np.ones(60), since, *([b, since * b] if "g" in right else [since**2])])
    y = SMALL["normal"] + 2 * columns[:, -1] / columns[:, -1].std()
    post = pp.regress(f"y ~ {right}", y=y, year=since + 2000, **({"g": SMALL["g"]} if "g" in right else {}))
    assert post[name].mean() == pytest.approx(np.linalg.lstsq(columns, y)[0][-1], abs=0.1 * post[name].std())


def test_trials_may_be_successes_plus_failures():
    data = SMALL | {"failures": SMALL["trials"] - SMALL["binomial"]}
    post = pp.regress("binomial | trials(binomial + failures) ~ x", data, family="binomial")
    expected = pp.regress("binomial | trials(trials) ~ x", data, family="binomial")
    assert post.log_evidence == pytest.approx(expected.log_evidence)


@pytest.mark.parametrize(("right", "new"), [("x + g", {"g": ["b", "c"]}), ("x + factor(k)", {"k": [1, 9]})])
def test_a_new_label_does_not_pass_for_the_first(right, new):
    post, rows = pp.regress(f"normal ~ {right}", SMALL), pl.DataFrame(new | {"x": [50, 50], "normal": [99, 101]})
    for ask in (
        lambda rows: post.predict("mu", rows),
        lambda rows: post.predict("normal", rows),
        lambda rows: post.average("mu", rows),
        lambda rows: post.update(rows),
        lambda rows: post.update(rows.lazy()),
    ):
        ask(rows[:1])
        with pytest.raises(pp.ProptoError):
            ask(rows)
    assert post.predict("b_x * x", rows)["mean"][1] == pytest.approx(50 * post["b_x"].mean())


def test_require_holds_for_the_rows_that_are_used_and_takes_only_inputs():
    model = "p ~ Beta(1, 1); adult = require(age >= 18); x ~ Bernoulli(p)"
    assert pp.fit(model, x=[1, None], age=[18, 3])["p"].mean() == pytest.approx(2 / 3)
    with pytest.raises(pp.DataError, match="row 2"):
        pp.fit(model, x=[1, 0], age=[18, 3])
    with pytest.raises(pp.ModelError):
        pp.fit(model.replace("age", "p"), x=[1, 0])


def test_a_standardised_column_only_rescales_its_coefficient():
    post, plain = pp.regress("normal ~ I((x - mean(x)) / sd(x))", SMALL), pp.regress("normal ~ x", SMALL)
    assert post.log_evidence == pytest.approx(plain.log_evidence, abs=1e-4)


def test_correlated_effects_are_those_written_by_hand():
    text = text_of("normal ~ 0 + (g + x | k)", SMALL, priors={"cor": "LKJ(2)"})
    s, sds = np.std(SMALL["normal"], ddof=1), [1, np.std(SMALL["g"] == "b", ddof=1), np.std(SMALL["x"], ddof=1)]
    assert text.splitlines()[1:6] == [
        *(f"sd_k_{n} ~ Exponential(scale={s / sd:.6g})" for n, sd in zip(("Intercept", "g_b", "x"), sds, strict=True)),
        "cor_k ~ LKJ(eta=2)",
        "[r_k_Intercept[k], r_k_g_b[k], r_k_x[k]] ~ MvNormal(0, sd=[sd_k_Intercept, sd_k_g_b, sd_k_x], corr=cor_k)",
    ]
    assert "mu = r_k_Intercept[k] + r_k_g_b[k] * (g == 'b') + r_k_x[k] * x" in text


@pytest.mark.parametrize("start", [0, np.datetime64("2024-01-31")])
def test_a_smooth_term_is_a_slope_and_a_smooth(start):
    x = np.arange(0, 24, 3)
    y, fixed = np.sin(x / 5), {"b": "Normal(0, 1)", "b_Intercept": "Normal(0, 1)", "sds": "HalfNormal(1)"}
    post = pp.regress("y | se(0.2) ~ s(x)", x=start + x, y=y, priors=fixed)
    text = "a ~ Normal(0, 1); b ~ Normal(0, 1); t ~ HalfNormal(1); f[x] ~ Smooth(t); y ~ Normal(a + b * x + f[x], 0.2)"
    assert post.log_evidence == pytest.approx(pp.fit(text, x=x, y=y).log_evidence)
