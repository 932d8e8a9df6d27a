"""Kills, signals and exhausted quotas. Each test starts a separate daemon."""

import os
import shutil
import signal
import time
from collections import Counter
from datetime import UTC, datetime

import psutil
import pytest

from frugalink.cache import Store
from frugalink.daemon.errors import ApiError
from tests.abbreviation_dataset import ALIASES_PATH, SHUFFLED_ALIASES, make_datasets
from tests.daemon.synthetic_data import parse_csv, parse_pairs, send_http_request, write_csv
from tests.servers.daemon import Daemon, wait_until
from tests.servers.loopback import LoopbackServer, StubResponse
from tests.servers.wiki import WikiServer, make_alias_pages

CONCURRENCY = 4


def write_provider_config(directory, wiki, quota):
    timezone = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"  # It is noon there, so no quota resets during the test.
    options = f'rate = 5000\nconcurrency = {CONCURRENCY}\ndaily_quota = {quota}\ntimezone = "{timezone}"'
    (directory / "frugalink.toml").write_text(f'[providers.wiki]\nconnector = "{wiki.spec}"\n{options}\n')


def test_twenty_jobs_survive_two_kills_and_exhausted_quota(tmp_path):
    alias_sets, budget, quota = [SHUFFLED_ALIASES[start::20] for start in range(20)], 6, 60
    with WikiServer(make_alias_pages(SHUFFLED_ALIASES), latency=0.01) as wiki:
        write_provider_config(tmp_path, wiki, quota)
        with Daemon(tmp_path) as daemon:
            options = {"search": "wiki", "budget": budget, "start": False}
            ids = [daemon.client.submit(*make_datasets(aliases), **options)["id"] for aliases in alias_sets]
            non_match_pair = alias_sets[0][0][0], alias_sets[0][1][1]
            daemon.client.add_answer(ids[0], *non_match_pair, "match")
            for job_id in ids:
                daemon.client.resume_job(job_id)
            for request_count in (10, 35):
                wait_until(lambda request_count=request_count: len(wiki.received_queries) >= request_count)
                daemon.kill()
                daemon.start()

            # Exhausting the quota neither loses nor fails a job.
            wait_until(lambda: {job["state"] for job in daemon.client.list_jobs()} <= {"waiting", "done"})
            waiting = daemon.client.list_jobs(state="waiting")
            assert waiting and all(job["waiting_until"] for job in waiting)
            assert len(wiki.received_queries) <= quota == sum(job["spent"] for job in daemon.client.list_jobs())
            assert parse_pairs(daemon.client.download(waiting[0]["id"]))
            assert daemon.terminate() == 0

            write_provider_config(tmp_path, wiki, 1000)
            daemon.start()
            jobs = [daemon.client.wait_for_job(job_id) for job_id in ids]
            links = [parse_pairs(daemon.client.download(job_id)) for job_id in ids]

    assert {job["state"] for job in jobs} == {"done"}
    assert non_match_pair in links[0]
    assert sum(len(job_links & set(aliases)) for job_links, aliases in zip(links, alias_sets, strict=True)) > 0.9 * len(
        SHUFFLED_ALIASES
    )
    with Store(daemon.store_directory) as store:
        entries = list(store.ledger.iter_entries())
        stored_count = len(store.list_keys(entries[0].provider_name))
    charge_counts = Counter(entry.account for entry in entries)
    assert all(job["spent"] == charge_counts[f"job-{job['id']}"] <= budget for job in jobs)
    # Every request was charged, and every response was stored except those in flight at a kill.
    assert stored_count <= len(wiki.received_queries) <= len(entries) <= stored_count + 2 * CONCURRENCY
    assert "Traceback" not in daemon.log_path.read_text()


def test_daemon_restarts_dead_worker_and_drains_on_sigterm(tmp_path, response_barrier):
    with (
        WikiServer(make_alias_pages(SHUFFLED_ALIASES)) as wiki,
        Daemon(tmp_path, "--search", wiki.spec, "--rate", "5000") as daemon,
    ):
        wiki.on_request = response_barrier.block_from_request(1)
        job_id = daemon.client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search="mediawiki", budget=16)["id"]
        wait_until(lambda: wiki.received_queries)
        token, (worker,) = daemon.client.token, psutil.Process(daemon.process.pid).children()
        worker.kill()
        wait_until(lambda: wiki.received_queries.count(wiki.received_queries[0]) == 2)

        # Signal every process, as a service manager does.
        for process in (*psutil.Process(daemon.process.pid).children(), daemon.process):
            process.send_signal(signal.SIGTERM)
        wait_until(lambda: send_http_request(f"{daemon.client.url}/healthz")[0] == 503)
        response_barrier.set()
        assert daemon.process.wait(60) == 0
        drained_queries = list(wiki.received_queries)

        daemon.start()
        assert daemon.client.token == token
        assert daemon.client.wait_for_job(job_id)["spent"] == len(wiki.received_queries) == 16
        assert not set(drained_queries) & set(wiki.received_queries[len(drained_queries) :])


