"""Signals, server faults, quota contention and API key leaks. Every request is counted at the server."""

import gzip
import itertools
import random
import signal
import threading
from collections import Counter
from datetime import UTC, datetime

from frugalink.api import store as store_api
from frugalink.cache import Store
from tests.servers import services
from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse

MAX_IN_FLIGHT = 8


def schedule_signal(wiki, process, request_count, signal_number=signal.SIGKILL, delay_seconds=0.0):
    """Signal `process`, `delay_seconds` after `wiki` has received `request_count` more requests."""
    target_count = len(wiki.received_queries) + request_count
    timer = threading.Timer(delay_seconds, process.send_signal, [signal_number])
    wiki.on_request = lambda count: count == target_count and (timer.start() if delay_seconds else timer.run())


def read_stored_responses(store_directory, wiki):
    with Store(store_directory) as store:
        return {key: store.get_value(wiki.spec, key) for key in store.list_keys(wiki.spec)}


def count_ledger_requests(store_directory):
    return sum(usage.requests for usage in store_api.show(store_directory).spending)


def write_noon_timezone_project(directory, wiki):
    """Give the provider a time zone in which it is about noon, so that its quota does not reset during the test."""
    timezone = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
    (directory / "frugalink.toml").write_text(f'[providers.wiki]\nconnector = "{wiki.spec}"\ntimezone = "{timezone}"\n')


