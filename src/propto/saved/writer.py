"""A state as the bytes of a file. `docs/saved-format.md` describes them."""

from collections.abc import Iterator
from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.data.provenance import Provenance
from propto.data.request import AskedMoments, Request, Statistics, Tally
from propto.errors import ProptoError
from propto.saved.container import Packer
from propto.saved.expressions import encoded
from propto.saved.state import State

MERGE_RULES = {"sum": "add", "minimum": "least", "moments": "pool", "tally": "join"}


def chunks_of(state: State) -> list[Any]:
    if state.seed is not None and not isinstance(state.seed, Integral):
        raise ProptoError(f"seed = {state.seed!r} cannot be saved. Use a whole number.")
    pack, reduced, history = Packer(), state.reduced, state.history
    document = {
        "model": state.text,
        "has_data": state.has_data,
        "seed": None if state.seed is None else int(state.seed),
        "accuracy": state.accuracy,
        "history": asdict(history),
        "shapes": {name: asdict(shape) for name, shape in state.shapes.items()},
        "scalars": {name: repr(float(value)) for name, value in reduced.scalars.items()},
        "groupings": [
            {"keys": keys, "labels": [pack(column, column.dtype) for column in columns]}
            for keys, columns in reduced.labels.items()
        ],
        "variables": [
            {
                "name": request.name,
                "keys": request.keys,
                "fingerprint": f"{reduced.fingerprints[request.name]:016x}",
                "rows": pack(statistics.rows, np.int64),
                "weight": repr(float(statistics.weight)),
                "censored": int(statistics.censored),
                "left_out": int(statistics.left_out),
                "provenance": statistics.provenance and _provenance(statistics.provenance),
                "statistics": [*_statistics(request, statistics, pack)],
            }
            for request, statistics in zip(state.requests, reduced.statistics, strict=True)
        ],
    }
    return pack.chunks(document)


def _provenance(record: Provenance) -> dict[str, Any]:
    return {
        "context": {role: f"{value:016x}" for role, value in record.context.items()},
        "covariates": {name: repr(total) for name, total in record.covariates.items()},
        "gaps": record.gaps,
        "weighted": record.weighted,
        "skipped": record.skipped,
        "length": record.length,
        "absent_labels": sorted(record.absent_labels),
    }


def _statistics(request: Request, statistics: Statistics, pack: Packer) -> Iterator[dict[str, Any]]:
    for e, total in zip(request.sums, statistics.sums, strict=True):
        yield {**_meaning("sum", e), "values": pack(total)}
    for e, least in zip(request.minima, statistics.minima, strict=True):
        yield {**_meaning("minimum", e), "values": pack(least)}
    for asked, moments in zip(request.moments, statistics.moments, strict=True):
        arrays = {"weights": pack(moments.weight), "means": pack(moments.mean), "centred": pack(moments.centred)}
        yield _weighted_meaning("moments", asked) | arrays
    for tally, rows in zip(request.tallies, statistics.tallies, strict=True):
        yield _weighted_meaning("tally", tally) | {
            "groups": pack(rows.group, np.int64) if tally.grouped else None,
            "weights": pack(rows.weight),
            "values": [*map(pack, rows.values)],
        }


def _meaning(kind: str, *values: Expr) -> dict[str, Any]:
    text = f"{kind} of {', '.join(map(str, values))}"
    return {"kind": kind, "merge": MERGE_RULES[kind], "text": text, "of": [*map(encoded, values)]}


def _weighted_meaning(kind: str, asked: AskedMoments | Tally) -> dict[str, Any]:
    meaning = _meaning(kind, *asked.values)
    return meaning | {"text": f"{meaning['text']}, weighted by {asked.weight}", "weight": encoded(asked.weight)}
