import asyncio
import http.client
import json
import stat
import subprocess
from contextlib import ExitStack, closing

import pytest

from frugalink.daemon import limits
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.job_manager import JobManager
from frugalink.daemon.schemas import Job, JobOptions
from frugalink.daemon.web.app import ROUTES
from frugalink.engine.project import ProjectConfig
from frugalink.errors import StoreError
from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets
from tests.daemon.synthetic_data import send_http_request

DATASETS = make_datasets(SHUFFLED_ALIASES[:20])


def post_job(client, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    status, _, response = send_http_request(
        f"{client.url}/jobs", data, Authorization=f"Bearer {client.token}", **headers
    )
    return status, response.get("error")


def test_only_health_openapi_and_static_files_are_public(client):
    job_id = client.submit(*DATASETS, start=False)["id"]
    for route in ROUTES:
        url = client.url + route.path.format(id=job_id, key="wrong", name="links.csv")
        expected = 200 if route.path in ("/healthz", "/openapi.json") else 401
        for headers in ({}, {"Authorization": "Bearer wröng"}, {"Cookie": f"token={client.token}"}):
            assert send_http_request(url, method=route.method, **headers)[0] == expected, route
    assert [send_http_request(client.url + path)[0] for path in ("/", "/page/app.js", "/page/x", "/x")] == [
        200,
        200,
        401,
        401,
    ]


def test_openapi_lists_every_route_and_references_resolve(client):
    document = send_http_request(f"{client.url}/openapi.json")[2]
    assert all(document["paths"][route.path][route.method.lower()]["summary"] for route in ROUTES)
    referenced_schemas = {part.split('"')[0] for part in json.dumps(document).split("#/components/schemas/")[1:]}
    assert {"Job", "Submission"} <= referenced_schemas <= document["components"]["schemas"].keys()


def test_daemon_listens_on_loopback_and_restricts_file_modes(shared_daemon):
    assert shared_daemon.url.startswith("http://127.0.0.1:")
    modes = [stat.S_IMODE((shared_daemon.store_directory / name).stat().st_mode) for name in ("daemon", "daemon/token")]
    assert modes == [0o700, 0o600]
    assert shared_daemon.client.token not in shared_daemon.log_path.read_text()


def test_cross_origin_request_is_rejected_despite_valid_token(client):
    body = {"left": ["a"], "start": False}
    assert post_job(client, body, Origin="https://other.example")[0] == 403
    assert post_job(client, body, Origin=client.url)[0] == 201
    _, headers, _ = send_http_request(f"{client.url}/jobs", method="OPTIONS", Origin="https://other.example")
    assert "Access-Control-Allow-Origin" not in headers
    assert "frame-ancestors 'none'" in send_http_request(client.url)[1]["Content-Security-Policy"]


def test_submission_rejects_paths_and_urls(client, wiki, tmp_path):
    private_path = tmp_path / "private.csv"
    private_path.write_text("name\nsecret\n")
    for body, message in [
        ({"left": str(private_path)}, "opens no path"),
        ({"left": ["a"], "model": str(private_path)}, "opens no path"),
        ({"left": ["a"], "search": f"local:{private_path}"}, "no provider"),
        ({"left": ["a"], "search": wiki.spec, "budget": 1}, "no provider"),
        ({"left": ["a"], "store": str(tmp_path)}, "store: Extra inputs"),
    ]:
        status, error = post_job(client, body)
        assert status == 400 and message in error
    assert not wiki.requests
    assert wiki.url not in json.dumps(client.send_request("GET", "/providers"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{", "neither a JSON object"),
        (b"[]", "must be a JSON object"),
        ({}, "Send the records"),
        ({"left": []}, "the left list is empty"),
        ({"left": ["a"], "budget": -1}, "budget: Input should be greater"),
        (b'{"left": ["a"], "budget": NaN}', "budget:"),
        ({"left": ["a"], "search": "wiki0"}, "requires a budget"),
        ({"left": [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}], "id": "id"}, "is a duplicate"),
        ({"left": [{"a": 1, "b": 2}], "right": [{"c": 1}]}, "nothing to compare"),
        ({"left": ["a"], "model": {"x": 1}}, "the model: It is not a frugalink model"),
    ],
)
def test_invalid_submission_reports_cause_and_leaves_no_files(client, shared_daemon, body, message):
    before = set((shared_daemon.store_directory / "daemon").glob("*/*"))
    status, error = post_job(client, body)
    assert status == 400 and message in error
    assert str(shared_daemon.store_directory) not in error
    assert set((shared_daemon.store_directory / "daemon").glob("*/*")) == before


def test_upload_error_names_client_file(client, tmp_path):
    (tmp_path / 'Köln "new".xlsx').write_text("no workbook")
    with pytest.raises(ApiError, match=r'^Köln "new"\.xlsx'):
        client.submit(tmp_path / 'Köln "new".xlsx')


def test_oversized_requests_and_excess_event_streams_are_rejected(client):
    assert post_job(client, {"left": ["x" * limits.MAX_BODY_BYTES]})[0] == 413
    job_id, auth_headers = client.submit(*DATASETS, start=False)["id"], {"Authorization": f"Bearer {client.token}"}
    with ExitStack() as stack:

        def get_status(method, path, headers):
            connection = stack.enter_context(closing(http.client.HTTPConnection(client.url.split("//")[1])))
            connection.request(method, path, headers=headers)
            return stack.enter_context(connection.getresponse()).status

        assert get_status("POST", "/jobs", auth_headers | {"Content-Length": str(limits.MAX_UPLOAD_BYTES + 1)}) == 413
        statuses = [
            get_status("GET", f"/jobs/{job_id}/events", auth_headers) for _ in range(limits.MAX_EVENT_STREAMS + 1)
        ]
        assert (statuses[0], statuses[-1]) == (200, 429)
        client.cancel_job(job_id)


def test_create_job_is_rejected_at_active_job_limit(tmp_path):
    job_manager = JobManager(DaemonConfig(tmp_path, ProjectConfig(), {}, {}, 45))
    job_manager.jobs = {str(number): Job(state="waiting") for number in range(limits.MAX_ACTIVE_JOBS)}
    with pytest.raises(ApiError, match="limit of 200 active jobs") as error_info:
        asyncio.run(job_manager.create_job(JobOptions(), {}, True))
    assert error_info.value.status == 429


def test_unsupported_job_format_version_prevents_start(tmp_path):
    config = DaemonConfig(tmp_path, ProjectConfig(), {}, {}, 45)
    (config.jobs_directory / "a").mkdir(parents=True)
    (config.jobs_directory / "a" / "job.json").write_text('{"version": 2}')
    with pytest.raises(StoreError, match="unsupported format version 2"):
        JobManager(config)


def test_second_daemon_on_same_store_exits_with_error(shared_daemon):
    second_process = subprocess.run(
        shared_daemon.build_command(), cwd=shared_daemon.directory, capture_output=True, text=True, timeout=60
    )
    assert second_process.returncode == 1 and "Another daemon" in second_process.stderr
