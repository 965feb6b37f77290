"""propto's side of every speed job, on little data, against the job's independent reference."""

from importlib import import_module
from pathlib import Path

import pytest

SIZES = {2: 100, 4: 100, 5: 100, 7: 100, 8: 300, 9: 20, 10: 20, 11: 100, 12: 100, 13: 300, 14: 5}
SAME_WORK_AS = {1: 2, 3: 4, 6: 5}


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module("worker")


@pytest.mark.parametrize(("number", "size"), SIZES.items())
def test_our_answer_is_within_the_job_s_tolerance(worker, number, size):
    job = worker.JOBS[number]
    (_, answer), (_, reference) = (worker.timed(number, side, size, 0) for side in ("propto", "reference"))
    errors = job.errors(answer, reference)
    assert job.accepts(errors), errors


def test_every_job_is_covered(worker):
    assert {*SIZES, *SAME_WORK_AS} == {number for number, job in worker.JOBS.items() if not job.unseen}
    for number, twin in SAME_WORK_AS.items():
        assert worker.JOBS[number].ours == worker.JOBS[twin].ours
