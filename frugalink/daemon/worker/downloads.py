"""The files that are rendered from a job's result."""

from collections.abc import Callable
from functools import partial

from frugalink.api.results import Result
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import Job
from frugalink.records.writer import to_csv_bytes
lazy from frugalink.records.workbook_writer import to_xlsx_bytes

type Renderer = Callable[[Result], bytes]
MAX_SVG_RULES = 25
DOCUMENT_RENDERERS: dict[str, Renderer] = {
    "tree.svg": lambda result: result.model.svg(MAX_SVG_RULES).encode(),
    "report.html": lambda result: result.report().encode(),
}
LINKAGE_TABLES = ("annotated", "unmatched", "links")
DEDUPLICATION_TABLES = ("annotated", "merged", "clusters", "crosswalk")


def get_renderer(job: Job, file_name: str) -> Renderer:
    """Return the function that renders `file_name`, or raise `ApiError` if `job` has no such file."""
    table_names = DEDUPLICATION_TABLES if job.is_deduplication else LINKAGE_TABLES
    renderers = DOCUMENT_RENDERERS | {"results.xlsx": partial(_render_workbook, table_names)}
    for name in (*table_names, "scores"):
        renderers |= {f"{name}.csv": partial(_render_csv, name), f"{name}.xlsx": partial(_render_workbook, (name,))}
    if file_name not in renderers:
        file_names = ", ".join(sorted([*renderers, "answers.csv", "model.json"]))
        raise ApiError(404, f"There is no file {file_name!r}. Available files: {file_names}.")
    return renderers[file_name]


def _render_csv(table_name: str, result: Result) -> bytes:
    return to_csv_bytes(getattr(result, table_name))


def _render_workbook(table_names: tuple[str, ...], result: Result) -> bytes:
    if len(table_names) > 1 and not result.state.previous_clusters:
        table_names = tuple(name for name in table_names if name != "crosswalk")
    return to_xlsx_bytes({name: getattr(result, name) for name in table_names})
