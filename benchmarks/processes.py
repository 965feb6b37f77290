"""Child processes under a memory cap and a time limit, with their wall time and peak memory."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jobs import JOBS

HERE = Path(__file__).parent
MEMORY_CAP = 8e9  # resident bytes: JAX and Polars reserve far more address space than they use
TIME_LIMIT = 300


class RunError(Exception):
    """A child failed, or was stopped at a limit."""


class Measured(NamedTuple):
    seconds: float
    peak: float  # bytes
    answer: Any = None


def environment(**extra):
    """Without the settings that slow imports or hold OpenBLAS to an older processor."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENBLAS_", "PYTHONDONTWRITEBYTECODE"))}
    return kept | extra


def _watch(pid, finished, reasons):
    deadline = time.monotonic() + TIME_LIMIT
    try:
        child = psutil.Process(pid)
        while not finished.wait(0.2):
            if child.memory_info().rss > MEMORY_CAP or time.monotonic() > deadline:
                reasons.append(f"stopped at the limit of {MEMORY_CAP / 1e9:g} GB or {TIME_LIMIT} s")
                child.kill()
    except psutil.NoSuchProcess:
        pass


def launch(command, **extra):
    """Run a command to its end. Its answer is what it printed."""
    finished, reasons = threading.Event(), []
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        child = subprocess.Popen(command, env=environment(**extra), stdout=printed, stderr=printed)
        threading.Thread(target=_watch, args=(child.pid, finished, reasons), daemon=True).start()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        finished.set()
        printed.seek(0)
        text = printed.read()
    if child.returncode:
        reason = reasons[0] if reasons else text.strip().rpartition("\n")[2] or f"status {child.returncode}"
        raise RunError(f"{Path(command[1]).name} {' '.join(command[2:4])}: {reason}")
    return Measured(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), text)


def repeated(run, seconds):
    """The median of whole processes, after one that compiles the bytecode and fills any disk cache."""
    run()
    runs = [run()]
    while sum(one.seconds for one in runs) < 3 * seconds:
        runs.append(run())
    return runs[0]._replace(seconds=statistics.median(one.seconds for one in runs))


def work(number, side, size, seconds=0, **extra):
    """Run a worker. The time is its whole life if it runs once, and otherwise the median of its repeats."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "answer")
        whole = launch([sys.executable, HERE / "worker.py", *map(str, (number, side, size, seconds)), output], **extra)
        times, answer = pickle.loads(output.read_bytes())
    return Measured(statistics.median(times) if seconds else whole.seconds, whole.peak, answer)


def measure(number, side, size, seconds, **extra):
    if JOBS[number].whole_process:
        return repeated(lambda: work(number, side, size, **extra), seconds)
    if JOBS[number].unseen:  # each repeat needs a process of its own; the first fills any disk cache of compiled code
        return min((work(number, side, size, seconds, **extra) for _ in range(2)), key=lambda run: run.seconds)
    return work(number, side, size, seconds, **extra)
