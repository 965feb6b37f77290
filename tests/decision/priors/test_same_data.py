"""A Bayes factor is of two models of the same data, however those were held, ordered or batched."""

import duckdb
import numpy as np
import polars as pl
import pytest
from saved.examples import parts, sealed

import propto as pp
from propto.api.saving import from_bytes
from propto.api.updating import to_bytes

COIN = "p ~ Beta(1, 1); k ~ Binomial(n, p)"
LIFE = "r ~ Gamma(1, 1); t ~ Censored(Exponential(r), {})"
LATE = "r ~ Gamma(1, 1); t ~ Truncated(Exponential(r), lower=entry)"
LINE = "m ~ Normal(0, 1); y ~ Normal(m * ({}), 1)"
ARM = "m ~ Normal(0, 1); y ~ Normal(m, 1) if arm == '{}'"
GROUPS = "p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])"
T, Y = [5.0, 7, 9, 10, 10], [1, 0, 1, 1]
GAPS = {"y": Y, "x": [1, 2, None, 4], "z": [None, 1, 1, 2], "full": [3, 1, 4, 1], "arm": [*"ABBB"]}
ENGINES = [lambda frame: frame, pl.DataFrame.lazy, lambda frame: duckdb.from_arrow(frame.to_arrow())]

DIFFERENT = {
    "trials": (COIN, {"k": [3, 4], "n": [10, 10]}, COIN, {"k": [3, 4], "n": [100, 100]}),
    "swapped trials": (COIN, {"k": [3, 4], "n": [10, 100]}, COIN, {"k": [3, 4], "n": [100, 10]}),
    "written trials": (COIN.replace("(n", "(10"), {"k": [3, 4]}, COIN, {"k": [3, 4], "n": [10, 11]}),
    "flags": (
        LIFE.format("right=c"),
        {"t": T, "c": [0, 0, 0, 1, 1]},
        LIFE.format("right=c"),
        {"t": T, "c": [1, 1, 0, 0, 0]},
    ),
    "sides": (
        LIFE.format("right=c"),
        {"t": T, "c": [0, 0, 0, 1, 1]},
        LIFE.format("left=c"),
        {"t": T, "c": [0, 0, 0, 1, 1]},
    ),
    "ends": (LIFE.format("until=u"), {"t": [1, 2], "u": [2, 3]}, LIFE.format("until=u"), {"t": [1, 2], "u": [2, 9]}),
    "entries": (LATE, {"t": [3, 4], "entry": [1, 2]}, LATE, {"t": [3, 4], "entry": [0, 1]}),
    "gaps": (LINE.format("x"), GAPS, LINE.format("x"), {"y": Y, "x": [None, 2, 3, 4]}),
    "gaps in other columns": (LINE.format("x"), GAPS, LINE.format("z"), GAPS),
    "gaps in keys": (GROUPS, {"y": Y, "g": [1, 1, None, 2]}, GROUPS, {"y": Y, "g": [None, 1, 1, 1]}),
    "conditions": (ARM.format("A"), {"y": [1, 1], "arm": [*"AB"]}, ARM.format("B"), {"y": [1, 1], "arm": [*"AB"]}),
}
SAME = {
    "trials": (
        COIN,
        "a ~ Gamma(2, 1); k ~ BetaBinomial(some + rest, a, 1)",
        {"k": [3, 4, 0], "n": [10, 20, 5], "some": [3, 4, 1], "rest": [7, 16, 4]},
    ),
    "no trials": (COIN, "r ~ Gamma(2, 1); k ~ Poisson(r)", {"k": [3, 4, 0], "n": [10, 20, 5]}),
    "censoring": (
        LIFE.format("right=c"),
        LIFE.format("until=u"),
        {"t": [1.0, 2, 3], "c": [0, 1, 0], "u": [1, np.inf, 3]},
    ),
    "entries": (LATE, LATE.replace("Exponential(", "Gamma(2, rate="), {"t": [3, 4, 9], "entry": [1, 2, 0.5]}),
    "covariates": (LINE.format("x"), LINE.format("x + full"), GAPS),
    "covariates apart": (LINE.format("x + (arm == 'A')"), LINE.format("x + full"), GAPS),
    "gaps in the values": (
        LINE.format("x"),
        LINE.format("z"),
        {"y": [1, None, 2], "x": [1, None, 2], "z": [3, None, 1]},
    ),
    "a condition": (ARM.format("B"), LINE.format("full") + " if arm == 'B'", GAPS),
}


def fitted(model, columns, engine=ENGINES[0]):
    return pp.fit(model, engine(pl.DataFrame(columns, strict=False)))


def without_record(post):
    """As release 0.1.0 saved it."""
    document, arrays = parts(to_bytes(post))
    for variable in document["variables"]:
        del variable["provenance"]
    return from_bytes(sealed(document, arrays))


@pytest.mark.parametrize("case", DIFFERENT)
def test_different_data_are_refused(case):
    model, columns, other_model, other_columns = DIFFERENT[case]
    other = fitted(other_model, other_columns)
    for engine in ENGINES:
        with pytest.raises(pp.ProptoError, match="same data"):
            pp.bayes_factor(from_bytes(to_bytes(fitted(model, columns, engine))), other)


@pytest.mark.parametrize("case", ["trials", "sides", "ends", "gaps", "gaps in other columns"])
def test_a_file_with_no_record_is_not_taken_on_trust(case):
    model, columns, other_model, other_columns = DIFFERENT[case]
    with pytest.raises(pp.ProptoError, match="same data"):
        pp.bayes_factor(without_record(fitted(model, columns)), fitted(other_model, other_columns))


@pytest.mark.parametrize("case", SAME)
def test_the_same_data_compare_in_any_order_engine_and_batches(case):
    model, other_model, columns = SAME[case]
    frame, post = pl.DataFrame(columns, strict=False).reverse(), fitted(model, columns)
    expected = post.log_evidence - fitted(other_model, columns).log_evidence
    others = [pp.fit(other_model, engine(frame)) for engine in ENGINES]
    others.append(from_bytes(to_bytes(pp.fit(other_model, frame[:2]))).update(frame[2:].lazy()))
    for other in others:
        assert pp.bayes_factor(post, other, log=True) == pytest.approx(expected, abs=1e-9)
    assert pp.bayes_factor(without_record(post), pp.fit(model, frame)) == pytest.approx(1)


def test_trials_may_be_a_constant_in_each_batch():
    batches = pp.fit(COIN, k=[3], n=10).update(k=[4], n=20)
    assert pp.bayes_factor(batches, pp.fit(COIN, k=[4, 3], n=[20, 10])) == pytest.approx(1)
    assert pp.bayes_factor(pp.fit(COIN, k=[3], n=10), pp.fit(COIN, k=[3], n=[10])) == pytest.approx(1)


def test_gaps_in_other_columns_compare_if_they_are_in_the_same_places():
    rows = np.arange(150_000)
    x = np.where(rows % 1000 == 7, np.nan, 1.0)
    frame = pl.DataFrame({"y": rows % 2, "x": x, "z": -x})
    batches = pp.fit(LINE.format("z"), frame[:70_001]).update(frame[70_001:])
    assert pp.bayes_factor(pp.fit(LINE.format("x"), frame), batches) == pytest.approx(1)


def test_numbers_in_the_models_are_hypotheses():
    few, many = (pp.fit(COIN.replace("(n", f"({n}"), k=3) for n in (10, 20))
    assert pp.bayes_factor(few, many) == pytest.approx(21 / 11)
