import pytest

from propto.errors import ProptoError
from propto.language import limits, parse, parse_expression, written


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+b*c**2", "a + b * c^2"),
        ("(a+b)*c-(d-e)", "(a + b) * c - (d - e)"),
        ("a^b^c", "a^(b^c)"),
        ("-a^-2", "-a^(-2)"),
        ("(-a)^2", "(-a)^2"),
        ("not a<b<=c or d!=1 and (e or f)", "not a < b <= c or d != 1 and (e or f)"),
        ("[x1,x2,]@b", "[x1, x2] @ b"),
        ('theta[a,b]/p["it\'s",3]', "theta[a, b] / p['it''s', 3]"),
        ("`Units sold` + `a``b` + σ2 + x̄", "`Units sold` + `a``b` + σ2 + x̄"),
        ("f(1_000,\n  k=.5e-3) # why", "f(1_000, k=.5e-3)"),
        ("a − 2 × b ≥ p[‘A’] ÷ ∞", "a - 2 * b >= p['A'] / inf"),
    ],
)
def test_expressions_are_written_back(text, expected):
    assert written(parse_expression(text)) == expected == written(parse_expression(expected))


def test_statements():
    text = "\ufeff# first\r\nθ[a, `b c`] ∼ Beta(1,\n 2);; odds = θ/(1-θ)\n\ny ~ Gamma(k, r) if bought\n"
    assert list(map(written, parse(text))) == [
        "θ[a, `b c`] ~ Beta(1, 2)",
        "odds = θ / (1 - θ)",
        "y ~ Gamma(k, r) if bought",
    ]


def test_an_error_points_at_its_place():
    with pytest.raises(ProptoError) as caught:
        parse("a = 1\nx ~ Normal(2a, 1)")
    assert str(caught.value).splitlines() == [
        "line 2, column 13: expected ',' or ')', but found 'a'. To multiply, write '*'.",
        "    x ~ Normal(2a, 1)",
        "                ^",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" # nothing", "empty"),
        (None, "must be text"),
        ("x ~ Normal(0, 1", "never closed"),
        ("x ~ Normal(0, 1))", "end of the statement"),
        ("x ~", "found the end"),
        ("Units sold ~ Normal(0, 1)", "backticks"),
        ("Sepal.Length ~ Normal(0, 1)", "backticks"),
        ("a ~ Flat() b ~ Flat()", "Separate statements"),
        ("x ~ Flat() if a = 1", "=="),
        ("x ~ Flat() if a & b", "'and'"),
        ("x <- 3", "Name a quantity"),
        ("x = p['A]", "not closed"),
        ("x ~ Normal(sd=1, 0)", "cannot follow"),
        ("x ~ Normal(sd=1, sd=2)", "twice"),
        ("x[a, a] ~ Flat()", "different columns"),
        ("x = 1e999999999", "size must lie"),
        ("x = 1e-999999999", "size must lie"),
        ("x = 0." + "1" * 5000, "digits"),
        ("x = " + "(" * 5000 + "1" + ")" * 5000, "nested"),
        ("x = " + "-" * 5000 + "1", "nested"),
        ("x = " + "2^" * 5000 + "1", "nested"),
        ("x = 1;" * (limits.STATEMENTS + 1), "statements"),
        (" " * (limits.CHARACTERS + 1), "characters"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_refusals(text, words):
    with pytest.raises(ProptoError, match=words):
        parse(text)
