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
# The same for the models of `large.MULTILEVEL`. Groups have ten rows each, and rows fall in 100 groups.
MULTILEVEL_STEPS = [("normal rows", 10**5), ("logistic rows", 10**4), ("normal groups", 10**4)]
MULTILEVEL_STEPS += [("logistic groups", 1000), ("normal steps", 10**4), ("Poisson steps", 1000)]
MOST_GROWTH = 12
MOST_START_UP = 1.5


def _growth(number, counted, size, options):
    size = min(size, options.at_most)
    small, large = (work(number, "propto", n, options.seconds).seconds for n in (size, 10 * size))
    return _grown(f"job {number}, {size:,} to {10 * size:,} {counted}", small, large)


def _grown(title, small, large):
    found = f"{duration(small)} to {duration(large)}: {large / small:.2g}x"
    return title, found, f"{MOST_GROWTH}x", large <= MOST_GROWTH * small


def _multilevel_growth(name, size, options):
    size, command = min(size, options.at_most), [sys.executable, HERE / "large.py", "multilevel"]
    small, large = (float(launch([*command, str(n), name]).answer) for n in (size, 10 * size))
    return _grown(f"multilevel, {size:,} to {10 * size:,} {name}", small, large)


def _multilevel_memory(name, options):
    size = min(10**5, options.at_most)
    return _memory(f"multilevel, {size:,} {name}", 2e9, "multilevel", size, name)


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
    row, met = table({"what": 48, "measured": 62, "at most": 8, "result": 6}, options.markdown), []
    lines = [*(partial(_growth, *step) for step in STEPS), _many_groups, _scan, _start_up]
    multilevel = [partial(_multilevel_growth, *step) for step in MULTILEVEL_STEPS]
    multilevel += [partial(_multilevel_memory, name) for name in ("normal groups", "normal steps")]
    for line in multilevel if options.jobs == ["multilevel-growth"] else lines + multilevel:
        try:
            *cells, within = line(options)
        except RunError as error:
            cells, within = ["FAILED", error, ""], False
        row(*cells, verdict(within))
        met.append(within)
    return all(met)
