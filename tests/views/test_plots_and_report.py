"""Figures as Matplotlib draws them, and the report."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import propto as pp
from propto.cli import main
from propto.views.plots.sheet import save

COIN = "theta ~ Beta(2, 2); x ~ Bernoulli(theta)"
LABELS = ["<script>", "$x^$", "_hidden", "a & b"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def labelled():
    return pp.fit("`$y^$ <img>`[g] ~ Gamma(2, 1); x ~ Poisson(`$y^$ <img>`[g])", g=LABELS, x=[1, 5, 9, 2])


def test_a_marginal_draws_on_the_axes_that_it_is_given(ax):
    assert pp.fit(COIN, x=[1, 1, 0])["theta"].plot(ax=ax, prior=False) is ax
    x, y = ax.lines[0].get_data()
    assert y[(x > 0) & (x < 1)] == pytest.approx(stats.beta(4, 3).pdf(x[(x > 0) & (x < 1)]))


def test_a_second_plot_on_the_same_axes_keeps_the_first_in_view(ax):
    for mean in (0, 50):
        pp.fit(f"m ~ Normal({mean}, 1)")["m"].plot(ax)
    assert ax.get_xlim()[0] < -3 and ax.get_xlim()[1] > 53


def test_without_axes_pyplot_gets_the_figure():
    pyplot.switch_backend("agg")
    figure = pp.fit(COIN, x=[1]).plot()
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)


def test_too_few_axes_are_refused(labelled, ax):
    with pytest.raises(pp.ProptoError, match="needs 2 axes"):
        labelled.plot(ax=ax)


def test_labels_stay_text_in_a_plot(labelled, ax):
    labelled.plot(ax=ax, kind="density")
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(LABELS)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_files(labelled, tmp_path, suffix, start):
    save(lambda figure: labelled.plot(ax=figure), tmp_path / f"plot.{suffix}")
    assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize(("name", "words"), [("plot.bmp", "must end in"), ("nowhere/plot.png", "Cannot write")])
def test_bad_files_are_refused(tmp_path, name, words):
    with pytest.raises(pp.ProptoError, match=words):
        save(lambda figure: pp.fit(COIN, x=[1]).plot(ax=figure), tmp_path / name)


def test_data_stand_beside_the_predictive(ax):
    counts = [0, 1, 1, 3]
    pp.fit("r ~ Gamma(2, 1); x ~ Poisson(r)", x=counts).predictive("x").plot(ax, data=counts)
    x, y = next(line for line in ax.lines if line.get_marker() == "o").get_data()
    assert y == pytest.approx(stats.nbinom(7, 5 / 6).pmf(x))
    outline = ax.patches[0].get_xy()
    assert outline[:8:2] == pytest.approx(np.array([[-0.5, 0.25], [0.5, 0.5], [1.5, 0], [2.5, 0.25]]))


def test_the_report_has_everything_and_needs_nothing(tmp_path):
    path, plot = tmp_path / "report.html", tmp_path / "plot.png"
    words = ["fit", COIN, "--set", "x=1,1,0,1,", "--event", "theta > 0.5", "--report", path, "--plot", plot]
    assert CliRunner().invoke(main, list(map(str, words))).exit_code == 0
    text = path.read_text("utf-8")
    page = Page(text)
    for words in ["Beta(alpha=2, beta=2)", "4 rows, 1 left out", "Beta(alpha=5, beta=3)", "0.625", "closed form"]:
        assert words in page.text
    assert f"{stats.beta(5, 3).sf(0.5):.4f}" in page.text
    assert {"svg", "math", "mfrac"} <= page.tags and "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links) and not re.search(r"url\((?!#)|@import", text)
    assert plot.exists()


def test_a_report_without_a_closed_form_gives_the_error_and_no_derivation(tmp_path):
    pp.fit("m ~ Normal(0, 3); x ~ Cauchy(m, 1)", x=[1, 2]).report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "quadrature, error about" in page.text and "math" not in page.tags


def test_labels_stay_text_in_a_report(labelled, tmp_path):
    labelled.report(tmp_path / "report.html", title="</title><script>")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "math" in page.tags and page.tags.isdisjoint({"script", "img"})
    assert all(page.text.count(label) >= 3 for label in LABELS)  # in the table and in both charts


def test_risk_curves(ax):
    assert pp.risk(COIN, ["mean(x)"], rows=10).plot(ax) is ax
    theta, risk = ax.lines[0].get_data()
    assert risk == pytest.approx(theta * (1 - theta) / 10)


def test_consistency_has_three_charts_or_one(ax):
    result = pp.consistency("m ~ Normal(0, 1); x ~ Normal(m, 1)", rows=[10, 100], eps=0.2)
    rows, risk = result.plot(Figure()).axes[2].lines[-1].get_data()
    assert risk == pytest.approx(1 / (rows + 1), rel=0.1)
    result.plot(ax)
    rows, missed = ax.lines[-1].get_data()
    assert missed == pytest.approx(2 * stats.norm.sf(0.2 * np.sqrt(rows + 1)), abs=0.05)


def test_sensitivity_overlays_the_posteriors(ax):
    pp.sensitivity("t ~ Beta(a, a); x ~ Bernoulli(t)", x=[1, 1, 0], a=[1, 10]).plot(ax)
    for line, a in zip(ax.lines, (1, 10), strict=True):
        x, y = line.get_data()
        assert y[np.isfinite(y)] == pytest.approx(stats.beta(a + 2, a + 1).pdf(x[np.isfinite(y)]))


def test_a_check_marks_the_observed_value(ax):
    x = [0, 0, 9, 1]
    pp.fit("r ~ Gamma(2, 1); x ~ Poisson(r)", x=x).check("max(x)", x=x).plot(ax)
    assert list(ax.lines[0].get_xdata()[:2]) == [9, 9] and ax.get_xlim()[1] > 9


@pytest.mark.parametrize(
    "words",
    [
        ["risk", COIN, "bayes", "--rows", "5"],
        ["consistency", COIN],
        ["sensitivity", COIN, "--set", "x=1,0"],
        ["sensitivity", "p[g] ~ Beta(2, 2); x ~ Bernoulli(p[g])", "--set", "x=1,0", "--set", "g=a,b"],
        ["check", COIN, "--set", "x=1,0", "--of", "sum(x)"],
    ],
)
def test_other_commands_draw_too(tmp_path, words):
    assert CliRunner().invoke(main, [*words, "--plot", str(tmp_path / "plot.svg")]).exit_code == 0
    assert (tmp_path / "plot.svg").stat().st_size
