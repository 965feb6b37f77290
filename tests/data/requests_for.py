"""Requests and comparisons shared by the tests of the data layer."""

import numpy as np

from propto.algebra import build
from propto.data import open_source, reduce
from propto.data.request import Request
from propto.model.structure import Rule, Wanted

x, k, n, flag, colour = map(build.symbol, ["x", "k", "n", "flag", "colour"])
BINOMIAL = Rule(
    build.call("and", build.call("le", 0, k), build.call("le", k, n)), "Binomial(n, p) needs 0 <= k <= n", ("k", "n")
)


def request(*columns, **parts):
    """The first column is the observed variable."""
    empty = dict.fromkeys(["keys", "rules", "sums", "minima", "moments", "tallies"], ())
    return Request(columns[0], columns, **{**empty, "condition": build.ONE, "censored": build.ZERO, **parts})


def wanted(variables=(), inputs=(), keys=(), texts=(), constants=(), may_be_infinite=()):
    return Wanted(*map(tuple, (variables, inputs, keys, texts, constants, may_be_infinite)))


def reduced(data, *requests, weights=None, texts=(), may_be_infinite=(), encoding="utf-8", **values):
    variables = [each.name for each in requests]
    inputs = [name for name in [*(c for each in requests for c in each.columns), *values] if name not in variables]
    names = wanted(variables, inputs, [key for each in requests for key in each.keys], texts, (), may_be_infinite)
    return reduce(open_source(data, values, names, weights=weights, encoding=encoding), requests)


def labels_of(result):
    (columns,) = result.labels.values()
    return [column.tolist() for column in columns]


def tally_rows(tally):
    return np.column_stack([tally.group, *tally.values, tally.weight])


def assert_same(found, expected):
    assert found.fingerprints == expected.fingerprints
    assert found.labels.keys() == expected.labels.keys()
    for keys, columns in expected.labels.items():
        for a, b in zip(found.labels[keys], columns, strict=True):
            assert (a.dtype.kind, a.tolist()) == (b.dtype.kind, b.tolist())
    for a, b in zip(found.statistics, expected.statistics, strict=True):
        assert (a.rows.tolist(), a.censored, a.left_out) == (b.rows.tolist(), b.censored, b.left_out)
        for first, second in zip(_numbers(a), _numbers(b), strict=True):
            np.testing.assert_allclose(first, second, rtol=1e-11, atol=1e-12, strict=True)


def _numbers(statistics):
    moments = [part for each in statistics.moments for part in (each.weight, each.mean, each.centred)]
    tallies = [rows[np.lexsort(rows.T)] for rows in map(tally_rows, statistics.tallies)]
    return [statistics.weight, *statistics.sums, *statistics.minima, *moments, *tallies]
