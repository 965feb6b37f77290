import numpy as np
import pytest

from propto.engines.sampling.nuts import Effort, run
from propto.errors import ProptoError


class Failing:
    """A standard normal density that fails at one of its calls, or from then on."""

    dimensions = 2

    def __init__(self, failure, call, again):
        self.failure, self.call, self.again, self.calls = failure, call, again, 0

    def __call__(self, point):
        self.calls += 1
        if self.calls == self.call or (self.again and self.calls > self.call):
            raise self.failure
        return -point @ point / 2, -point


@pytest.mark.parametrize("kind", [MemoryError, KeyboardInterrupt, ProptoError])
@pytest.mark.parametrize(("call", "again"), [(1, False), (1, True), (300, False)])
def test_an_exception_in_the_density_reaches_the_caller(kind, call, again):
    density = Failing(kind("here"), call, again)
    with pytest.raises(kind) as caught:
        run(density, np.ones((2, 2)), Effort(tune=50, draws=200, target_accept=0.8), seed=0)
    assert caught.value is density.failure
