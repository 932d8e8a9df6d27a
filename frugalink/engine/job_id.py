"""The job id, a hash of a job's input that names its journal, which refers to records by index.

The hashed values are part of store format version 1. If they change, an interrupted job starts a new journal.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from frugalink.engine.config import JobConfig
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.model import Model
from frugalink.records.datasets import Datasets
from frugalink.records.table import Labels

_UNESCAPED_BYTES = bytes(range(32, 127)).translate(None, b'"\\')


def compute_job_id(
    datasets: Datasets,
    identity: Any,
    provider_names: Sequence[str],
    resource_names: Sequence[str],
    context: Sequence[str],
) -> str:
    """Hash the content of `datasets`, so that the id does not depend on file paths, and the other arguments."""
    digest = hashlib.sha256(json.dumps([identity, [provider_names, resource_names], context], sort_keys=True).encode())
    for table in datasets.tables:
        ids, *columns = map(_encode_column, [table.legacy_ids, *table.columns])
        items = (
            b"%b: %b" % (json.dumps(name).encode(), text)
            for name, text in zip(table.column_names, columns, strict=True)
        )
        digest.update(b"[%b, {%b}]" % (ids, b", ".join(items)))
    return digest.hexdigest()[:16]


def _encode_column(column: pl.Series) -> bytes:
    """Return `json.dumps` of the strings of `column`. Unless one needs an escape, none becomes a Python object."""
    items = column.fill_null("\0").str.join('", "').cast(pl.Binary).item()
    if len(items.translate(None, _UNESCAPED_BYTES)) != 2 * (len(column) - 1) + column.null_count():
        return json.dumps(column.to_list()).encode()
    return (b'["%b"]' % items).replace(b'"\0"', b"null")


def get_linkage_identity(model: Model, costs: ErrorCosts, config: JobConfig) -> list[Any]:
    """Without `config.model`, answers change the fitted model but not the job, so only its settings count."""
    fields = [
        f"Field(left={field.left!r}, right={field.right!r}, kind={field.kind!r})" for field in model.matcher.fields
    ]
    settings = [fields, config.classifier, config.seed] if config.model is None else model.to_json()
    return [settings, [costs.fp_cost, costs.fn_cost], config.cardinality]


def get_training_identity(datasets: Datasets, labels: Labels, model: Model) -> list[Any]:
    row_keys = labels.pairs.keys - datasets.right_offset
    return ["train", row_keys.tolist(), labels.is_match.tolist(), model.matcher.to_json()]
