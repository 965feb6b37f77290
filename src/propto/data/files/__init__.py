"""Text files, workbooks and Parquet files, read and written."""
