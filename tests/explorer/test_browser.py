"""The explorer in headless Chromium."""

import ast
import re
from pathlib import Path

import pytest
from browsing import (
    PATIENCE,
    answered,
    choose,
    chromium,
    explorer,
    open_page,
    require_chromium,
    settle,
    slider,
    turn_to,
)
from playwright.sync_api import expect

import propto as pp

expect.set_options(timeout=PATIENCE)

AB = "p[arm] ~ Beta(1, 1)\nsales ~ Binomial(visits, p[arm])"
GOOD = b"arm,visits,sales\nA,1000,9\nB,100,5\n"

# The highest point of the thickest line on the canvas, which is the posterior.
PEAK = """() => {
    const {x, y} = Bokeh.documents[0].get_model_by_name("line").data
    const heights = Array.from(y[0], (each) => each || 0)
    return x[0][heights.indexOf(Math.max(...heights))]
}"""


@pytest.fixture(scope="module")
def running():
    require_chromium()
    with explorer() as address, chromium() as browser:
        context = browser.new_context(viewport={"width": 1280, "height": 720})
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield context, address


@pytest.fixture
def page(running):
    browser, address = running
    requests, errors = [], []
    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: requests.append(socket.url.replace("ws:", "http:")))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    yield open_page(page, address)
    page.close()
    assert requests and all(url.startswith((address, "data:", "about:")) for url in requests)
    assert not errors


def tosses(page):
    return ast.literal_eval(re.search(r"data = (.*)", page.locator(".code pre").first.inner_text())[1])["x"]


def means(page):
    return [float(text) for text in page.locator(".numbers tbody td:nth-child(2)").all_inner_texts()]


def write(page, box, text):
    answered(page, lambda: page.locator(f".{box} textarea").fill(text))


def upload(page, name, content):
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    answered(page, lambda: page.locator("input[type=file]").set_input_files(file))


def nudge(page, title):
    answered(page, lambda: slider(page, title).press("ArrowRight"))


def press(page, name):
    answered(page, page.get_by_role("button", name=name, exact=True).click)


def has_failed(page, words):
    """The error is on screen, and any results are faint."""
    settle(page, "failed")
    expect(page.locator("pre.refusal")).to_contain_text(words)
    expect(page.locator("pre.refusal")).to_be_in_viewport()
    for name in ("picture", "numbers", "code"):
        expect(page.locator(f".{name}")).to_have_css("opacity", "0.35")


def is_current(page, words):
    settle(page, "current")
    expect(page.locator(".numbers")).to_contain_text(words)
    expect(page.locator(".numbers")).to_have_css("opacity", "1")
    expect(page.locator("pre.refusal")).to_have_count(0)


def test_sliders_move_the_prior_and_the_data(page):
    numbers = page.locator(".numbers")
    turn_to(page, "One step")
    expect(numbers).to_contain_text("Beta(alpha=10, beta=6)")
    slider(page, "alpha").press("ArrowRight")
    expect(numbers).to_contain_text("Beta(alpha=11, beta=7)")
    slider(page, "successes").press("ArrowLeft")
    expect(numbers).to_contain_text("Beta(alpha=10, beta=8)")
    assert page.evaluate(PEAK) == pytest.approx(9 / 16, abs=0.005)
    slider(page, "trials").press("Home")
    expect(numbers).to_contain_text("Beta(alpha=4, beta=4)")
    expect(page.locator(".slider", has_text="successes")).to_contain_text("successes: 0")


def test_regenerate_the_truth_and_animate(page):
    first = tosses(page)
    answered(page, page.get_by_role("button", name="Regenerate").click)
    second = tosses(page)
    assert second != first
    assert means(page) == pytest.approx([(3 + sum(second[:n])) / (6 + n) for n in (5, 20, 100)], abs=6e-4)
    answered(page, lambda: slider(page, "true theta").press("Home"))
    expect(page.locator(".legend")).to_contain_text("true theta = 0.01")
    path = tosses(page)
    assert sum(path) < 10
    page.get_by_role("button", name="Animate").click()
    expect(page.locator(".legend")).to_contain_text(re.compile(r"after (?!5 |20 |100 )\d+ rows"))
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Continue")).to_be_visible()
    settle(page)
    rows, mean = page.locator(".numbers tbody tr").last.inner_text().split()[:2]
    assert int(rows) < 100 and float(mean) == pytest.approx((3 + sum(path[: int(rows)])) / (6 + int(rows)), abs=6e-4)
    press(page, "Continue")
    assert int(page.locator(".numbers tbody tr").last.inner_text().split()[0]) >= int(rows)
    expect(page.get_by_role("button", name="Stop")).to_be_visible()


