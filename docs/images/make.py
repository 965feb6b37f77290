"""Makes the pictures in this folder. It needs Chromium. Run from the checkout: python docs/images/make.py"""

import doctest
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from browsing import chromium, explorer, open_page  # noqa: E402

import propto as pp  # noqa: E402

post = pp.fit("theta ~ Beta(5, 5); x ~ Bernoulli(theta)", x=[1] * 8 + [0] * 2)
figure = post.plot()
figure.set_size_inches(6.8, 3)
figure.savefig(HERE / "posterior.png", dpi=100)

recipe = (HERE.parent / "recipes" / "meta-analysis.md").read_text("utf-8").replace("```", "")
names = {}
exec(doctest.script_from_examples(recipe.partition(">>> post.plot")[0]), names)
names["post"].plot(kind="forest", scale="exp").savefig(HERE / "forest.png", dpi=100)

recipe = (HERE.parent / "recipes" / "misfit.md").read_text("utf-8").replace("```", "")
exec(doctest.script_from_examples(recipe.partition("![")[0]), names)
names["figure"].savefig(HERE / "check.png", dpi=100)

with explorer() as address, chromium() as browser:
    page = open_page(browser.new_page(viewport={"width": 1100, "height": 680}), address)
    page.wait_for_function("() => Bokeh.index.query_one((view) => view.model.name == 'chart')?.has_finished()")
    page.screenshot(path=HERE / "explorer.png")