def test_waiting_job_survives_worker_deaths_and_restart_without_its_provider(tmp_path):
    def kill_worker():
        (worker,) = wait_until(psutil.Process(daemon.process.pid).children)
        worker.kill()
        wait_until(lambda: not worker.is_running())

    with WikiServer(make_alias_pages(SHUFFLED_ALIASES)) as wiki:
        write_provider_config(tmp_path, wiki, quota=4)
        with Daemon(tmp_path) as daemon:
            job_id = daemon.client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search="wiki", budget=9)["id"]
            wait_until(lambda: daemon.client.get_job(job_id)["state"] == "waiting")
            for _ in range(4):
                kill_worker()
            assert daemon.client.get_job(job_id)["state"] == "waiting"
            daemon.client.pause_job(job_id)
            scores = daemon.client.download(job_id, "scores.csv")
            assert any(row["evidence"] == "found" for row in parse_csv(scores))
            assert daemon.terminate() == 0

            (tmp_path / "frugalink.toml").unlink()
            job_directory = daemon.store_directory / "daemon/jobs" / job_id
            (job_directory / "sources.json").unlink()  # As in a job of format version 1.
            shutil.rmtree(job_directory / "results")
            client = daemon.start().client
            assert client.download(job_id, "scores.csv") == scores
            assert client.change(job_id, name="renamed")["name"] == "renamed"
            with pytest.raises(ApiError, match="There is no provider 'wiki'"):
                client.resume_job(job_id)
            client.change(job_id, search=None)
            client.resume_job(job_id)
            assert client.wait_for_job(job_id)["state"] == "done"
            assert client.download(job_id, "scores.csv") == scores
        assert len(wiki.received_queries) == 4


def test_finished_job_has_same_results_and_report_after_restart(tmp_path):
    with Daemon(tmp_path, "--search", f"mock:{ALIASES_PATH}") as daemon:
        job_id = daemon.client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search="mock", budget=7)["id"]
        job, scores = daemon.client.wait_for_job(job_id), parse_csv(daemon.client.download(job_id, "scores.csv"))
        assert daemon.terminate() == 0
        client = daemon.start().client
        assert client.list_results(job_id)["total"] == job["summary"]["links"]
        assert client.get_job(job_id) == job
        restored = parse_csv(client.download(job_id, "scores.csv"))
        assert [float(row["probability"]) for row in restored] == pytest.approx(
            [float(row["probability"]) for row in scores], abs=1e-5
        )
        assert "spent of 7" in client.download(job_id, "report.html").decode()


def test_job_keeps_entries_of_a_register_that_was_edited(tmp_path):
    def write_register(aliases):
        write_csv(tmp_path / "register.csv", [("id", "name", "aliases"), *((b, b, a) for a, b in aliases)])

    write_register(aliases := SHUFFLED_ALIASES[:30])
    with Daemon(tmp_path, "--lookup", "local:register.csv") as daemon:
        job_id = daemon.client.submit(make_datasets(aliases)[0], lookup="local")["id"]
        link_count = daemon.client.wait_for_job(job_id)["summary"]["links"]
        assert daemon.terminate() == 0
        write_register(SHUFFLED_ALIASES[30:40])
        assert daemon.start().client.list_results(job_id)["total"] == link_count > 20


def test_job_waits_for_quota_reset_and_resumes(tmp_path):
    def handle_request(request):
        remaining = 0 if len(server.requests) == 2 else 100
        headers = {
            "X-RateLimit-Limit": "50, 100",
            "X-RateLimit-Remaining": f"49, {remaining}",
            "X-RateLimit-Reset": "1, 1",
        }
        return StubResponse({"query": {"original": request.params["q"]}}, headers=headers)

    with LoopbackServer(handle_request) as server:
        options = "plan_allows_storage = true\nconcurrency = 1"
        (tmp_path / "frugalink.toml").write_text(f'[providers.web]\nconnector = "brave:{server.url}"\n{options}')
        with Daemon(tmp_path, env=os.environ | {"BRAVE_API_KEY": "made-up"}) as daemon:
            job_id = daemon.client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search="web", budget=5)["id"]
            events = list(daemon.client.watch(job_id))
    waiting_event = next(job for job in events if job["state"] == "waiting")
    assert waiting_event["spent"] == 2 and waiting_event["summary"]["links"]
    assert datetime.fromisoformat(waiting_event["waiting_until"]).timestamp() < time.time() + 1
    assert (events[-1]["state"], events[-1]["spent"], len(server.requests)) == ("done", 5, 5)
