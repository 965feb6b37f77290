import numpy as np
import pytest

from propto.numerics.golden_section import NoMinimumError, minimise
from propto.numerics.grid_search import maximise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PLACES = np.array([0.3, np.pi, 7.77])
VALLEYS = {  # each is lowest at `place`
    "smooth and skew": lambda x, place: np.exp(x - place) - x,
    "kink": lambda x, place: np.maximum(3 * (x - place), place - x),
    "wall": lambda x, place: np.where(x < place, np.inf, x),
}


@pytest.mark.parametrize("valley", VALLEYS.values(), ids=VALLEYS)
def test_grids_find_the_top(valley):
    found = maximise(lambda x, active: -valley(x, PLACES[active]), np.full(3, 5.0), np.full(3, 8.0))
    assert found == pytest.approx(PLACES, abs=1e-9)


def test_grids_find_the_likeliest_integer():
    found = maximise(lambda x, active: -((x - 1000 * PLACES[active]) ** 2), np.zeros(3), np.full(3, 1e4), whole=True)
    assert found.tolist() == [300, 3142, 7770]


@pytest.mark.parametrize("valley", VALLEYS.values(), ids=VALLEYS)
def test_golden_sections_find_the_bottom_even_beyond_the_points_tried(valley):
    tried = np.outer([1.0, 4.0, 9.0], np.ones(3))
    found = minimise(lambda x, members: valley(x, PLACES[members]), None, tried, np.ones(3))
    assert found == pytest.approx(PLACES, abs=1e-4 if valley is VALLEYS["kink"] else 1e-8)


def test_a_slope_gives_nearly_every_digit():
    tried, valley = np.outer([1.0, 4.0, 9.0], np.ones(3)), VALLEYS["smooth and skew"]
    found = minimise(lambda x, m: valley(x, PLACES[m]), lambda x, m: np.expm1(x - PLACES[m]), tried, np.ones(3))
    assert found == pytest.approx(PLACES, abs=1e-11)


@pytest.mark.parametrize("curve", [lambda x, _: -x, lambda x, _: np.nan * x], ids=["endless", "undefined"])
def test_a_function_with_no_minimum_is_reported(curve):
    with pytest.raises(NoMinimumError):
        minimise(curve, None, np.array([[0.0], [1.0]]), np.ones(1))
