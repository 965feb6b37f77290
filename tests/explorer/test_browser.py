"""The explorer in headless Chromium."""

import ast
import os
import re

import pytest
from browsing import PATIENCE, chromium, explorer, find_chromium, open_page, slider, turn_to
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE)

# The highest point of the thickest line on the canvas, which is the posterior.
PEAK = """() => {
    const {x, y} = Bokeh.documents[0].get_model_by_name("line").data
    const heights = Array.from(y[0], (each) => each || 0)
    return x[0][heights.indexOf(Math.max(...heights))]
}"""


@pytest.fixture(scope="module")
def running():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need chromium or google-chrome on PATH.")
    with explorer() as address, chromium() as browser:
        yield browser, address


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
    assert requests and all(url.startswith((address, "data:")) for url in requests)
    assert not errors


def tosses(page):
    return ast.literal_eval(re.search(r"data = (.*)", page.locator(".code pre").first.inner_text())[1])["x"]


def means(page):
    return [float(text) for text in page.locator(".numbers tbody td:nth-child(2)").all_inner_texts()]


def after(page, action):
    """Wait until the action has changed the code on the page, which is the last thing to be sent."""
    before = page.locator(".code pre").last.text_content()
    action()
    expect(page.locator(".code pre").last).not_to_have_text(before)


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
    after(page, page.get_by_role("button", name="Regenerate").click)
    second = tosses(page)
    assert second != first
    assert means(page) == pytest.approx([(3 + sum(second[:n])) / (6 + n) for n in (5, 20, 100)], abs=6e-4)
    after(page, lambda: slider(page, "true theta").press("Home"))
    expect(page.locator(".legend")).to_contain_text("true theta = 0.01")
    path = tosses(page)
    assert sum(path) < 10
    page.get_by_role("button", name="Animate").click()
    expect(page.locator(".legend")).to_contain_text(re.compile(r"after (?!5 |20 |100 )\d+ rows"))
    rows, mean = page.locator(".numbers tbody tr").last.inner_text().split()[:2]
    assert float(mean) == pytest.approx((3 + sum(path[: int(rows)])) / (6 + int(rows)), abs=6e-4)
    page.get_by_role("button", name=re.compile("Stop|Animate")).click()  # a slow machine may see it end first
    expect(page.get_by_role("button", name="Animate")).to_be_visible()
    expect(page.locator(".legend")).to_contain_text("after 100 rows")


def test_an_upload_and_then_its_correction(page):
    turn_to(page, "One step")
    upload = page.locator("input[type=file]")
    upload.set_input_files({"name": "tosses.csv", "mimeType": "text/csv", "buffer": b"x\n1\n5\n"})
    expect(page.locator("pre.refusal")).to_contain_text(re.compile(r"^tosses.csv, line 3"))
    upload.set_input_files({"name": "tosses.csv", "mimeType": "text/csv", "buffer": b"x\n1\n1\n0\n"})
    expect(page.locator(".numbers")).to_contain_text("Beta(alpha=5, beta=4)")
    expect(page.locator(".code")).to_contain_text("pp.fit(model, 'tosses.csv', alpha=3)")
    expect(page.locator("pre.refusal")).to_have_count(0)


def test_a_bad_model_leaves_the_last_good_picture(page):
    before = means(page), page.evaluate(PEAK)
    page.locator(".model textarea").fill("theta ~ Betta(2, 2)\nx ~ Bernoulli(theta)")
    expect(page.locator("pre.refusal")).to_contain_text("Did you mean Beta?")
    assert (means(page), page.evaluate(PEAK)) == before
    page.locator(".model textarea").fill("r ~ Gamma(2, 1)\nx ~ Poisson(r)")
    expect(slider(page, "r: shape")).to_be_visible()
    expect(page.locator("pre.refusal")).to_have_count(0)


def test_labels_stay_text(page):
    name = "$$x^$$<img src=a>"
    page.locator(".model textarea").fill(f"p[g] ~ Beta(`{name}`, 1); x ~ Bernoulli(p[g])")
    expect(page.locator("pre.refusal")).to_contain_text("with a column g")
    page.locator(".pasted textarea").fill("g,x\n<script>,1\n$$x^$$,0")
    expect(page.locator(".numbers td", has_text="<script>")).to_be_visible()
    assert page.locator(".bk-slider-title").first.inner_text().replace("\u200b", "") == f"{name}: 1"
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
