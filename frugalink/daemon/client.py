"""A synchronous client for the daemon's HTTP API."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import parse_qs, quote, urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener
lazy import asyncio

lazy from aiohttp import FormData

from frugalink.daemon.errors import ApiError
from frugalink.errors import FrugalinkError

type JsonObject = dict[str, Any]
type FileSource = str | os.PathLike[str] | list[Any]  # A file path, or a list of names or of dicts.


class Client:
    """A client of one daemon. Jobs and other responses are returned as parsed JSON.

    Every method raises `ApiError`, which has the HTTP `status`, for an error response, and `FrugalinkError` if the
    daemon is unreachable.

    Args:
        url: The URL that `frugalink serve` prints, or the daemon's base URL.
        token: The API token. Required if `url` has no `#token=` fragment.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        url_parts = urlsplit(url)
        self.url = f"{url_parts.scheme}://{url_parts.netloc}{url_parts.path.rstrip('/')}"
        self.token = token or parse_qs(url_parts.fragment).get("token", [""])[0]
        self._opener = build_opener(ProxyHandler({}))  # A proxy must not see the token.

    def submit(
        self, left: FileSource, right: FileSource | None = None, *, model: FileSource | None = None, **options: Any
    ) -> JsonObject:
        """Create a job that links two datasets or deduplicates one.

        Args:
            left: A file path, a list of names or of dicts, or a list of `Path` objects to deduplicate together.
            right: The dataset to link `left` to, or None to deduplicate `left`.
            model: The path of a model from `train`. Without it, the job trains on its own records.
            **options: `name`, `search`, `lookup`, `judge`, `budget`, `reconcile_budget`, `fp_cost`, `fn_cost`,
                `threshold`, `context`, `fields`, `cardinality`, `seed`, `id`, `sheet`, `header_row`, `files`,
                `synonyms`, `rules`, `survivorship`, `task`, `index` and `start`.
                With `start=False` the job is a draft until `resume_job`.

        Returns:
            The new job.

        Raises:
            ApiError: The records or options are invalid, or a limit is reached.
            OSError: A file cannot be read.
        """
        return self._upload_files("/jobs", {"left": left, "right": right, "model": model}, options)

    def list_jobs(self, **filters: Any) -> list[JsonObject]:
        """Return jobs, newest first. The `filters` are `state`, `q`, `limit` and `offset`."""
        return self.send_request("GET", f"/jobs?{urlencode(filters)}")["jobs"]

    def get_job(self, job_id: str) -> JsonObject:
        """Return the job `job_id`."""
        return self.send_request("GET", _build_job_path(job_id))

    def watch(self, job_id: str) -> Iterator[JsonObject]:
        """Follow a job until it is done, failed or cancelled, or the daemon shuts down.

        Args:
            job_id: The job's `id`.

        Yields:
            The job, immediately and after each change.

        Raises:
            ApiError: The job does not exist, or too many event streams are open.
        """
        with self._open_response("GET", _build_job_path(job_id, "/events")) as event_stream:
            yield from (json.loads(line[5:]) for line in event_stream if line.startswith(b"data:"))

    def wait_for_job(self, job_id: str) -> JsonObject:
        """Return the job `job_id` once it is not queued, running or waiting. Check its "state"."""
        for job in self.watch(job_id):
            if job["state"] not in ("queued", "running", "waiting"):
                return job
        raise FrugalinkError(f"The daemon has stopped. Job {job_id} resumes when the daemon is restarted.")

    def pause_job(self, job_id: str) -> JsonObject:
        """Pause the job `job_id`, and return it once its in-flight responses are stored."""
        return self.send_request("POST", _build_job_path(job_id, "/pause"))

    def resume_job(self, job_id: str) -> JsonObject:
        """Start or resume the draft, paused or failed job `job_id`, and return it."""
        return self.send_request("POST", _build_job_path(job_id, "/resume"))

    def cancel_job(self, job_id: str) -> JsonObject:
        """Stop the job `job_id` permanently, and return it. Its partial results remain."""
        return self.send_request("POST", _build_job_path(job_id, "/cancel"))

    def delete_job(self, job_id: str) -> None:
        """Delete the job `job_id` with its records, answers and results."""
        self.send_request("DELETE", _build_job_path(job_id))

    def change(self, job_id: str, **options: Any) -> JsonObject:
        """Update a job's options. A larger `budget` resumes a finished job.

        Args:
            job_id: The job's `id`.
            **options: New values. After the start, only `name`, `threshold`, the providers and the budgets can change.

        Returns:
            The updated job.

        Raises:
            ApiError: An option is invalid or cannot change, or `budget` would decrease after the start.
        """
        return self.send_request("PATCH", _build_job_path(job_id), options)

    def add_records(
        self, job_id: str, left: FileSource | None = None, right: FileSource | None = None, **options: Any
    ) -> JsonObject:
        """Append the records `left` and `right` to the finished job `job_id`. `options` may raise its `budget`."""
        return self._upload_files(_build_job_path(job_id, "/records"), {"left": left, "right": right}, options)

    def get_review_pairs(self, job_id: str, strategy: str = "doubt", count: int = 10) -> list[JsonObject]:
        """Return up to `count` pairs of the job `job_id` to review, selected by `strategy`."""
        query = urlencode({"strategy": strategy, "count": count})
        return self.send_request("GET", _build_job_path(job_id, f"/review?{query}"))["pairs"]

    def add_answer(self, job_id: str, left_id: str, right_id: str, label: str) -> JsonObject:
        """Give the pair (`left_id`, `right_id`) of the job `job_id` the `label` "match", "no match" or "unsure"."""
        answer = {"left_id": left_id, "right_id": right_id, "label": label}
        return self.send_request("POST", _build_job_path(job_id, "/answers"), answer)

    def list_results(self, job_id: str, **query: Any) -> JsonObject:
        """Search the results of the job `job_id`. `query` has `view`, `q`, `order`, `limit` and `offset`."""
        return self.send_request("GET", _build_job_path(job_id, f"/results?{urlencode(query)}"))

    def change_answers(self, job_id: str, answers: Iterable[tuple[str, str, str | None]]) -> None:
        """Set the label of each (left id, right id, label) in `answers`, all or none. None removes an answer."""
        body = [{"left_id": left_id, "right_id": right_id, "label": label} for left_id, right_id, label in answers]
        self.send_request("PATCH", _build_job_path(job_id, "/answers"), {"answers": body})

    def undo_answer(self, job_id: str) -> JsonObject:
        """Remove and return the last answer of the job `job_id`."""
        return self.send_request("DELETE", _build_job_path(job_id, "/answers/last"))

    def download(self, job_id: str, name: str = "links.csv") -> bytes:
        """Download one of a job's output files, with its current results.

        Args:
            job_id: The job's `id`.
            name: For example links.csv, clusters.csv, annotated.xlsx or report.html. docs/http-api.md lists them.

        Returns:
            The file's content.

        Raises:
            ApiError: The job does not exist or has no file `name`.
        """
        with self._open_response("GET", _build_job_path(job_id, f"/files/{quote(name)}")) as response:
            return response.read()

    def send_request(self, method: str, path: str, body: JsonObject | None = None) -> JsonObject:
        """Send `method` to any `path` of /openapi.json, with an optional JSON `body`, and return the response."""
        with self._open_response(method, path, None if body is None else json.dumps(body).encode()) as response:
            return json.load(response)

    def _upload_files(self, path: str, sources: Mapping[str, FileSource | None], options: JsonObject) -> JsonObject:
        form = FormData({"options": json.dumps(options)}, default_to_multipart=True)
        for key, source in ((key, part) for key, value in sources.items() for part in _split_paths(value)):
            if isinstance(source, str | os.PathLike):
                form.add_field(key, io.BytesIO(Path(source).expanduser().read_bytes()), filename=Path(source).name)
            elif source is not None:
                form.add_field(key, io.BytesIO(json.dumps(source).encode()), filename=f"{key}.json")
        payload = form()
        with ThreadPoolExecutor(1) as executor:  # The calling thread may already run an event loop, as in a notebook.
            body = executor.submit(asyncio.run, payload.as_bytes()).result()
        with self._open_response("POST", path, body, payload.content_type) as response:
            return json.load(response)

    def _open_response(
        self, method: str, path: str, body: bytes | None = None, content_type: str = "application/json"
    ) -> HTTPResponse:
        request = Request(self.url + path, body, {"Content-Type": content_type}, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            return self._opener.open(request)
        except HTTPError as error:
            with error:
                is_json = error.headers.get_content_type() == "application/json"
                raise ApiError(error.code, json.load(error)["error"] if is_json else error.reason) from None
        except OSError as error:
            raise FrugalinkError(f"No daemon responds at {self.url}: {getattr(error, 'reason', error)}.") from None


def _split_paths(source: FileSource | None) -> list[Any]:
    is_path_list = isinstance(source, list) and source and all(isinstance(item, os.PathLike) for item in source)
    return source if isinstance(source, list) and is_path_list else [source]


def _build_job_path(job_id: str, suffix: str = "") -> str:
    return f"/jobs/{quote(job_id, safe='')}{suffix}"
