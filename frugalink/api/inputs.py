"""Read a job's datasets and its answers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from frugalink.api.field_statements import DIFFERENT, SIMILAR, compare_field
from frugalink.engine.config import DataSource, JobConfig
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.errors import InputError
from frugalink.records import file_extensions
from frugalink.records.concatenation import concatenate_tables
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_label_table, read_labels
from frugalink.records.partitions import read_table_lazily
from frugalink.records.table import Labels, Table

MIN_CHECKED_MATCH_COUNT = 2


class SourceList(tuple[DataSource, ...]):
    """Several datasets of any form, which `split_sources` need not recognize."""


def read_datasets(left: DataSource, right: DataSource = None, config: JobConfig | None = None) -> Datasets:
    """Read two datasets, or one. One dataset may be a list of files or frames, which are concatenated."""
    config = config or JobConfig()
    if right is not None:
        if len(split_sources(left)) > 1 or len(split_sources(right)) > 1:
            raise InputError("link takes one file for each dataset. To match across more files, use dedupe.")
        left_table, right_table = _read_tables([left, right], ["the left dataset", "the right dataset"], config)
        return Datasets((left_table, right_table))
    if len(sources := split_sources(left)) == 1:
        if config.duplicate_free:
            raise InputError("--duplicate-free applies only to a dedupe of several files.")
        return Datasets((_read_tables(sources, ["the dataset"], config)[0],))
    tables = _read_tables(sources, [f"dataset {number}" for number in range(1, len(sources) + 1)], config)
    declared_pairs = [(key.partition("=")[0], key.partition("=")[2]) for key in config.fields if "=" in key]
    return Datasets((concatenate_tables(tables, config.duplicate_free, declared_pairs),))


def split_sources(source: DataSource) -> list[DataSource]:
    """Return the items of a list of files or frames. Any other `source`, such as a list of names, is one item."""

    def is_table(item: object) -> bool:
        if isinstance(item, str):
            return Path(item.lower().partition("#")[0].removesuffix(".gz")).suffix in file_extensions.ALL
        return isinstance(item, os.PathLike) or hasattr(item, "columns")

    has_tables = isinstance(source, list | tuple) and source and all(map(is_table, source))
    return list(source) if has_tables or isinstance(source, SourceList) else [source]


def read_answers(source: DataSource, datasets: Datasets) -> Labels | None:
    """Read review labels. Even without a `label` column, they say nothing about other pairs."""
    if source is None:
        return None
    return replace(read_labels(source, datasets, check_transitivity=True), is_complete=False)


def check_answer_rows(source: DataSource, problem: LinkageProblem) -> None:
    """Raise `InputError` if the answers file `source` has row numbers that no longer fit the rows of the datasets.

    Unless the rows have moved, most pairs that are labelled as matches are similar.
    """
    numbered_tables = [table for table in problem.datasets.tables if table.has_generated_ids]
    if not (numbered_tables and problem.answers and isinstance(source, str | os.PathLike)):
        return
    table = read_label_table(source)
    # Someone who types the matches between two lists of bare names may well list aliases with no word in common.
    may_list_aliases = len(problem.fields) == 1 and table.find_column("answered_at") is None
    if may_list_aliases or table.find_column("left_hash") is not None:
        return
    matches = problem.answers.matches
    levels = np.array([compare_field(problem.datasets, field, matches)["level"] for field in problem.fields])
    is_unlike = 2 * (levels <= SIMILAR).sum(axis=0) < (levels == DIFFERENT).sum(axis=0)
    if len(matches) >= MIN_CHECKED_MATCH_COUNT and is_unlike.mean() > 0.5:
        raise InputError(
            f"{source} names records by row number, and {is_unlike.sum():,} of its {len(matches):,} matches "
            f"have little in common. Were the rows of {numbered_tables[0].source} sorted since? Restore their order, "
            "or pass --id row-number if the answers are right."
        )


def _read_tables(sources: Sequence[DataSource], names: Sequence[str], config: JobConfig) -> list[Table]:
    """With a Dask scheduler, the columns of a Parquet directory stay on the workers."""
    id_columns: Sequence[str | None] = (config.id or "").split("=")
    if len(id_columns) != len(sources) or not config.id:
        id_columns = [config.id] * len(sources)
    return [
        read_table_lazily(
            source, name, config.scheduler, id_column=id_column, sheet=config.sheet, header_row=config.header_row
        )
        for source, name, id_column in zip(sources, names, id_columns, strict=True)
    ]
