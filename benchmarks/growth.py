"""How time grows with the data, how much memory the largest inputs take, and how fast the command starts."""

import shutil
import sys
import sysconfig
import tempfile
from functools import partial

from lines import duration, megabytes, table, verdict
from processes import HERE, RunError, launch, repeated, work

# The job, what is counted, and the smaller size.
STEPS = [(2, "rows", 10**6), (4, "rows", 10**4), (6, "rows", 10**5), (7, "rows", 10**6), (8, "rows", 1000)]
STEPS += [(9, "groups", 10**5), (10, "groups", 10**4), (11, "groups", 10**4), (13, "groups", 10**4)]
MOST_GROWTH = 12
MOST_START_UP = 1.5


def _growth(number, counted, size, options):
    size = min(size, options.at_most)
    small, large = (work(number, "propto", n, options.seconds).seconds for n in (size, 10 * size))
    found = f"{duration(small)} to {duration(large)}: {large / small:.2g}x"
    return f"job {number}, {size:,} to {10 * size:,} {counted}", found, f"{MOST_GROWTH}x", large <= MOST_GROWTH * small


def _memory(title, limit, *arguments):
    run = launch([sys.executable, HERE / "large.py", *map(str, arguments)])
    found = f"{megabytes(run.peak)}, {duration(run.seconds)}, {run.answer.strip()}"
    return title, found, megabytes(limit), run.peak < limit


def _many_groups(options):
    groups = min(10**6, options.at_most)
    return _memory(f"job 11, {groups:,} groups", 2e9, "many_groups", groups)


def _scan(options):
    rows = min(2 * 10**8, options.at_most)
    with tempfile.TemporaryDirectory() as folder:
        launch([sys.executable, HERE / "large.py", "write", str(rows), folder])
        return _memory(f"Parquet scan, {rows:,} rows", 1e9, "scan", rows, folder)


def _start_up(options):
    commands = (
        [shutil.which("propto", path=sysconfig.get_path("scripts")), "--help"],
        [sys.executable, "-c", "import click"],
    )
    ours, bare = (repeated(partial(launch, command), options.seconds / 3).seconds for command in commands)
    found = f"{duration(ours)} against {duration(bare)}: {ours / bare:.2g}x"
    return "propto --help, against importing click", found, f"{MOST_START_UP}x", ours <= MOST_START_UP * bare


def report(options):
    """Print every line, and return whether all are within their limits."""
    row, met = table({"what": 42, "measured": 62, "at most": 8, "result": 6}, options.markdown), []
    for line in [*(partial(_growth, *step) for step in STEPS), _many_groups, _scan, _start_up]:
        try:
            *cells, within = line(options)
        except RunError as error:
            cells, within = ["FAILED", error, ""], False
        row(*cells, verdict(within))
        met.append(within)
    return all(met)
