"""The fits whose files are kept in `format1`, and a way to edit a file. Those files are never written again."""

import datetime
import hashlib
import json
import struct
from pathlib import Path

FOLDER = Path(__file__).parent / "format1"
DAYS = [datetime.date(2024, 1, day) for day in (31, 2, 31, 2)]

# name -> the model, its rows, its constants. The first two rows were fitted, and the others came as the batch "later".
EXAMPLES = {
    "sums": (
        "m[g] ~ Beta(a, 2); k ~ Binomial(n, m[g])",
        {"g": ["é", "b", "a", "b"], "k": [3, 0, 4, 1]},
        {"a": 1, "n": 5},
    ),
    "minima": ("m[g] ~ Pareto(2, 1); x ~ Uniform(0, m[g])", {"g": [10, -3, 10, 7], "x": [3, 5, 4, 0.5]}, {}),
    "moments": (
        "m ~ Normal(0, 3); b ~ Normal(0, 3, size=2); y ~ Normal(m + X @ b, 2)",
        {"y": [1, 2, 4, 7], "X": [[0, 1], [1, 1], [2, 0], [4, 3]]},
        {},
    ),
    "tallies": (
        "m[day, flag] ~ Normal(0, 3); x ~ Cauchy(m[day, flag], 1)",
        {"day": DAYS, "flag": [True, False, True, True], "x": [1, 2, 4, -1]},
        {},
    ),
    "censored": (
        "m ~ Gamma(2, 1); t ~ Censored(Exponential(m), right=alive) if kind == 'pump'",
        {"t": [1, 2, 4, None], "alive": [0, 1, 0, 0], "kind": ["pump", "pump", "fan", "pump"]},
        {},
    ),
    "discounted": (
        "m[g] ~ Gamma(2, 1); k ~ Poisson(m[g] * t)",
        {"g": [1, 2, 1, 3], "k": [8, 4, 1, 0], "t": [2, 6, 1, 1]},
        {},
    ),
}
DISCOUNTS = {"discounted": 0.5}


def content(name):
    return (FOLDER / f"{name}.propto").read_bytes()


def parts(content):
    """The document, and the bytes of the arrays."""
    (size,) = struct.unpack_from("<Q", content, 16)
    return json.loads(content[24 : 24 + size]), bytearray(content[24 + size : -32])


def sealed(document, arrays, version=1):
    """A file with a valid checksum."""
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 8)
    body = b"\x89propto\n" + struct.pack("<QQ", version, len(text)) + text + arrays
    return body + hashlib.sha256(body).digest()