def test_sigkill_loses_only_requests_in_flight(start_link, wiki, uninterrupted_run, tmp_path):
    rng, previous_responses, wiki.latency = random.Random(1), {}, 0.02
    for _ in range(3):
        process = start_link()
        request_count = rng.randint(3, len(uninterrupted_run.queries) // 6)
        schedule_signal(wiki, process, request_count, delay_seconds=rng.uniform(0, 0.03))
        assert process.wait_for_result().exit_code == -signal.SIGKILL
        responses = read_stored_responses(tmp_path / "store", wiki)
        assert responses.items() >= previous_responses.items()
        assert len(set(wiki.received_queries)) - len(responses) <= MAX_IN_FLIGHT
        previous_responses = responses
    wiki.on_request = None
    run = start_link().wait_for_result()
    assert (run.exit_code, run.links) == (0, uninterrupted_run.links)
    assert set(wiki.received_queries) == set(uninterrupted_run.queries)
    assert len(wiki.received_queries) <= run.summary["spent"] <= len(uninterrupted_run.queries) + 3 * MAX_IN_FLIGHT


def test_budget_applies_across_killed_runs(start_link, wiki):
    process = start_link(budget=20)
    schedule_signal(wiki, process, 12)
    assert process.wait_for_result().exit_code == -signal.SIGKILL
    run = start_link(budget=20).wait_for_result()
    assert (run.exit_code, run.summary["spent"]) == (0, 20)
    assert len(wiki.received_queries) <= 20


def test_transient_server_faults_do_not_change_links(start_link, wiki, uninterrupted_run, tmp_path):
    wiki.fault_rate = 0.2
    run = start_link().wait_for_result()
    assert (run.exit_code, run.links, run.summary["failed"]) == (0, uninterrupted_run.links, 0)
    assert sorted(wiki.successful_queries) == sorted(uninterrupted_run.queries)
    assert run.summary["spent"] == count_ledger_requests(tmp_path / "store") == len(wiki.received_queries)
    assert len(wiki.received_queries) > len(uninterrupted_run.queries)


def test_processes_sharing_store_use_exactly_the_quota(start_link, wiki, tmp_path):
    write_noon_timezone_project(tmp_path, wiki)
    wiki.latency = 0.05
    processes = [
        start_link("--daily-quota=17", "--no-wait", output_name=f"{start}.csv", row_slice=slice(start, start + 160))
        for start in (0, 20, 40)
    ]
    runs = [process.wait_for_result() for process in processes]
    assert len(wiki.received_queries) == sum(run.summary["requests"] for run in runs) == 17
    assert [run.exit_code for run in runs] == [75] * 3
    assert all(run.links.count("\n") > 30 for run in runs)
    assert store_api.show(tmp_path / "store").providers[0].quota_left == 0


def test_waiting_job_writes_results_and_prints_reset_time(start_link, wiki, tmp_path):
    write_noon_timezone_project(tmp_path, wiki)
    process = start_link("--daily-quota=5")
    progress_line = next(line for line in process.stderr if "waiting" in line.lower())
    reset_time = store_api.show(tmp_path / "store").providers[0].resets_at
    assert f"{reset_time.astimezone():%H:%M}" in progress_line
    assert (tmp_path / "links.csv").read_text(encoding="utf-8").count("\n") > 30
    process.terminate()
    assert (process.wait_for_result().exit_code, len(wiki.received_queries)) == (128 + signal.SIGTERM, 5)


def test_sigint_and_sigterm_complete_requests_in_flight(start_link, wiki, uninterrupted_run, tmp_path):
    wiki.latency = 0.02
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        (tmp_path / "links.csv").unlink(missing_ok=True)
        process = start_link()
        schedule_signal(wiki, process, 5, signal_number)
        run = process.wait_for_result()
        assert (run.exit_code, run.summary["ending"]) == (128 + signal_number, "stopped")
        assert run.links.count("\n") > 30
        responses = read_stored_responses(tmp_path / "store", wiki)
        assert len(responses) == len(wiki.received_queries) == run.summary["spent"]
    assert start_link().wait_for_result().links == uninterrupted_run.links
    assert Counter(wiki.received_queries) == Counter(uninterrupted_run.queries)


def test_imported_export_replays_without_requests(start_link, uninterrupted_run, tmp_path):
    store_api.export_to(tmp_path / "evidence.gz", uninterrupted_run.store_directory)
    store_api.import_from(tmp_path / "evidence.gz", tmp_path / "store")
    run = start_link("--replay", search=uninterrupted_run.search).wait_for_result()  # That server has shut down.
    assert (run.links, run.summary["lacking"], run.summary["requests"]) == (uninterrupted_run.links, 0, 0)


def test_api_key_appears_in_no_file_or_output(start_link, tmp_path):
    api_key, request_indices = "canary0123456789secret", itertools.count()
    error_responses = [
        StubResponse({"error": f"Bad request for {api_key}"}, 400),
        StubResponse({"error": f"Slow down, {api_key}"}, 429, {"Retry-After": "0.01"}),
        StubResponse({"search_metadata": {"status": "Error"}, "error": api_key}),
        StubResponse(f"<html>{api_key}</html>", 502),
        StubResponse("", 302, {"Location": f"/?api_key={api_key}"}),
        StubResponse(f'{{"api_key": "{api_key}'),
        StubResponse("", headers={"Content-Length": api_key}),
        StubResponse(stream=itertools.repeat(api_key.encode() * 9999)),
        DROP_CONNECTION,
    ]

    def handle_request(request):
        index = next(request_indices)
        if index % 2 and index // 2 < len(error_responses):
            return error_responses[index // 2]
        return StubResponse(
            services.build_serpapi_body([(api_key, f"{request.params['q']} was requested with {api_key}")])
        )

    with LoopbackServer(handle_request) as server:
        options = {"search": f"serpapi:{server.url}/search.json", "env": {"SERPAPI_API_KEY": api_key}}
        run = start_link("--report=report.html", "--scores=scores.csv", budget=30, **options).wait_for_result()
        assert (run.exit_code, run.summary["failed"]) == (0, 2), run.stderr
        assert run.summary["without_evidence"]
        assert {request.params["api_key"] for request in server.requests} == {api_key}
        previous_request_count = len(server.requests)
        server.handler = lambda _: StubResponse({"error": f"Invalid key {api_key}"}, 401)
        rejected_run = start_link(budget=60, **options).wait_for_result()
    assert (rejected_run.exit_code, len(server.requests)) == (1, previous_request_count + 1), rejected_run.stderr
    assert "SERPAPI_API_KEY" in rejected_run.stderr
    assert "Traceback" not in rejected_run.stderr
    store_api.export_to(tmp_path / "evidence.gz", tmp_path / "store")
    outputs = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    outputs += [gzip.decompress((tmp_path / "evidence.gz").read_bytes()), repr((run, rejected_run)).encode()]
    assert not any(api_key.encode() in output for output in outputs)
