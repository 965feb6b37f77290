"""Time every public call and command on varied models, slowest first. Run from the checkout: python benchmarks/wide.py

The calls on a model share one process and one posterior, in the order of a user's session, after the imports.
"""

import argparse
import shlex
import signal
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
from click.testing import CliRunner
from lines import duration, table
from matplotlib import pyplot
from wide_models import cases

import propto as pp
from propto.cli import main as command_line

COIN = "p ~ Beta(2, 2); x ~ Bernoulli(p)"
TRIAL = "p ~ Beta(1, 1); k ~ Binomial(n, p)"
COMMANDS = [
    "--help",
    f"fit '{COIN}' --set x=1,1,0,1 --json --save coin.propto",
    f"fit '{COIN}' --set x=1,1,0,1 --plot coin.png --report coin.html",
    "update coin.propto --set x=0,1",
    "show coin.propto",
    f"derive '{COIN}' --latex",
    "conjugate 'x ~ Exponential(r)'",
    f"estimate '{COIN}' --set x=1,1,0,1 --of p --loss '(estimate / p - 1)^2'",
    f"predict '{COIN}' --set x=1,1,0,1 --of x --rows 20",
    f"check '{COIN}' --set x=1,1,0,1 --of 'mean(x)'",
    f"sensitivity '{COIN}' --set x=1,1,0,1",
    f"bayes-factor '{COIN}' 'p ~ Point(0.5); x ~ Bernoulli(p)' --set x=1,1,0,1",
    "elicit Gamma --mean 3 --rows 2",
    f"risk '{COIN}' bayes 'mean(x)' --rows 10",
    f"consistency '{COIN}'",
    f"power '{TRIAL}' 'p > 0.2' --truth p=0.4 --looks n=20,40",
    f"sample-size '{TRIAL}' 'p > 0.2' --truth p=0.4",
]


class OutOfTime(BaseException):
    """Not an `Exception`, so that nothing on the way can catch it."""


def _interrupt(*_):
    raise OutOfTime


def timed(call, limit):
    """The seconds taken, and a note unless it ended well. A limit of 0 is none."""
    start, note = time.perf_counter(), ""
    try:
        signal.setitimer(signal.ITIMER_REAL, limit, 0.5)  # again and again, since a finaliser swallows one
        try:
            call()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except OutOfTime:
        note = "STOPPED at the limit"
    except pp.ProptoError as error:
        note = f"refused: {error}"
    except Exception as error:
        note = f"FAILED: {error!r}"
    seconds = time.perf_counter() - start
    pyplot.close("all")
    return seconds, " ".join(note.split())[:100]


def _command(line):
    result = CliRunner().invoke(command_line, shlex.split(line), catch_exceptions=False)
    if result.exit_code:
        raise pp.ProptoError(result.stderr)


def command_calls():
    for line in COMMANDS:
        name, *arguments = shlex.split(line)
        yield " ".join([name, *(word for word in arguments if word.startswith("--"))]), partial(_command, line)


def _described(marginal):
    return marginal.mean(), marginal.std(), marginal.interval()


def _marginal_calls(post, name):
    yield "mean, sd, interval", lambda: _described(post[name])
    for method in ("mode", "hdi", "regions", "to_scipy"):
        yield method, lambda method=method: getattr(post[name], method)()
    yield "pdf, cdf", lambda: (post[name].pdf(post[name].mean()), post[name].cdf(post[name].mean()))
    yield "rvs", lambda: post[name].rvs(100)
    yield "estimate", lambda: post[name].estimate(f"({name} - estimate)^4")


def _file_calls(case, post):
    frame = pl.DataFrame(case.data)
    frame.write_csv("data.csv")
    frame.write_parquet("data.parquet")
    Path("state.propto").unlink(missing_ok=True)
    yield "fit a CSV file", lambda: post.model.fit("data.csv")
    yield "fit a Parquet file", lambda: post.model.fit("data.parquet")
    yield "propto fit --output", lambda: _command(f"fit {shlex.quote(case.text)} data.parquet --output out.csv")
    yield "save", lambda: post.save("state.propto")
    yield "load", lambda: pp.load("state.propto")
    yield "plot", post.plot
    yield "report", lambda: post.report("report.html")


def model_calls(case):
    fitted = []
    yield "fit", lambda: fitted.append(pp.fit(case.text, case.data))
    if not fitted:
        return
    post, observed = fitted[0], case.predicted
    yield from _marginal_calls(post, case.parameter)
    yield "summary", post.summary
    yield "print", lambda: str(post)
    yield "log_evidence", lambda: post.log_evidence
    yield case.expression, lambda: _described(post[case.expression])
    yield "prob", lambda: post.prob(f"{case.expression} > 0.5")
    yield "predictive", lambda: _described(post.predictive(observed, **case.inputs or {}))
    yield "draws", lambda: post.draws(100)
    yield "update", lambda: post.update({name: values[:5] for name, values in case.data.items()})[case.parameter].mean()
    if "g" in case.data:
        yield "groups' summary", lambda: post[case.parameter].summary()
        yield "compare", lambda: post[case.parameter].compare()
        yield "discoveries", lambda: post[case.parameter].discoveries(above=0.2)
    elif len(case.data[observed]) < 100:
        yield "check", lambda: post.check(f"max({observed})", case.data)
        yield "to_arviz", post.to_arviz
    yield "derive", lambda: str(pp.derive(case.text))
    yield from _file_calls(case, post)


def results(options):
    """The seconds, model, call and note of each item, until the budget is spent."""
    deadline, models = time.perf_counter() + options.budget, cases()
    for _, call in model_calls(models["coin"]._replace(text=COIN)):  # this pays for the imports
        timed(call, 0)
    sessions = {"command": command_calls()} | {name: model_calls(case) for name, case in models.items()}
    for name, calls in sessions.items():
        if options.models and not any(part in name for part in options.models):
            continue
        for title, call in calls:
            if time.perf_counter() > deadline:
                print(f"The budget ran out before {name!r} was finished.")
                break
            seconds, note = timed(call, options.limit)
            yield seconds, name, title, note


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run (all by default)")
    parser.add_argument("--limit", type=float, default=1.5, help="seconds for one item (default 1.5)")
    parser.add_argument("--budget", type=float, default=110, help="seconds for the whole run (default 110)")
    parser.add_argument("--top", type=int, default=60, help="how many to list, beside those with a note (default 60)")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    options = parser.parse_args()
    matplotlib.use("agg")
    signal.signal(signal.SIGALRM, _interrupt)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = sorted(results(options), reverse=True)
    if not found:
        parser.error("nothing was run: no model has such a name, or the budget is too small")
    row = table({"time": 8, "model": 28, "call": 28, "note": 4}, options.markdown)
    for rank, (seconds, name, title, note) in enumerate(found):
        if rank < options.top or note:
            row(duration(seconds), name, title, note)
    print(f"\n{len(found)} items, with a median of {duration(np.median([item[0] for item in found]))}.")


if __name__ == "__main__":
    main()
