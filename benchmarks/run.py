"""Time propto beside its peers. Run from the checkout: python benchmarks/run.py [JOB NUMBERS | growth]"""

import argparse
import os
import platform
import sys
import tempfile

import growth
from cases import CASE_JOBS, FOLDER_VARIABLE
from jobs import JOBS
from lines import duration, megabytes, table, verdict
from processes import RunError, measure, work

COLUMNS = {"#": 2, "job": 47, "propto": 8, "peer": 25, "its time": 8, "ratio": 7, "target": 11, "result": 18}
COLUMNS |= {"our error": 14, "its error": 14, "our memory": 10, "its memory": 10}


def error_text(errors):
    return " / ".join(f"{error:.1g}" for error in errors[:2])


def peer_runs(number, size, seconds):
    """Each peer's name and measurement, fastest first. NumPyro's disk cache is shown last, beside the target."""
    job = JOBS[number]
    runs = [(name, measure(number, name, size, seconds)) for name in job.peers]
    runs.sort(key=lambda run: run[1].seconds)
    if job.whole_process and "NumPyro" in job.peers:
        with tempfile.TemporaryDirectory() as cache:
            cached = measure(number, "NumPyro", size, seconds, JAX_COMPILATION_CACHE_DIR=cache)
        runs.append(("NumPyro, disk cache", cached))
    return runs


def report(number, options, row):
    """Print a job's lines, and return whether it met its target."""
    job = JOBS[number]
    size = min(job.size, options.at_most)
    reference = work(number, "reference", size).answer
    ours = measure(number, "propto", size, options.seconds)
    errors = job.errors(ours.answer, reference)
    peers = [] if options.no_peers else peer_runs(number, size, options.seconds)
    against = [
        (
            name,
            duration(run.seconds),
            f"{run.seconds / ours.seconds:.3g}x",
            error_text(job.errors(run.answer, reference)),
            megabytes(run.peak),
        )
        for name, run in peers
    ] or [[""] * 5]
    fast = not peers or peers[0][1].seconds >= job.target * ours.seconds
    checks = {"time": fast, "error": job.accepts(errors), "memory": ours.peak < job.most_memory}
    misses = [what for what, met in checks.items() if not met]
    result = f"{verdict(not misses)} {', '.join(misses)}".strip() if peers or misses else "accurate"
    target = f"{job.target}x, {job.tolerance:g}"
    *timing, error, memory = against[0]
    row(
        number,
        job.title,
        duration(ours.seconds),
        *timing,
        target,
        result,
        error_text(errors),
        error,
        megabytes(ours.peak),
        memory,
    )
    for *timing, error, memory in against[1:]:
        row("", "", "", *timing, "", "", "", error, "", memory)
    return not misses


def compare(options):
    print("Errors are the worst in the means / in the sds and interval ends, in posterior sd (job 14: absolute).")
    row, met = table(COLUMNS, options.markdown), []
    for number in map(int, options.jobs or [n for n in JOBS if options.cases or n not in CASE_JOBS]):
        try:
            met.append(report(number, options, row))
        except RunError as error:
            row(number, JOBS[number].title, f"FAILED: {error}")
            met.append(False)
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="numbers from 1 to 24 (all by default), growth, or multilevel-growth")
    parser.add_argument("--cases", metavar="FOLDER", help="the data and references of jobs 15 to 24, which need it")
    parser.add_argument("--no-peers", action="store_true", help="time and check propto alone")
    parser.add_argument("--markdown", action="store_true", help="print Markdown tables")
    parser.add_argument("--seconds", type=float, default=1, help="how long to repeat each side for (default 1)")
    parser.add_argument("--at-most", type=int, default=sys.maxsize, help="cap the rows or groups, for a trial run")
    options = parser.parse_args()
    is_growth = options.jobs in (["growth"], ["multilevel-growth"])
    if not is_growth and not set(options.jobs) <= set(map(str, JOBS)):
        parser.error("give numbers from 1 to 24, or growth")
    if options.cases:
        os.environ[FOLDER_VARIABLE] = options.cases
    elif not set(options.jobs).isdisjoint(map(str, CASE_JOBS)):
        parser.error("jobs 15 to 24 need --cases")
    if not options.seconds > 0:
        parser.error("--seconds must be positive")
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    if options.at_most < sys.maxsize:
        print(f"A trial run: sizes are capped at {options.at_most:,}, so the targets do not apply.")
    return growth.report(options) if is_growth else compare(options)


if __name__ == "__main__":
    sys.exit(not main())
