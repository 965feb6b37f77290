"""Files as tables."""

from collections.abc import Sequence

import polars as pl

from propto.data.frames import Table, open_frame, reading
from propto.model.structure import Wanted


def open_path(path: str, names: Sequence[str], wanted: Wanted, encoding: str) -> Table:
    with reading(path):
        if path.endswith(".parquet"):
            return open_frame(pl.read_parquet(path), names)
        return open_frame(pl.read_csv(path, encoding=encoding, infer_schema_length=None), names)
