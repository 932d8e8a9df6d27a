"""The aiohttp application: routes, static files, authorization and error responses."""

import asyncio
from collections import Counter
from pathlib import Path

from aiohttp import web
from pydantic import ValidationError

from frugalink.daemon import limits
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.job_manager import JobManager
from frugalink.daemon.web import auth, job_routes, monitoring_routes, reconciliation_routes, review_routes
from frugalink.daemon.web.routing import CONFIG, JOB_MANAGER, TOKEN, Handler, build_openapi
from frugalink.daemon.web.type_guessing import TypeGuessDetector
from frugalink.daemon.web.uploads import UPLOAD_SEMAPHORE
from frugalink.errors import FrugalinkError, InputError, ProviderError

ROUTES = [*job_routes.route, *review_routes.route, *reconciliation_routes.route, *monitoring_routes.route]
STATIC_DIRECTORY = Path(__file__).parent.parent / "static"


def create_app(config: DaemonConfig, job_manager: JobManager, token: str) -> web.Application:
    app = web.Application(middlewares=[_handle_request], client_max_size=limits.MAX_BODY_BYTES)
    app[CONFIG], app[JOB_MANAGER], app[TOKEN] = config, job_manager, token
    app[UPLOAD_SEMAPHORE] = asyncio.Semaphore(limits.MAX_CONCURRENT_UPLOADS)
    app[reconciliation_routes.PENDING_BATCHES] = set()
    app[reconciliation_routes.TYPE_GUESS_DETECTOR] = TypeGuessDetector()
    app[monitoring_routes.RESPONSE_COUNTS], app[monitoring_routes.OPENAPI_DOCUMENT] = Counter(), build_openapi(ROUTES)
    app.add_routes(web.route(route.method, route.path, route.handler) for route in ROUTES)
    static_paths = ("/", *(f"/page/{file.name}" for file in STATIC_DIRECTORY.iterdir()))
    app.add_routes(web.get(path, _get_static_file) for path in static_paths)
    app.on_response_prepare.append(_prepare_response)
    return app


async def _get_static_file(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(STATIC_DIRECTORY / (request.url.name or "index.html"))


ACCESS_LEVELS: dict[Handler, str] = {route.handler: route.access for route in ROUTES} | {_get_static_file: "public"}


@web.middleware
async def _handle_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Authorize `request`, call `handler`, and convert errors to `{"error": message}` responses."""
    try:
        auth.authorize_request(request, ACCESS_LEVELS.get(request.match_info.handler, "token"))
        if request.app[JOB_MANAGER].is_draining:
            raise ApiError(503, "The daemon is shutting down.")
        return await handler(request)
    except ApiError as error:
        return _build_error_response(error.status, str(error))
    except FrugalinkError as error:
        status = 400 if isinstance(error, InputError) else 502 if isinstance(error, ProviderError) else 500
        return _build_error_response(status, str(error))
    except ValidationError as error:
        details = error.errors()[0]
        return _build_error_response(400, f"{'.'.join(map(str, details['loc'])) or 'The request'}: {details['msg']}.")
    except web.HTTPRequestEntityTooLarge:
        return _build_error_response(413, f"The body exceeds {limits.MAX_BODY_BYTES >> 20} MiB. Upload a form.")
    except web.HTTPError as error:
        return _build_error_response(error.status, f"{error.reason}. /openapi.json lists the routes.")
    except ConnectionError:
        return _build_error_response(400, "The connection was lost.")


def _build_error_response(status: int, message: str) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}.get(status)
    return web.json_response({"error": message}, status=status, headers=headers)


async def _prepare_response(request: web.Request, response: web.StreamResponse) -> None:
    request.app[monitoring_routes.RESPONSE_COUNTS][response.status] += 1
    response.headers.update(auth.SECURITY_HEADERS)
    if ACCESS_LEVELS.get(request.match_info.handler) == "key":
        response.headers.update(auth.CORS_HEADERS)
