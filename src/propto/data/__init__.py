"""From files, frames and arrays to checked statistics."""

from propto.data.files.writing import write_table
from propto.data.merging_batches import merge
from propto.data.reduction import reduce
from propto.data.source import Source, open_source
from propto.data.summary import Summary

__all__ = ["Source", "Summary", "merge", "open_source", "reduce", "write_table"]
