"""Every step typesets, and a user's names stay text."""

import shutil
import subprocess

import pytest
from matplotlib.mathtext import MathTextParser

import propto as pp

AWKWARD = r"`<b>a & $5% #_{x}^~\input'`"
MODELS = [
    "theta ~ Beta(alpha, beta); x ~ Binomial(m, theta)",
    "theta ~ Poisson(1); x ~ Uniform(theta, theta + 1)",
    "theta ~ Uniform(0, 1); x ~ Uniform(0, theta)",
    "σ2 ~ InverseGamma(a0, b_0); mu ~ Normal(m, var=σ2 / k); unit_price ~ Normal(mu, var=σ2)",
    "lambda ~ Jeffreys(); x ~ Censored(Exponential(lambda), right=c)",
    "a ~ Exponential(1); t[g] ~ Beta(a, a); x ~ Bernoulli(t[g])",
    "p ~ Dirichlet(a, labels=['re$d', 'b_']); x ~ Categorical(p)",
    f"{AWKWARD} ~ Gamma(a, b); `x y` ~ Poisson({AWKWARD})",
]


@pytest.fixture(scope="module")
def derivations():
    return [*map(pp.derive, MODELS), pp.conjugate_prior("x ~ Gamma(theta, r)")]


def test_matplotlib_typesets_each_step(derivations):
    parser = MathTextParser("path")
    for latex in {step.latex for derived in derivations for step in derived.steps}:
        assert parser.parse(f"${latex}$").width > 0


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs LaTeX")
def test_latex_typesets_the_whole(derivations, tmp_path):
    body = "\n\n".join(derived.latex() for derived in derivations)
    document = rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "-draftmode", "all.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-1500:]


def test_names_stay_text():
    derived = pp.derive(MODELS[-1])
    assert "<b>a" not in derived._repr_html_()
    assert r"\input" not in derived.latex()
    assert "\x1b" not in str(pp.derive("`t\x1b[2J` ~ Beta(1, 1); x ~ Bernoulli(`t\x1b[2J`)"))
