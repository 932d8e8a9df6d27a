"""The Reconciliation Service API 0.2, over the right dataset of a job."""

import asyncio
from typing import Annotated, Any

from aiohttp import web
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from frugalink.daemon import limits
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import RECORD_TYPE, Job, JsonObject
from frugalink.daemon.web.auth import derive_reconciliation_key
from frugalink.daemon.web.routing import CONFIG, RouteTable, get_requested_job, get_worker
from frugalink.daemon.web.type_guessing import TypeGuessDetector

route = RouteTable()
ENDPOINT = "/reconcile/{id}/{key}"
PENDING_BATCHES = web.AppKey("pending_batches", set[asyncio.Task[Any]])
TYPE_GUESS_DETECTOR = web.AppKey("type_guess_detector", TypeGuessDetector)


def _convert_to_text(value: Any) -> str:
    """Convert a string, number, boolean, entity object, or a list of these."""
    if isinstance(value, list):
        return "; ".join(map(_convert_to_text, value))
    if isinstance(value, dict):
        return _convert_to_text(value.get("name") or value.get("id"))
    is_integral = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if is_integral else value).strip()


Text = Annotated[str, BeforeValidator(_convert_to_text), Field(max_length=10_000)]


class Property(BaseModel):
    pid: str
    v: Text


class Query(BaseModel):
    query: Text = ""
    type: Any = None
    limit: int | None = Field(None, ge=0)
    properties: list[Property] = Field([], max_length=200)


class QueryBatch(BaseModel):
    queries: str | None = Field(None, description="JSON. Without it, the response is the service manifest.")


class SuggestQuery(BaseModel):
    prefix: str = ""
    cursor: int = Field(0, ge=0, description="The number of suggestions to skip.")


QUERIES_ADAPTER = TypeAdapter(dict[str, Query])


@route("GET", "/jobs/{id}/reconciliation")
async def get_reconciliation_url(request: web.Request) -> web.Response:
    """Get the service URL for OpenRefine, and the spend of its queries.

    Anyone who has the URL can search the job's right dataset.
    """
    job = _get_linkage_job(request)
    spent = await get_worker(request).get_reconciliation_spend(job)
    return web.json_response({"url": _build_service_url(request, job), "budget": job.reconcile_budget, "spent": spent})


@route("GET", ENDPOINT, access="key", query=QueryBatch)
@route("POST", ENDPOINT, access="key", body=QueryBatch, body_types=("application/x-www-form-urlencoded",))
async def reconcile_queries(request: web.Request) -> web.Response:
    """Get candidates for a batch of queries, or the service manifest."""
    job, pending_batches = _get_linkage_job(request), request.app[PENDING_BATCHES]
    batch = QueryBatch.model_validate({**request.query, **await request.post()})
    if batch.queries is None:
        return web.json_response(_build_manifest(job, _build_service_url(request, job)))
    queries = QUERIES_ADAPTER.dump_python(QUERIES_ADAPTER.validate_json(batch.queries))
    if len(queries) > limits.MAX_RECONCILE_BATCH_SIZE:
        raise ApiError(413, f"A batch may have at most {limits.MAX_RECONCILE_BATCH_SIZE} queries, got {len(queries)}.")
    if len(pending_batches) >= limits.MAX_CONCURRENT_RECONCILE_BATCHES:
        raise ApiError(429, f"The limit of {limits.MAX_CONCURRENT_RECONCILE_BATCHES} concurrent batches is reached.")
    user_agent = request.headers.get("User-Agent", "")
    is_type_guess = request.app[TYPE_GUESS_DETECTOR].classify_batch(job.id, user_agent, queries)
    task = asyncio.create_task(get_worker(request).reconcile_queries(job, queries, not is_type_guess))
    pending_batches.add(task)
    task.add_done_callback(pending_batches.discard)
    await asyncio.wait([task], timeout=request.app[CONFIG].reconcile_deadline_seconds)
    if task.done():
        return web.json_response(task.result())
    task.cancel()
    # Clients show a missing `result` as an error. They would take an empty one for "no match".
    return web.json_response({query_id: {"error": "The deadline passed. Try again."} for query_id in queries})


@route("GET", ENDPOINT + "/properties", access="key", query=SuggestQuery)
async def suggest_properties(request: web.Request) -> web.Response:
    """List the columns that a query may give values for, filtered by `prefix`."""
    names = await get_worker(request).list_reconciliation_properties(_get_linkage_job(request))
    query = SuggestQuery.model_validate(dict(request.query))
    names = [name for name in names if query.prefix.casefold() in name.casefold()]
    return web.json_response({"result": [{"id": name, "name": name} for name in names[query.cursor :]]})


@route("OPTIONS", ENDPOINT, access="key")
@route("OPTIONS", ENDPOINT + "/properties", access="key", operation_id="options_properties")
async def handle_preflight(request: web.Request) -> web.Response:
    """Respond to a CORS preflight request. Every origin is allowed."""
    return web.json_response({})


def _get_linkage_job(request: web.Request) -> Job:
    job = get_requested_job(request)
    if len(job.record_counts) != 2:
        raise ApiError(409, "Reconciliation requires a job with two datasets. The right dataset is the reference.")
    return job


def _build_service_url(request: web.Request, job: Job) -> str:
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme
    return f"{scheme}://{request.host}" + ENDPOINT.format(id=job.id, key=derive_reconciliation_key(request))


def _build_manifest(job: Job, service_url: str) -> JsonObject:
    return {
        "versions": ["0.2"],
        "name": f"frugalink: {job.source_names[1]}",
        "identifierSpace": f"urn:frugalink:{job.id}:record",
        "schemaSpace": f"urn:frugalink:{job.id}:column",
        "defaultTypes": [RECORD_TYPE],
        "batchSize": limits.MAX_RECONCILE_BATCH_SIZE,
        "suggest": {"property": {"service_url": service_url, "service_path": "/properties"}},
    }
