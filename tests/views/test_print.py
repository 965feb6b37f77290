"""What the print of a fit explains, and how many digits it gives."""

import pytest

import propto as pp
from propto.api.results import result_of
from propto.views.result import as_data


def remarks_about(post, name):
    return [line for line in as_data(result_of(post)).get("remarks", []) if f"{name} " in line]


@pytest.mark.parametrize(("value", "count"), [("-a / b", 1), ("1 / b^2", 1), ("a * b", 0)])
def test_a_mean_that_is_not_finite_is_explained(value, count):
    post = pp.fit(f"a ~ Normal(1, 1); b ~ Normal(2, 1); ld50 = {value}")
    lines = remarks_about(post, "ld50")
    assert len(lines) == count
    assert all(line in text for line in lines for text in (str(post), post._repr_html_(), repr(post["ld50"])))


def test_no_uncertain_quantity_goes_unmentioned(tmp_path):
    model = """a[g] ~ Normal(0, 1); b ~ Normal(0, 1); level[g] = a[g] + b * u; double = 2 * a[g]
    fitted = level[g] + x; centred = x - 1; y ~ Normal(fitted, 1)"""
    post = pp.fit(model, g=[1, 1, 2], u=[3, 3, 5], x=[0, 1, 2], y=[1, 2, 3])
    assert list(as_data(result_of(post))["groups"]) == ["a", "level", "double"]
    (line,) = remarks_about(post, "fitted")
    assert "post.predict('fitted'" in line
    assert not remarks_about(post, "centred")
    post.report(tmp_path / "report.html")
    for text in (str(post), (tmp_path / "report.html").read_text("utf-8")):
        assert all(words in text for words in ("level, by g", "double, by g", "post.predict("))


def test_a_tiny_interval_does_not_set_the_digits_of_the_mean():
    rate = pp.fit("r ~ Gamma(0.001, 0.001); x ~ Poisson(r)", x=[0, 0, 0])["r"]
    assert repr(rate).splitlines()[1].split()[1:3] == [f"{0.001 / 3.001:.4g}", f"{0.001**0.5 / 3.001:.4g}"]


def test_a_mean_inside_a_narrow_interval_keeps_its_digits():
    assert repr(pp.fit("t ~ StudentT(2, 1000.1234, 0.001)")["t"]).splitlines()[1].split()[1] == "1000.12340"
