import os
import shutil
import sys
import warnings
from importlib.util import find_spec

import polars as pl
import pytest

from propto.data import files

BACK_ENDS = [
    "numpy",
    "pandas",
    "polars",
    "polars-lazy",
    "arrow",
    "duckdb",
    pytest.param("spark", marks=pytest.mark.spark),
]


@pytest.fixture(scope="session")
def spark():
    absent = "PySpark" if find_spec("pyspark") is None else "Java" if shutil.which("java") is None else None
    if absent:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{absent} is not installed")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Spark's own, as it starts
        import pyspark
        from pyspark.sql import SparkSession

        patch.setenv("SPARK_HOME", os.path.dirname(pyspark.__file__))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.session.timeZone": "UTC",
        }
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    yield session
    session.stop()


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
        monkeypatch.setattr(files, "MOST_BYTES_IN_MEMORY", 0)

    def save(content, name="orders.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save
