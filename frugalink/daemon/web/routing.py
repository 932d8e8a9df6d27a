"""The route table, which supplies both the router and /openapi.json, and helpers for handlers."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.job_manager import JobManager
from frugalink.daemon.rpc import WorkerApi
from frugalink.daemon.schemas import Job, JsonObject

CONFIG, TOKEN = web.AppKey("config", DaemonConfig), web.AppKey("token", str)
JOB_MANAGER = web.AppKey("job_manager", JobManager)
JSON, REFERENCE_TEMPLATE = "application/json", "#/components/schemas/{model}"
type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    access: Literal["token", "key", "public"] = "token"
    query: type[BaseModel] | None = None
    body: type[BaseModel] | None = None
    body_types: tuple[str, ...] = (JSON,)
    response: type[BaseModel] | str = JSON  # A response model or a content type.
    status: int = 200
    operation_id: str = ""  # Needed only if the handler serves several paths with one method.


class RouteTable(list[Route]):
    def __call__(self, method: str, path: str, **route_options: Any) -> Callable[[Handler], Handler]:
        """Return a decorator that registers a handler. Its docstring is the route's OpenAPI description."""

        def register_handler(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, **route_options))
            return handler

        return register_handler


def get_requested_job(request: web.Request) -> Job:
    return request.app[JOB_MANAGER].get_job(request.match_info["id"])


def get_worker(request: web.Request) -> WorkerApi:
    return request.app[JOB_MANAGER].worker.proxy


def build_response(model: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response(text=model.model_dump_json(), status=status, headers=headers)


def build_openapi(routes: list[Route]) -> JsonObject:
    models = dict.fromkeys(model for route in routes for model in (route.body, route.response))
    references, schemas = models_json_schema(
        [(model, "validation") for model in models if isinstance(model, type)], ref_template=REFERENCE_TEMPLATE
    )
    error_schema = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}

    def build_operation(route: Route) -> JsonObject:
        summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
        query = route.query.model_json_schema() if route.query else {"properties": {}}
        if isinstance(route.response, str):
            content: JsonObject = {route.response: {}}
        else:
            content = {JSON: {"schema": references[route.response, "validation"]}}
        operation: JsonObject = {
            "operationId": route.operation_id or f"{route.method.lower()}_{route.handler.__name__}",
            "summary": summary,
            "description": description,
            "security": [{"token": []}] if route.access == "token" else [],
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", route.path)
            ]
            + [
                {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
                for name, schema in query["properties"].items()
            ],
            "responses": {
                str(route.status): {"description": "Success.", "content": content},
                "default": {"description": "Error.", "content": {JSON: {"schema": error_schema}}},
            },
        }
        if route.body:
            media_type = {"schema": references[route.body, "validation"]}
            operation["requestBody"] = {"content": dict.fromkeys(route.body_types, media_type)}
        return operation

    paths: JsonObject = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = build_operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "frugalink", "version": version("frugalink")},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
