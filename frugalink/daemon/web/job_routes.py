"""/jobs: create, monitor and control jobs, and download their results."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel, Field

from frugalink.daemon.schemas import (
    TERMINAL_STATES,
    Budget,
    Job,
    JobOptions,
    JobStatus,
    ReadOptions,
    StrictModel,
    Upload,
)
from frugalink.daemon.web.routing import JOB_MANAGER, JSON, RouteTable, build_response, get_requested_job, get_worker
from frugalink.daemon.web.uploads import FORM, receive_uploads
from frugalink.errors import InputError

route = RouteTable()
HEARTBEAT_SECONDS = 15
DATASET_DESCRIPTION = "In a form, a file; `left` may repeat. In JSON, an array of names or of objects."


class DatasetUploads(ReadOptions):
    """`id`, `sheet` and `header_row` apply to every file. `id` may be LEFT=RIGHT."""

    left: Any = Field(None, description=DATASET_DESCRIPTION)
    right: Any = Field(None, description=DATASET_DESCRIPTION)
    files: dict[str, ReadOptions] = Field(
        {}, description="Options for single files, by `left`, `left-2`... or `right`."
    )

    def apply_read_options(self, uploads: Mapping[str, Upload]) -> dict[str, Upload]:
        left_id, _, right_id = (self.id or "").partition("=")

        def build_options(key: str) -> ReadOptions:
            id_column = (right_id if key == "right" else "") or left_id or None
            shared = ReadOptions(id=id_column, sheet=self.sheet, header_row=self.header_row)
            return shared.model_copy(update=self.files.get(key, shared).model_dump(exclude_none=True))

        return {key: upload._replace(options=build_options(key)) for key, upload in uploads.items()}


class Submission(DatasetUploads, JobOptions):
    """In a form, a part named `options` may hold any of the other values as JSON."""

    model: Any = Field(None, description="A model from `train`. Without it, the job trains on its own records.")
    task: Literal["link", "dedupe"] | None = Field(
        None, description="For `left` alone. Default: link it to the register if there is a `lookup`, else dedupe."
    )
    start: bool = Field(True, description="If false, the job is a draft until it is resumed.")


class AddRecordsRequest(DatasetUploads):
    budget: Budget | None = Field(None, description="A larger budget for the whole job.")


class PreviewRequest(ReadOptions):
    file: Any = Field(None, description="A file.")


class StatePrecondition(StrictModel):
    state: JobStatus | None = Field(None, description="Respond with 409 unless the job is in this state.")


class JobListQuery(StrictModel):
    state: JobStatus | None = None
    q: str = Field("", description="Text that the job's name or id contains.")
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class JobList(BaseModel):
    jobs: list[Job]
    total: int


@route("POST", "/jobs", body=Submission, body_types=(FORM, JSON), response=Job, status=201)
async def create_job(request: web.Request) -> web.Response:
    """Create a job that links two datasets or deduplicates one."""
    async with receive_uploads(request, ("left", "right", "model")) as (uploads, options):
        submission = Submission.model_validate(options)
        if "left" not in uploads:
            raise InputError("Send the records as `left`, and any second dataset as `right`.")
        uploads = submission.apply_read_options(uploads)
        links_to_register = _is_register_linkage(submission, uploads)
        job = await request.app[JOB_MANAGER].create_job(submission, uploads, submission.start, links_to_register)
    return build_response(job, 201, {"Location": f"/jobs/{job.id}"})


@route("POST", "/previews", body=PreviewRequest, body_types=(FORM,))
async def preview_file(request: web.Request) -> web.Response:
    """Get a file's sheets, first rows, header row and possible key columns. Nothing is stored."""
    async with receive_uploads(request, ("file",)) as (uploads, options):
        if "file" not in uploads:
            raise InputError("Send the file as `file`.")
        upload = uploads["file"]._replace(options=ReadOptions.model_validate(options))
        return web.json_response(await get_worker(request).preview_upload(upload))


@route("GET", "/jobs", query=JobListQuery, response=JobList)
async def list_jobs(request: web.Request) -> web.Response:
    """List the jobs, newest first."""
    query = JobListQuery.model_validate(dict(request.query))
    jobs = [job for job in reversed(request.app[JOB_MANAGER].jobs.values()) if query.state in (None, job.state)]
    jobs = [job for job in jobs if query.q.casefold() in job.name.casefold() or query.q == job.id]
    return build_response(JobList(jobs=jobs[query.offset :][: query.limit], total=len(jobs)))


@route("GET", "/jobs/{id}", response=Job)
async def get_job(request: web.Request) -> web.Response:
    """Get a job."""
    return build_response(get_requested_job(request))


