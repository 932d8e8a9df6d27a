"""Write an `IndexedJob` to an index directory, and read it."""

from dataclasses import asdict

import numpy as np
import polars as pl

from frugalink.engine.config import FilePath
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.indexed_job import IndexedJob, build_index
from frugalink.engine.job import JobState
from frugalink.engine.matcher import ScoreCache
from frugalink.engine.matcher.index_directory import IndexDirectory, Manifest
from frugalink.engine.matcher.local_backend import get_table_sizes
from frugalink.engine.model import Model
from frugalink.engine.project import MatchRules, parse_rules
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.table import Table

_ID_COLUMN, _COLUMN_PREFIX = "id", "column:"


def create_index(path: FilePath, state: JobState, rules: MatchRules) -> None:
    """Write the finished job `state` to the directory `path`, replacing any index there."""
    job, directory = IndexedJob.from_state(state, rules), IndexDirectory(path)
    with directory.lock(is_exclusive=True, create=True):
        directory.check_writable()
        write_job(directory, job, [])


def write_job(
    directory: IndexDirectory, job: IndexedJob, added_files: list[str], previous: Manifest | None = None
) -> Manifest:
    """Commit `job` and the digests of `added_files`.

    Until the index is rebuilt, the initial run keeps its files in `previous`, and only the changes since are written.
    """
    if previous and previous["index"]["initial_record_count"] != job.index.initial_record_count:
        previous = None
    tables = []
    for table_index, table in enumerate(job.datasets.tables):
        frame = table.columns.rename(lambda name: _COLUMN_PREFIX + name).with_columns(table.ids.alias(_ID_COLUMN))
        if previous:
            stored = previous["tables"][table_index]
            files = [stored["files"][0], directory.write_frame("table", frame[stored["initial_row_count"] :])]
            tables.append(stored | {"files": files})
        else:
            description = {"source": table.source, "id_column": table.id_column, "initial_row_count": len(table)}
            tables.append(description | {"files": [directory.write_frame("table", frame)]})
    frames = {"links": job.links, "answers": job.answers, "evidence": job.evidence}
    return directory.commit_manifest(
        {
            "model": job.model.to_json(),
            "costs": list(job.costs),
            "rules": asdict(job.rules),
            "tables": tables,
            "added_files": added_files,
            "index": directory.write_index(job.index),
            "scores": _write_scores(directory, job.scores, previous and previous["scores"]),
            "records": _write_records(directory, job.records, previous and previous["records"]),
            "frames": {name: directory.write_frame(name, frame) for name, frame in frames.items()},
        }
    )


def read_job(directory: IndexDirectory, manifest: Manifest) -> IndexedJob:
    """Return the job of `manifest`. Keys that other versions computed are rebuilt in memory from the records."""

    def read_table(stored: Manifest) -> Table:
        frame = pl.concat(map(directory.read_frame, stored["files"]))
        columns = frame.drop(_ID_COLUMN).rename(lambda name: name.removeprefix(_COLUMN_PREFIX))
        return Table(stored["source"], frame[_ID_COLUMN], columns, stored["id_column"])

    try:
        model, datasets = Model.from_json(manifest["model"]), Datasets.from_tables(map(read_table, manifest["tables"]))
        index = directory.read_index(manifest["index"], model.matcher, datasets) or build_index(model, datasets)
        chunks = [directory.read_arrays(files) for files in manifest["scores"]["files"]]
        row_keys, log_odds = (np.concatenate([chunk[key] for chunk in chunks]) for key in ("row_keys", "log_odds"))
        scores, costs = ScoreCache(get_table_sizes(datasets), row_keys, log_odds), ErrorCosts(*manifest["costs"])
        records = _read_records(directory, manifest, datasets)
        frames = (directory.read_frame(manifest["frames"][key]) for key in ("links", "answers", "evidence"))
        return IndexedJob(model, costs, parse_rules(manifest["rules"]), index, scores, records, *frames)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The index {directory.path} is corrupt: {error!r}. Create it again.") from None


def _write_scores(directory: IndexDirectory, scores: ScoreCache, stored: Manifest | None) -> Manifest:
    """The scores of added records follow those of the initial run."""
    start = stored["initial_count"] if stored else 0
    files = directory.write_arrays({"row_keys": scores.row_keys[start:], "log_odds": scores.log_odds[start:]})
    if stored:
        return stored | {"files": [stored["files"][0], files]}
    return {"initial_count": len(scores.row_keys), "files": [files]}


def _write_records(directory: IndexDirectory, records: pl.DataFrame, stored: Manifest | None) -> Manifest:
    """A record that is added or resolved again gets a component number above all earlier ones."""
    if stored is None:
        max_component = int(records["component"].to_numpy().max(initial=0))
        return {"max_initial_component": max_component, "files": [directory.write_frame("records", records)]}
    indices = (records["component"] > stored["max_initial_component"]).arg_true()
    changes = directory.write_frame("records", records[indices].with_columns(index=indices))
    return stored | {"files": [stored["files"][0], changes]}


def _read_records(directory: IndexDirectory, manifest: Manifest, datasets: Datasets) -> pl.DataFrame:
    records, *patches = map(directory.read_frame, manifest["records"]["files"])
    for changes in patches:
        chunks, start = [], 0
        for stored, table in zip(manifest["tables"], datasets.tables, strict=True):
            row_count = stored["initial_row_count"]
            chunks += [records[start : (start := start + row_count)], records.clear(len(table) - row_count)]
        records = pl.DataFrame([column.scatter(changes["index"], changes[column.name]) for column in pl.concat(chunks)])
    return records
