"""The report as a colleague gets it: in Chromium, and printed to PDF."""

import io
from datetime import date

import pytest
from browsing import chromium, require_chromium
from click.testing import CliRunner
from pypdf import PdfReader

import propto as pp
from propto.cli import main
from propto.views.figures.chart import names_of

LONG = " + ".join(f"{number}.25 * 0" for number in range(101, 125))
MODEL = f"""# How <b>noisy</b> is the gauge?
mu ~ Normal({LONG}, var=10 * v)  # from last year
v ~ InverseGamma(2.5, 0.7)
x ~ Normal(mu, var=v)"""
TITLE = "Gauge <i>7</i>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    require_chromium()
    folder = tmp_path_factory.mktemp("report")
    (folder / "gauge.csv").write_text("x\n1\n2\n4\n")
    words = ["fit", MODEL, folder / "gauge.csv", "--of", "sqrt(v)", "--title", TITLE, "--report", folder / "r.html"]
    assert CliRunner().invoke(main, list(map(str, words))).exit_code == 0
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 720, "height": 800})
        page.goto((folder / "r.html").as_uri())
        yield page


def printed(page, height):
    return [each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(width="18cm", height=height))).pages]


def squeezed(text):
    return "".join(text.split())


def test_the_print_keeps_the_whole_model(page):
    assert squeezed(MODEL) in squeezed("".join(printed(page, "27cm")))


@pytest.mark.parametrize("height", ["23cm", "25cm", "27cm", "29cm"])
def test_no_page_ends_with_a_heading(page, height):
    headings = {squeezed(each).lower() for each in page.locator("h2, h3").all_text_contents()}
    assert not headings & {squeezed(text.splitlines()[-1]).lower() for text in printed(page, height)}


def test_it_says_what_it_is_about(page):
    assert page.title() == page.locator("h1").text_content() == TITLE
    assert (date.today() - date.fromisoformat(page.locator("time").text_content())).days in (0, 1)
    assert "gauge.csv" in page.locator("body").inner_text() and "/gauge.csv" not in page.content()
    captions = page.locator("figure figcaption").all_text_contents()
    assert len(captions) == page.locator("figure").count() and "sqrt(v)" in captions[1]
    assert all(len(caption.split()) > 5 for caption in captions)


def test_formulas_fit_the_width_and_their_brackets_stretch(page):
    assert page.locator(".formula").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    brackets = page.locator("mo[stretchy=true]").evaluate_all("all => all.map(e => e.getBoundingClientRect().height)")
    assert max(brackets) > 30


def test_the_names_of_the_files_last_through_updates_and_saving(tmp_path):
    post = pp.fit("p ~ Beta(1, 1); x ~ Bernoulli(p)")
    for day in range(12):
        assert post.history.files == ("",) * (day > 10) + tuple(f"{each}.csv" for each in range(day))[-10:]
        (tmp_path / f"{day}.csv").write_text("x\n1\n")
        post.update(tmp_path / f"{day}.csv").save(tmp_path / "p.propto")
        post = pp.load(tmp_path / "p.propto")
    assert pp.fit(post.model, x=[0]).update(tmp_path / "0.csv").history.files == ("", "0.csv")


def test_a_title_needs_a_report():
    assert CliRunner().invoke(main, ["fit", "p ~ Beta(1, 1)", "--title", "A"]).exit_code == 2


def test_long_labels_stay_distinct():
    north = "Northern regional outlet number {} of the chain, in {} street, by the railway station"
    labels = [north.format(number, street) for number in (1, 2, 12) for street in ("High", "Low")]
    labels += ["x" * 50, "x" * 51, "Online"]
    names = names_of(labels)
    assert len(set(names)) == len(labels) and max(map(len, names)) < 45 and names[-1] == "Online"