def test_a_column_that_is_missing_is_not_made_up(page, tmp_path):
    write(page, "model", AB)
    upload(page, "ab.csv", wrong := GOOD.replace(b"visits", b"visitors"))
    (tmp_path / "ab.csv").write_bytes(wrong)
    with pytest.raises(pp.ModelError) as refusal:
        pp.fit(AB, tmp_path / "ab.csv")
    has_failed(page, str(refusal.value))
    expect(slider(page, "visits")).to_have_count(0)
    write(page, "model", AB.replace("visits", "visitors"))
    is_current(page, "chance of being highest")
    assert page.locator(".numbers tbody td").first.inner_text() == "B"
    assert page.locator(".views button").all_inner_texts() == ["One step", "Derivation"]
    expect(page.get_by_role("button", name="Simulate")).to_be_hidden()


def test_a_bad_upload_stays_refused_until_it_is_mended(page, tmp_path):
    write(page, "model", AB)
    upload(page, "ab.csv", GOOD)
    upload(page, "ab.csv", GOOD.replace(b"100,5", b"100,500"))
    has_failed(page, re.compile("^ab.csv, line 3"))
    nudge(page, "successes in the prior for p")
    has_failed(page, re.compile("^ab.csv, line 3"))
    upload(page, "ab.csv", GOOD)
    is_current(page, f"{6.2 / 102.2:.4f}")
    expect(page.locator(".code")).to_contain_text("pp.fit(model, 'ab.csv')")
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(80 << 20)
    answered(page, lambda: page.locator("input[type=file]").set_input_files(huge.name))
    has_failed(page, "64 MB")
    upload(page, "ab.csv", GOOD.replace(b"A", "É".encode("cp1252")))
    has_failed(page, "encoding")
    answered(page, lambda: page.locator(".encoding select").select_option("cp1252"))
    is_current(page, "É")


def test_a_misspelt_name_greys_the_last_results(page):
    before = means(page), page.evaluate(PEAK)
    write(page, "model", "mu ~ Normal(0, 1)\nsigma ~ HalfNormal(1)\nx ~ Normal(mu, sigam)")
    has_failed(page, re.compile("sigam .*sigma"))
    expect(page.locator(".stale")).to_be_visible()
    page.mouse.wheel(0, 2000)
    page.wait_for_function("() => scrollY > 100")
    has_failed(page, "sigam")
    assert (means(page), page.evaluate(PEAK)) == before
    write(page, "model", "r ~ Gamma(2, 1)\nx ~ Poisson(r)")
    is_current(page, "100")


def test_a_pasted_list_and_a_prior_s_slider(page):
    choose(page, "A normal mean")
    write(page, "pasted", "12,5 13,1 12,8")
    is_current(page, "x: 3 rows")
    nudge(page, "sd in the prior for theta")
    expect(page.locator(".model textarea")).to_have_value("theta ~ Normal(0, 1.2)\nx ~ Normal(theta, sigma)")
    assert means(page) == pytest.approx([38.4 / 4 / (3 / 4 + 1 / 1.44)], abs=6e-4)
    write(page, "model", "theta ~ Normal(0, 2)\nx ~ Normal(theta, sigma)")
    expect(slider(page, "sd in the prior for theta")).to_have_attribute("aria-valuetext", "2")
    assert means(page) == pytest.approx([9.6])
    press(page, "Simulate")
    expect(slider(page, "true theta")).to_be_visible()
    press(page, "Pasted")
    assert means(page) == pytest.approx([9.6])
    write(page, "pasted", "12,5 13,1 l2,8")
    has_failed(page, "value 3")


def test_a_file_opens_on_the_fit_of_all_its_rows_and_may_be_mended(running, tmp_path):
    model, file = Path(__file__).parents[2] / "examples" / "pumps.model", tmp_path / "lives.csv"
    rows = "hours,running,é\n" + "50,1,\n" * 300 + "".join(f"{100 * n},{int(n % 3 > 0)},\n" for n in range(1, 21))
    file.write_text(rows, "utf-16")
    with explorer(model, file, "--encoding", "utf-16") as address, running[0].new_page() as page:
        is_current(open_page(page, address), "hours: 320 rows")
        mean = pp.fit(model.read_text("utf-8"), file, encoding="utf-16")["shape"].mean()
        assert means(page)[0] == pytest.approx(mean, abs=6e-4)
        turn_to(page, "Updating")
        assert means(page)[-1] == pytest.approx(mean, abs=6e-4)
        file.write_text(rows + "-1,0,\n", "utf-16")
        page.reload()
        has_failed(page, "line 322")
        file.write_text(rows, "utf-16")
        nudge(page, "sd of the log in the prior for scale")
        is_current(page, "320")


