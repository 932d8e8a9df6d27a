"""/healthz, /openapi.json, /providers and /metrics."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from aiohttp import web

from frugalink.daemon.schemas import JobStatus
from frugalink.daemon.web.routing import JOB_MANAGER, RouteTable, get_worker

route = RouteTable()
RESPONSE_COUNTS = web.AppKey("response_counts", Counter[int])
OPENAPI_DOCUMENT = web.AppKey("openapi_document", dict[str, Any])


@route("GET", "/healthz", access="public")
async def get_health(request: web.Request) -> web.Response:
    """Respond with 200 while the daemon accepts requests, and with 503 while it shuts down."""
    return web.json_response({"status": "ok"})


@route("GET", "/openapi.json", access="public")
async def get_openapi(request: web.Request) -> web.Response:
    """Get this OpenAPI document."""
    return web.json_response(request.app[OPENAPI_DOCUMENT])


@route("GET", "/providers")
async def list_providers(request: web.Request) -> web.Response:
    """List the providers that a job may use, with their prices and remaining quotas."""
    return web.json_response({"providers": await get_worker(request).list_providers()})


@route("GET", "/metrics", response="text/plain")
async def get_metrics(request: web.Request) -> web.Response:
    """Get metrics in the Prometheus text format."""
    manager, providers = request.app[JOB_MANAGER], await get_worker(request).list_providers()
    job_counts = dict.fromkeys(get_args(JobStatus), 0) | Counter(job.state for job in manager.jobs.values())
    request_counts = {provider["name"]: provider["requests"] for provider in providers}
    quotas = {provider["name"]: provider["quota_left"] for provider in providers if provider["quota_left"] is not None}
    lines = [
        *_format_metric("jobs", "Jobs by state.", job_counts, "state"),
        *_format_metric("spent", "Spend of stored jobs.", {None: sum(job.spent for job in manager.jobs.values())}),
        *_format_metric("provider_requests_total", "Requests by all users of the store.", request_counts, "provider"),
        *_format_metric("quota_left", "Remaining requests until the quota resets.", quotas, "provider"),
        *_format_metric("http_responses_total", "Responses by status.", request.app[RESPONSE_COUNTS], "status"),
        *_format_metric("worker_starts_total", "Above 1 if the worker has died.", {None: manager.worker.start_count}),
    ]
    return web.Response(text="\n".join([*lines, ""]), headers={"Content-Type": "text/plain; version=0.0.4"})


def _format_metric(name: str, help_text: str, samples: Mapping[Any, float], label_name: str = "") -> Iterator[str]:
    yield f"# HELP frugalink_{name} {help_text}"
    yield f"# TYPE frugalink_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for label_value, value in samples.items():
        labels = f"{{{label_name}={json.dumps(str(label_value), ensure_ascii=False)}}}" if label_name else ""
        yield f"frugalink_{name}{labels} {value}"
