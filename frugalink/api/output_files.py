"""The files that a job writes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from frugalink.api.results import Result
from frugalink.engine.config import DataSource, FilePath, JobConfig
from frugalink.errors import InputError
from frugalink.records.writer import is_workbook, write_atomically, write_table
lazy from frugalink.engine.matcher.index_directory import IndexDirectory
lazy from frugalink.records.workbook_writer import to_xlsx_bytes


@dataclass(frozen=True)
class OutputFiles:
    """The path of each table, by the name of its `Result` attribute. Tables may share a workbook, as its sheets."""

    table_paths: dict[str, FilePath | None]
    report: FilePath | None
    index: FilePath | None = None

    def add_project_paths(self, config: JobConfig) -> OutputFiles:
        paths = {name: path or getattr(config.project, name, None) for name, path in self.table_paths.items()}
        return replace(self, table_paths=paths)

    def check_paths(self, config: JobConfig, inputs: list[DataSource]) -> None:
        groups = self._group_by_path()
        for path, names in groups.items():
            if len(names) > 1 and not is_workbook(path):
                raise InputError(f"{path} is already an input or output of this job. Only a workbook takes two tables.")
        config.check_outputs([*((path, "table") for path in groups), (self.report, "html")], inputs)
        if self.index:
            IndexDirectory(self.index).check_writable()

    def write_result(self, result: Result) -> None:
        for path, names in self._group_by_path().items():
            frames: dict[str, pl.DataFrame] = {name: getattr(result, name) for name in names}
            if is_workbook(path):
                write_atomically(path, to_xlsx_bytes(frames))
            else:
                write_table(path, frames[names[0]])
        if self.report:
            write_atomically(self.report, result.report().encode())

    def _group_by_path(self) -> dict[Path, list[str]]:
        groups = defaultdict(list)
        for name, path in self.table_paths.items():
            if path:
                groups[Path(path)].append(name)
        return groups
