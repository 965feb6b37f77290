"""Lessons in addresses."""

from dataclasses import replace
from urllib.parse import urlencode

import pytest

from propto import DataError, ModelError
from propto.explorer.address import read, written
from propto.explorer.examples import EXAMPLES, OWN
from propto.explorer.lesson import GIVEN, UPLOADED, Given, Lesson, Position, Setup
from propto.explorer.loading import Copies
from propto.explorer.scenes import settled
from propto.explorer.study import Study
from propto.language.limits import CHARACTERS

TEXT = "# a & b = 100% + é\nm ~ Normal(0, s); x ~ Normal(m, 1)"
PLAIN = EXAMPLES[OWN]


@pytest.fixture
def copies(tmp_path):
    return Copies(tmp_path)


@pytest.mark.parametrize("rows", [2, 5000])
def test_all_of_a_lesson_comes_back(copies, rows):
    upload = copies.keep("a b.csv", b"x\n1")
    setup = Setup(TEXT, {"s": 2}, pasted="1 " * rows, upload=upload, encoding="cp1252", preferred=UPLOADED)
    moved = Position({"m: mean": -0.25}, {"m": 1e-9}, {"rows": 5}, "Risk", "m", "min", "mean(x) + 1; map", 7)
    for lesson in Lesson(OWN, setup, moved), Lesson("A coin", EXAMPLES["A coin"], moved):
        address = written(lesson, copies)
        assert read(address, PLAIN, copies) == lesson and len(address) < 500 and " " not in address


def test_data_that_are_gone_are_not_replaced(copies, tmp_path):
    (tmp_path / "later").mkdir()
    (tmp_path / "other.csv").write_text("x\n1")
    later, setup = Copies(tmp_path / "later"), Setup(TEXT, {"s": 2})
    own = replace(setup, given=Given(str(tmp_path / "other.csv"), {}, True))
    for data in {"pasted": "1 " * 5000}, {"upload": copies.keep("a.csv", b"x\n1")}, {"given": Given("a.csv", {}, True)}:
        lesson = read(written(Lesson(OWN, replace(setup, **data)), copies), own, later)
        with pytest.raises(DataError):
            Study(lesson.setup, later)


def test_an_address_cannot_name_a_file(copies, tmp_path):
    (path := tmp_path / "kept.csv").write_text("x\n1")
    for fields in (
        {"data": GIVEN, "given": path},
        {"upload": path, "digest": "kept"},
        {"upload": "kept.csv", "digest": path.with_suffix("")},
        {"data": "pasted", "copy": path},
    ):
        with pytest.raises(DataError):
            Study(read(urlencode({"model": TEXT, "start.s": 1} | fields), PLAIN, copies).setup, copies)


def test_nonsense_is_left_out_and_a_model_has_its_usual_limits(copies):
    assert read("example=Nothing&%ff=%", PLAIN, copies) is None
    nonsense = "set.alpha=nan&true.theta=7&count.trials=1e99&count.successes=2.4&seed=-1&of=q&view=None&best=all"
    lesson = read(f"example=A+coin&{nonsense}", PLAIN, copies)
    coin = Study(lesson.setup, copies)
    assert settled(coin, lesson.position) == settled(coin, Position())
    assert settled(coin, replace(lesson.position, view="One step")).counts == {"successes": 2, "trials": 10}
    with pytest.raises(ModelError):
        Study(read(urlencode({"model": TEXT + " " * CHARACTERS}), PLAIN, copies).setup, copies)
