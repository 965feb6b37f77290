"""The time from moving a slider to the redrawn picture, in headless Chromium.

Run from the checkout: python benchmarks/explorer.py
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browsing import choose, chromium, explorer, open_page, slider, turn_to

MOVES = 30
CASES = {
    "A coin": "alpha",
    "A rate of events": "shape in the prior for rate",
    "No closed form": "sd in the prior for theta",
}
VIEWS = {"Updating": "after 100 rows", "One step": "95% interval", "Trajectories": "sample estimate"}

# From the key press, until the new curves have arrived, Bokeh has painted them, and the browser has shown that frame.
MOVE = """async (handle, key) => {
    const source = Bokeh.documents[0].get_model_by_name("line")
    const chart = Bokeh.index.query_one((view) => view.model.name == "chart")
    const once = (signal) => new Promise((done) => {
        const slot = () => { setTimeout(() => signal.disconnect(slot)); done() }
        signal.connect(slot)
    })
    const start = performance.now()
    handle.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}))
    await once(source.properties.data.change)
    await once(chart.repainted)
    await new Promise((done) => setTimeout(done))
    return performance.now() - start
}"""


def main() -> None:
    print(f"Milliseconds from a slider move to the redrawn picture, over {MOVES} moves")
    print(f"{'model':<18}{'view':<14}{'median':>8}{'slowest':>9}")
    with explorer() as address, chromium() as browser:
        page = open_page(browser.new_page(), address)
        for example, title in CASES.items():
            choose(page, example)
            handle = slider(page, title)
            handle.wait_for()
            for view, words in VIEWS.items():
                turn_to(page, view)
                page.locator(".legend", has_text=words).wait_for()
                keys = ["ArrowRight"] * (MOVES // 2) + ["ArrowLeft"] * (MOVES // 2)
                times = [handle.evaluate(MOVE, key) for key in keys]
                print(f"{example:<18}{view:<14}{statistics.median(times):>8.0f}{max(times):>9.0f}", flush=True)


if __name__ == "__main__":
    main()