@route("GET", "/jobs/{id}/events", response="text/event-stream")
async def stream_job_events(request: web.Request) -> web.StreamResponse:
    """Stream the job as server-sent events, immediately and at each change, until it is done, failed or cancelled."""
    job_manager, job = request.app[JOB_MANAGER], get_requested_job(request)
    with job_manager.subscribe_to_changes(job) as change_event:
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        await stream.prepare(request)
        while True:
            change_event.clear()
            is_last_event = job.state in TERMINAL_STATES or job_manager.is_draining
            await stream.write(f"data: {job.model_dump_json()}\n\n".encode())
            if is_last_event:
                return stream
            while not change_event.is_set():
                try:
                    await asyncio.wait_for(change_event.wait(), HEARTBEAT_SECONDS)
                except TimeoutError:
                    await stream.write(b":\n\n")  # The heartbeat also detects a disconnected client.


@route("PATCH", "/jobs/{id}", query=StatePrecondition, body=JobOptions, response=Job)
async def update_job(request: web.Request) -> web.Response:
    """Raise the budget, or change other options.

    A larger budget resumes a finished job. Once a job has started, only `name`, `threshold`, the providers and the
    budgets can change.
    """
    job, options = get_requested_job(request), JobOptions.model_validate_json(await request.read())
    changes = {name: getattr(options, name) for name in options.model_fields_set}
    await request.app[JOB_MANAGER].update_job(job, changes, StatePrecondition.model_validate(dict(request.query)).state)
    return build_response(job)


@route("POST", "/jobs/{id}/pause", response=Job)
async def pause_job(request: web.Request) -> web.Response:
    """Stop acquiring evidence. The response is sent once the in-flight provider responses are stored."""
    await request.app[JOB_MANAGER].pause_job(job := get_requested_job(request))
    return build_response(job)


@route("POST", "/jobs/{id}/resume", response=Job)
async def resume_job(request: web.Request) -> web.Response:
    """Start a draft, or resume a paused or failed job."""
    await request.app[JOB_MANAGER].resume_job(job := get_requested_job(request))
    return build_response(job)


@route("POST", "/jobs/{id}/cancel", response=Job)
async def cancel_job(request: web.Request) -> web.Response:
    """Stop a job permanently. Its partial results can still be downloaded."""
    await request.app[JOB_MANAGER].cancel_job(job := get_requested_job(request))
    return build_response(job)


@route("DELETE", "/jobs/{id}", query=StatePrecondition, response=Job)
async def delete_job(request: web.Request) -> web.Response:
    """Delete a job with its records, answers and results. Its evidence stays in the store."""
    required_state = StatePrecondition.model_validate(dict(request.query)).state
    await request.app[JOB_MANAGER].delete_job(job := get_requested_job(request), required_state)
    return build_response(job)


@route("POST", "/jobs/{id}/records", body=AddRecordsRequest, body_types=(FORM, JSON), response=Job)
async def add_records(request: web.Request) -> web.Response:
    """Add records to a finished job. Its model and its cluster ids are preserved."""
    job = get_requested_job(request)
    async with receive_uploads(request, ("left", "right")) as (uploads, options):
        addition = AddRecordsRequest.model_validate(options)
        if not uploads:
            raise InputError("Send the new records as `left`, as `right`, or as both.")
        changes = addition.model_dump(include={"budget"}, exclude_none=True)
        await request.app[JOB_MANAGER].add_records(job, addition.apply_read_options(uploads), changes)
    return build_response(job)


@route("GET", "/jobs/{id}/fields")
async def get_fields(request: web.Request) -> web.Response:
    """Get the columns with example values, and the compared fields with their kinds."""
    return web.json_response(await get_worker(request).describe_fields(get_requested_job(request)))


@route("GET", "/jobs/{id}/forecast")
async def get_forecast(request: web.Request) -> web.Response:
    """Get the summary before evidence is acquired, and a run's first queries and spend. No query is sent."""
    return web.json_response(await get_worker(request).forecast_spend(get_requested_job(request)))


@route("GET", "/jobs/{id}/files/{name}", response="*/*")
async def get_output_file(request: web.Request) -> web.StreamResponse:
    """Download the current results.

    `name` is answers.csv, model.json, tree.svg, report.html, or a table with the extension .csv or .xlsx: annotated
    and scores; links and unmatched in linkage; clusters, merged and crosswalk in deduplication. results.xlsx has all
    but scores as its sheets.
    """
    path = await get_worker(request).get_output_path(get_requested_job(request), request.match_info["name"])
    return web.FileResponse(path, headers={"Content-Disposition": f'attachment; filename="{path.name}"'})


def _is_register_linkage(submission: Submission, uploads: Mapping[str, Upload]) -> bool:
    if "right" in uploads and submission.task == "dedupe":
        raise InputError("To deduplicate several files, send each of them as `left`.")
    can_link = bool(submission.lookup) and "left-2" not in uploads
    if submission.task == "link" and "right" not in uploads and not can_link:
        raise InputError("To link `left`, send `right`, or name a register as `lookup`.")
    return can_link and "right" not in uploads and submission.task != "dedupe"
