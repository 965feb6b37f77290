"""Statistics taken by Polars, DuckDB or Spark, where the rows are."""