def test_work_outlasts_a_reload_an_example_and_going_back(page):
    def work():
        settle(page)
        return [
            page.locator(".model textarea").input_value(),
            *page.locator(".numbers td, .origin p").all_inner_texts(),
        ]

    write(page, "model", "r ~ Gamma(alpha, 1)\nx ~ Poisson(r)")
    upload(page, "calls.csv", b"x\n4\n5\n")
    write(page, "pasted", " ")
    turn_to(page, "Updating")
    nudge(page, "alpha")
    nudge(page, "rate in the prior for r")
    assert means(page) == pytest.approx([13 / 3.2], abs=6e-3)
    typed = work()
    assert "calls.csv, 2 rows" in typed
    page.wait_for_url(re.compile("rate=1.2"))
    page.reload()
    assert work() == typed
    choose(page, "Five shops")
    page.wait_for_url(re.compile("Five"))
    page.reload()
    is_current(page, "Online")
    choose(page, "Your own model")
    assert work() == typed
    page.wait_for_url(re.compile("rate=1.2"))
    answered(page, page.go_back)
    is_current(page, "Online")
    write(page, "model", "p[shop] ~ Beta(1, 1)\nsales ~ Binomial(visits, p[shop])")
    choose(page, "Your earlier model 1")
    assert work() == typed
    page.wait_for_url(re.compile("rate=1.2"))
    session = page.evaluate("document.querySelector('body').innerHTML.match(/token.*/)[0]")
    page.goto("about:blank")
    page.go_back()
    assert work() == typed
    assert page.evaluate("document.querySelector('body').innerHTML.match(/token.*/)[0]") != session


def test_a_bookmark_opens_its_lesson(running):
    context, address = running
    with context.new_page() as page:
        open_page(page, f"{address}#example=A+coin&view=One+step&set.alpha=20&count.trials=50")
        is_current(page, "Beta(alpha=27, beta=63)")
        answered(page, lambda: page.goto(f"{address}#model=<img+src=a>&pasted=</textarea><img+src=a>"))
        has_failed(page, "<img src=a>")
        expect(page.locator("img")).to_have_count(0)
        answered(page, lambda: page.goto(f"{address}#model=p~Beta(2,2);x~Bernoulli(p)&pasted=1+1"))
        is_current(page, "Beta(alpha=4, beta=2)")
        choose(page, "Your earlier model 1")
        expect(page.locator(".model textarea")).to_have_value("<img src=a>")


def test_a_page_that_has_lost_its_server_says_so(running):
    with running[0].new_page() as page:
        with explorer() as address:
            open_page(page, address)
        expect(page.locator("#lost")).to_be_visible()
        expect(page.locator(".numbers")).to_have_css("opacity", "0.35")


def test_the_layout_at_each_width(page):
    turn_to(page, "One step")
    expect(page.locator(".numbers")).to_be_in_viewport(ratio=1)
    turn_to(page, "Trajectories")
    write(page, "model", "# a comment\n" * 9 + "theta ~ Beta(alpha, alpha)\nx ~ Bernoulli(theta)")
    for width in (1280, 1000, 640, 390):
        page.set_viewport_size({"width": width, "height": 720})
        plot = "Bokeh.index.query_one((view) => view.model.name == 'chart').frame.bbox.width"
        # Bokeh lays the page out a frame or two after the window changes, and the old plot may be of a fitting width.
        page.wait_for_function(f"() => document.documentElement.scrollWidth <= {width}", timeout=5000)
        page.wait_for_function(f"() => {width / 2 if width < 1000 else 480} < {plot} && {plot} < {width}")
        assert page.locator(".model textarea").evaluate("box => box.scrollHeight <= box.clientHeight")
        legend, keys = (
            page.locator(".legend").bounding_box(),
            [key.bounding_box() for key in page.locator(".key").all()],
        )
        assert len(keys) == 7
        for start, size in (("x", "width"), ("y", "height")):
            assert max(key[start] + key[size] for key in keys) <= legend[start] + legend[size] + 1
    write(page, "model", "theta ~ Betta(2, 2)\nx ~ Bernoulli(theta)")
    has_failed(page, "Did you mean Beta?")


def test_labels_stay_text(page):
    name = "$$x^$$<img src=a>"
    page.locator(".model textarea").fill(f"`{name}` = 1; p[g] ~ Beta(`{name}`, 1); x ~ Bernoulli(p[g])")
    expect(page.locator("pre.refusal")).to_contain_text("with a column g")
    page.locator(".pasted textarea").fill("g,x\n<script>,1\n$$x^$$,0")
    expect(page.locator(".numbers td", has_text="<script>")).to_be_visible()
    assert page.locator(".bk-slider-title").last.inner_text().replace("\u200b", "").startswith(f"{name}, ")
    expect(page.locator("img")).to_have_count(0)


def test_the_other_views(page):
    turn_to(page, "Trajectories")
    expect(page.locator(".legend")).to_contain_text("alpha = 100")
    heads = sum(tosses(page))
    assert means(page)[-1] == pytest.approx((3 + heads) / 1006, abs=6e-5)
    turn_to(page, "Derivation")
    expect(page.locator(".numbers mfrac").first).to_be_visible()
    turn_to(page, "Risk")
    expect(page.locator(".numbers")).to_contain_text(f"{9 / (6 * 7 * 16):.6g}")
    page.get_by_role("button", name="Copy").last.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator(".code pre").last.text_content()
