"""File extensions of each supported format."""

DELIMITED = (".csv", ".tsv")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ALL = (*DELIMITED, *JSON, *PARQUET, *WORKBOOK, ".txt")
