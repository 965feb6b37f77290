import copy
import os
import pickle
import stat

import numpy as np
import pytest
from saved.examples import DISCOUNTS, EXAMPLES, FOLDER, content, parts, sealed

import propto as pp
from propto.algebra.functions import FUNCTIONS
from propto.api.saving import from_bytes
from propto.api.updating import to_bytes
from propto.saved.expressions import ARITIES

X, ONE = ["name", "x"], ["number", "1"]


@pytest.fixture
def post():
    return pp.fit("p ~ Beta(2, 2); x ~ Bernoulli(p)", x=[1, 1, 0, 1], seed=5)


@pytest.mark.parametrize("name", EXAMPLES)
def test_files_of_format_1_open_whole(name):
    model, rows, constants = EXAMPLES[name]
    weights = np.repeat([DISCOUNTS.get(name, 1), 1], 2)
    loaded = pp.load(FOLDER / f"{name}.propto")
    twice = {key: column * 2 for key, column in rows.items()}
    for found, whole in [
        (loaded, pp.fit(model, rows, weights=weights, **constants)),
        (from_bytes(to_bytes(loaded)).update(rows), pp.fit(model, twice, weights=[*weights, 1, 1, 1, 1], **constants)),
    ]:
        assert found["m"].mean() == pytest.approx(whole["m"].mean(), rel=1e-9)
        assert found.log_evidence == pytest.approx(whole.log_evidence, rel=1e-9)
        assert found.joint.reduced.labels.keys() == whole.joint.reduced.labels.keys()
        for keys, columns in whole.joint.reduced.labels.items():
            for own, expected in zip(found.joint.reduced.labels[keys], columns, strict=True):
                np.testing.assert_array_equal(own, expected, strict=True)
        assert (found.history.batches, found.history.discounted) == (("later",), name in DISCOUNTS)
        assert found.joint.seed == 3
        assert name in DISCOUNTS or found.joint.reduced.fingerprints == whole.joint.reduced.fingerprints


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("sums", [5 / 8, 2 / 13, 4 / 8]),
        ("minima", [5 * 3 / 2, 1 * 3 / 2, 4 * 4 / 3]),
        ("censored", 3 / 4),
        ("discounted", [7 / 3, 4 / 4, 2 / 2]),
    ],
)
def test_kept_files_give_the_textbook_answer(name, means):
    assert pp.load(FOLDER / f"{name}.propto")["m"].mean() == pytest.approx(means)


def test_every_word_of_the_format_still_has_a_meaning():
    assert ARITIES.keys() - {"pow"} <= FUNCTIONS.keys()


def test_copies_and_priors(post):
    for each in (pickle.loads(pickle.dumps(post)), copy.deepcopy(post)):
        assert each.update(x=0)["p"].mean() == pytest.approx(5 / 9)
    assert copy.deepcopy(pp.fit(post.model)).update(x=1)["p"].mean() == pytest.approx(3 / 5)
    counted = copy.deepcopy(pp.fit("r ~ Gamma(1, 1); k ~ Poisson(r)", k=pp.Summary(n=3, sum=7)))
    assert counted["r"].mean() == 2


def with_statistics(model, x, made):
    """A file of this model and these data, from a release that kept other statistics."""
    document, arrays = parts(to_bytes(pp.fit(model, x=x)))

    def array(values):
        arrays.extend(np.array(values, "<f8").tobytes())
        return {"type": "<f8", "shape": np.shape(values), "offset": len(arrays) - 8 * np.size(values)}

    document["variables"][0]["statistics"] = made(array)
    return sealed(document, arrays)


def total(array, of, value):
    return {"kind": "sum", "merge": "add", "of": [of], "values": array([value])}


def times(number, e):
    return ["mul", ["number", number], e]


def as_tally(array):
    values = [array([2.0, 3.0, 7.0])]
    return [
        {
            "kind": "tally",
            "merge": "join",
            "of": [["add", X, ONE]],
            "weight": ONE,
            "values": values,
            "weights": array([1, 2, 1]),
        }
    ]


def as_moments(array):
    arrays = {"weights": array([8]), "means": array([[-8.25]]), "centred": array([[[2 * 9 * 14.75]]])}
    return [{"kind": "moments", "merge": "pool", "of": [times("-3", X)], "weight": ["number", "2"], **arrays}]


def as_other_sums(array):
    return [total(array, ["add", times("-1/2", X), ["number", "3"]], 6.5), total(array, times("4", X), 44)]


