import polars as pl
import pytest

from propto.data.files import opening

BACK_ENDS = [
    "numpy",
    "pandas",
    "polars",
    "polars-lazy",
    "arrow",
    "duckdb",
    pytest.param("spark", marks=pytest.mark.spark),
]


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return request.param


@pytest.fixture
def table(back_end, request):
    """Turns lists, with None for a missing value, into the back end's own kind of table."""

    def made(columns):
        frame = pl.DataFrame(columns, strict=False)
        match back_end:
            case "numpy":
                return {c.name: c.to_list() if c.null_count() else c.to_numpy() for c in frame}
            case "pandas":
                return frame.to_pandas()
            case "polars":
                return frame
            case "polars-lazy":
                return frame.lazy()
            case "arrow":
                return frame.to_arrow()
            case "duckdb":
                import duckdb

                return duckdb.from_arrow(frame.to_arrow())
        return request.getfixturevalue("spark").createDataFrame(frame.to_arrow()).repartition(2)

    return made


@pytest.fixture(params=["at once", "streamed"])
def saved(request, tmp_path, monkeypatch):
    """Saves a file in the working folder, to be read as a small file is or as a large one is."""
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(opening, "MOST_BYTES_IN_MEMORY", 0)

    def save(content, name="orders.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save
