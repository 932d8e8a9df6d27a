"""Describe how the columns of a job are compared."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from frugalink.daemon.schemas import JsonObject
from frugalink.engine.model import Model
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, Schema, check_fields, infer_schema
from frugalink.records.kind_inference import FIELD_KINDS

EXAMPLE_COUNT, MAX_EXAMPLE_LENGTH = 3, 80


def describe_fields(datasets: Datasets, declared_kinds: Mapping[str, str], model_path: Path | None) -> JsonObject:
    """Return the columns with example values, and the fields or the reason why none could be inferred."""
    error_message = None
    if model_path:
        schema = Schema(tuple(check_fields(Model.load(model_path).matcher.fields, datasets)), {})
    else:
        try:
            schema = infer_schema(datasets, declared_kinds)
        except InputError as error:
            schema, error_message = Schema((), {}), str(error)
    return {
        "columns": [_get_examples(table.columns) for table in datasets.tables],
        "fields": [*map(_serialize_field, schema.fields)],
        "excluded": schema.excluded,
        "kinds": FIELD_KINDS,
        "problem": error_message,
    }


def _serialize_field(field: Field) -> JsonObject:
    extra_columns = {"extra_left": field.extra_left, "extra_right": field.extra_right}
    serialized: JsonObject = {"left": field.left, "right": field.right, "kind": field.kind}
    return serialized | {key: names for key, names in extra_columns.items() if names}


def _get_examples(columns: pl.DataFrame) -> dict[str, list[str]]:
    examples = (column.drop_nulls().head(100).unique(maintain_order=True).head(EXAMPLE_COUNT) for column in columns)
    return {column.name: column.str.head(MAX_EXAMPLE_LENGTH).to_list() for column in examples}