def as_minimum(array):
    return [{"kind": "minimum", "merge": "least", "of": [["add", ONE, times("-2", X)]], "values": array([-11])}]


RATE = "m ~ Gamma(2, 1); x ~ Exponential(m)", 6 / 12
PRECISION = "m ~ Gamma(2, 1); x ~ Normal(1, precision=m)", 4 / (1 + 27 / 2)
LEVEL = "m ~ Normal(0, 1); x ~ Normal(m, 1)", 11 / 5
BOUND = "m ~ Pareto(2, 1); x ~ Uniform(0, m)", 6 * 6 / 5


@pytest.mark.parametrize(
    ("case", "made"),
    [
        *[(case, as_tally) for case in (RATE, PRECISION, LEVEL, BOUND)],
        *[(case, as_moments) for case in (RATE, PRECISION, LEVEL)],
        (RATE, as_other_sums),
        (BOUND, as_minimum),
    ],
)
def test_statistics_are_matched_by_meaning(case, made):
    (model, mean), x = case, [1, 2, 2, 6]
    loaded = from_bytes(with_statistics(model, x, made))
    assert loaded["m"].mean() == pytest.approx(mean)
    assert loaded.log_evidence == pytest.approx(pp.fit(model, x=x).log_evidence)


@pytest.mark.parametrize("name", EXAMPLES)
def test_order_and_scale_do_not_matter(name):
    document, arrays = parts(content(name))
    statistics = document["variables"][0]["statistics"]
    statistics.reverse()
    for each in statistics:
        if each["kind"] in ("sum", "minimum"):
            each["of"] = [times("4", each["of"][0])]
            np.frombuffer(arrays, "<f8", each["values"]["shape"][0], each["values"]["offset"])[:] *= 4
    edited, kept = from_bytes(sealed(document, arrays)), from_bytes(content(name))
    assert edited["m"].mean() == pytest.approx(kept["m"].mean(), rel=1e-12)
    assert edited.log_evidence == pytest.approx(kept.log_evidence, rel=1e-12)


def test_keys_in_another_order():
    model, rows, _ = EXAMPLES["tallies"]
    document, arrays = parts(to_bytes(pp.fit(model.replace("day, flag", "flag, day"), rows)))
    loaded = from_bytes(sealed(document | {"model": model}, arrays))
    assert loaded["m"].mean() == pytest.approx(pp.fit(model, rows)["m"].mean())


def test_a_sum_that_only_looks_right_is_not_used():
    capped = ["min", X, ["number", "1000000"]]
    with pytest.raises(pp.ProptoError, match="does not determine the sum of x"):
        from_bytes(with_statistics(RATE[0], [1, 2e6], lambda array: [total(array, capped, 1000001)]))


def test_a_sum_whose_digits_have_cancelled_is_not_used():
    x = 1e9 + np.array([0.1, 0.7])
    square = ["pow", X, ["number", "2"]]
    model = "m ~ Gamma(2, 1); x ~ Normal(1e9, precision=m)"
    with pytest.raises(pp.ProptoError, match="does not determine"):
        from_bytes(with_statistics(model, x, lambda array: [total(array, X, x.sum()), total(array, square, x @ x)]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: b"", "not a saved posterior"),
        (lambda good: pickle.dumps(1), "not a saved posterior"),
        (lambda good: good[:20], "cut short"),
        (lambda good: good[:-1], "checksum"),
        (lambda good: good.replace(b"Beta(a, 2)", b"Beta(a, 3)"), "checksum"),
        (lambda good: sealed(*parts(good), version=2), "newer propto saved it, in format 2"),
    ],
)
def test_damaged_and_newer_files_are_refused_by_name(tmp_path, damage, message):
    (tmp_path / "shop.propto").write_bytes(damage(content("sums")))
    with pytest.raises(pp.ProptoError, match=f"shop.propto.*{message}"):
        pp.load(tmp_path / "shop.propto")


def test_paths_that_are_no_file(post, tmp_path):
    for path in (tmp_path, tmp_path / "no" / "such", "a\0b", None, ""):
        for action in (pp.load, post.save):
            with pytest.raises(pp.ProptoError):
                action(path)
    assert not os.listdir(tmp_path)


def test_links_and_permissions_stay(post, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    post.save(file)
    file.chmod(0o640)
    link.symlink_to(file)
    post.update(x=0).save(link)
    assert link.is_symlink() and stat.S_IMODE(file.stat().st_mode) == 0o640
    assert pp.load(file)["p"].mean() == pytest.approx(5 / 9)
    assert sorted(os.listdir(tmp_path)) == ["file", "link"]
