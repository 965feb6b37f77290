"""One side of one job, in a process of its own: python worker.py JOB SIDE SIZE SECONDS OUTPUT

SIDE is "propto", "reference" or a peer's name. It repeats, on fresh data, for about SECONDS; with 0 it runs just once.
"""

import pickle
import sys
import time
from pathlib import Path

from jobs import JOBS, named

MOST_REPEATS = 2000
KEPT_COLUMNS = 1000  # more than any reference has; a child's peak memory starts from its parent's, so that stays small


def prepared(job, side):
    if side == "reference":
        return job.reference_for
    function, *arguments = job.ours if side == "propto" else job.peers[side]
    return named(function)(*arguments)


def timed(number, side, size, seconds):
    """The times of the repeats, and the answer to the data of seed 0, which the warming run does not see."""
    job = JOBS[number]
    solve = prepared(job, side)
    if seconds:
        getattr(solve, "warm", solve)(job.data(size, MOST_REPEATS))
    times, deadline = [], time.perf_counter() + seconds
    for seed in range(MOST_REPEATS):
        data = job.data(size, seed)
        start = time.perf_counter()
        answer = solve(data)
        times.append(time.perf_counter() - start)
        if seed == 0:
            first = answer[:, :KEPT_COLUMNS].copy()
        if job.unseen or (time.perf_counter() > deadline and (len(times) >= 3 or sum(times) > seconds)):
            break
        del data, answer
    return times, first


if __name__ == "__main__":
    number, side, size, seconds, output = sys.argv[1:]
    Path(output).write_bytes(pickle.dumps(timed(int(number), side, int(size), float(seconds))))
