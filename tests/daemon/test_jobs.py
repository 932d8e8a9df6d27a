import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

import frugalink
from frugalink.daemon.errors import ApiError
from frugalink.engine.project import ProjectConfig
from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets
from tests.daemon.synthetic_data import make_people, parse_csv, parse_pairs, send_http_request
from tests.servers.daemon import wait_until
from tests.servers.loopback import StubResponse

ALIASES = SHUFFLED_ALIASES[:120]
DATASETS = make_datasets(ALIASES)


def test_job_output_equals_library_output(client, wiki, tmp_path):
    events = list(client.watch(client.submit(*DATASETS, search=wiki.name, budget=14)["id"]))
    job = events[-1]
    assert job["state"] == "done"
    assert job["spent"] == len(wiki.received_queries) == 14
    assert [entry["spent"] for entry in events] == sorted(entry["spent"] for entry in events)
    options = {"search": wiki.spec, "budget": 14, "rate": 5000, "store": tmp_path / "store", "project": ProjectConfig()}
    frugalink.link(*DATASETS, out=tmp_path / "links.csv", **options)
    assert client.download(job["id"]) == (tmp_path / "links.csv").read_bytes()
    assert job["summary"]["links"] == len(parse_csv(client.download(job["id"])))
    assert job["id"] in [entry["id"] for entry in client.list_jobs(state="done")]
    assert b"<svg" in client.download(job["id"], "tree.svg")
    assert parse_pairs(client.download(job["id"])) < parse_pairs(client.download(job["id"], "scores.csv"))


def test_draft_reports_fields_and_forecast_without_sending_requests(client, wiki, tmp_path):
    (tmp_path / "short.csv").write_text("code,note\n" + "".join(f'"{short}",x\n' for short, _ in ALIASES))
    job = client.submit(tmp_path / "short.csv", DATASETS[1], search=wiki.name, budget=12, start=False)
    path = f"/jobs/{job['id']}"
    assert "nothing to compare" in client.send_request("GET", f"{path}/fields")["problem"]
    client.change(job["id"], fields={"code=name": "name"})
    assert client.send_request("GET", f"{path}/fields")["fields"] == [{"left": "code", "right": "name", "kind": "name"}]
    forecast = client.send_request("GET", f"{path}/forecast")["forecast"]
    assert forecast["spend"] == 12
    assert not wiki.received_queries
    client.resume_job(job["id"])
    assert client.wait_for_job(job["id"])["spent"] == 12
    assert forecast["first_queries"][0] in wiki.received_queries


def test_raised_budget_resumes_job_and_other_options_are_immutable(client, wiki):
    job = client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=5)["id"])
    before = parse_pairs(client.download(job["id"]))
    for changes in ({"budget": 4}, {"seed": 3}):
        with pytest.raises(ApiError) as error_info:
            client.change(job["id"], **changes)
        assert error_info.value.status == 409
    client.change(job["id"], budget=14)
    assert (
        client.wait_for_job(job["id"])["spent"] == len(set(wiki.received_queries)) == len(wiki.received_queries) == 14
    )
    assert len(parse_pairs(client.download(job["id"])) & set(ALIASES)) > len(before & set(ALIASES))


@pytest.mark.parametrize(("method_name", "state"), [("pause_job", "paused"), ("cancel_job", "cancelled")])
def test_pause_and_cancel_store_in_flight_responses(client, wiki, response_barrier, method_name, state):
    wiki.on_request = response_barrier.block_from_request(3)
    job_id = client.submit(*DATASETS, search=wiki.name, budget=14)["id"]
    wait_until(lambda: len(wiki.received_queries) >= 3)
    with ThreadPoolExecutor() as executor:
        stop_future = executor.submit(getattr(client, method_name), job_id)
        wait_until(lambda: client.get_job(job_id)["state"] == state)
        response_barrier.set()
    assert stop_future.result()["spent"] == len(wiki.received_queries) < 14
    assert any(row["evidence"] == "found" for row in parse_csv(client.download(job_id, "scores.csv")))
    if method_name == "cancel_job":
        with pytest.raises(ApiError, match="cancelled"):
            client.resume_job(job_id)
    else:
        client.resume_job(job_id)
        assert (
            client.wait_for_job(job_id)["spent"] == len(set(wiki.received_queries)) == len(wiki.received_queries) == 14
        )


def test_concurrent_jobs_never_pay_for_same_query(client, wiki):
    wiki.latency = 0.02
    ids = [client.submit(*DATASETS, search=wiki.name, budget=12)["id"] for _ in range(3)]
    jobs = [client.wait_for_job(job_id) for job_id in ids]
    assert sum(job["spent"] for job in jobs) == len(wiki.received_queries) == len(set(wiki.received_queries))
    assert sum(job["cache_hits"] for job in jobs) >= 8


def test_answers_constrain_links_support_undo_and_leave_review_queue(client):
    job_id = client.wait_for_job(client.submit(*DATASETS)["id"])["id"]
    before = parse_pairs(client.download(job_id))
    linked, unlinked = min(before), next(pair for pair in ALIASES if pair not in before)
    client.add_answer(job_id, *linked, "no match")
    client.add_answer(job_id, *unlinked, "match")
    after = parse_pairs(client.download(job_id))
    assert unlinked in after and linked not in after
    wait_until(lambda: client.get_job(job_id)["summary"]["links"] == len(after))
    query = urlencode({"left_id": unlinked[0], "right_id": unlinked[1]})
    assert "a person decided" in client.send_request("GET", f"/jobs/{job_id}/explanation?{query}")["why"]
    for strategy in ("doubt", "margin", "committee", "random"):
        first = client.get_review_pairs(job_id, strategy, 1)[0]
        client.add_answer(job_id, first["left"]["id"], first["right"]["id"], "unsure")
        assert (first["left"], first["right"]) not in [
            (pair["left"], pair["right"]) for pair in client.get_review_pairs(job_id, strategy)
        ]
        assert client.undo_answer(job_id)["label"] == "unsure"
    client.send_request("POST", f"/jobs/{job_id}/learn")
    assert client.wait_for_job(job_id)["lesson"] == 1
    assert unlinked in parse_pairs(client.download(job_id))
    client.undo_answer(job_id), client.undo_answer(job_id)
    client.wait_for_job(job_id)
    assert parse_pairs(client.download(job_id)) == before
    assert parse_csv(client.download(job_id, "answers.csv")) == []
    with pytest.raises(ApiError, match="no record with the id 'nobody'"):
        client.add_answer(job_id, "nobody", linked[1], "match")


def test_answers_given_during_run_stop_acquisition_for_their_records(client, wiki, response_barrier):
    wiki.on_request = response_barrier.block_from_request(1)
    aliases = ALIASES[:40]
    job_id = client.submit(*make_datasets(aliases), search=wiki.name, budget=50)["id"]
    wait_until(lambda: wiki.received_queries)
    for pair in aliases:
        client.add_answer(job_id, *pair, "match")
    in_flight = len(wiki.received_queries)
    response_barrier.set()
    assert client.wait_for_job(job_id)["spent"] == len(wiki.received_queries) == in_flight < 8
    assert parse_pairs(client.download(job_id)) == set(aliases)


def test_added_records_acquire_evidence_only_for_themselves_within_job_budget(client, wiki):
    job_id = client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=10)["id"])["id"]
    added_aliases = SHUFFLED_ALIASES[120:150]
    client.add_records(job_id, *make_datasets(added_aliases[:5]))
    assert client.wait_for_job(job_id)["spent"] == len(wiki.received_queries) == 10
    client.add_records(
        job_id, left=[{"id": "x", "name": "QZX"}], right=[{"id": "y", "name": "quick zone xylophone"}], budget=60
    )
    assert client.wait_for_job(job_id)["spent"] <= 12  # The older uncertain pairs could have used all 60.
    assert ("x", "y") in parse_pairs(client.download(job_id))
    before = len(wiki.received_queries)
    client.add_records(job_id, *make_datasets(added_aliases[5:]))
    job = client.wait_for_job(job_id)
    assert before < job["spent"] == len(wiki.received_queries) == len(set(wiki.received_queries)) <= 60
    assert job["records"] == [151, 151]
    assert len(parse_pairs(client.download(job_id)) & set(added_aliases[5:])) >= 20


def test_adding_records_preserves_cluster_ids_and_scores(client):
    records = make_people(310)
    job_id = client.wait_for_job(client.submit(records[:600])["id"])["id"]
    before = {row["id"]: row["cluster"] for row in parse_csv(client.download(job_id, "clusters.csv"))}

    def download_scores():
        score_rows = parse_csv(client.download(job_id, "scores.csv"))
        return {(row["left_id"], row["right_id"]): float(row["probability"]) for row in score_rows}

    previous_scores = download_scores()
    client.add_records(job_id, [{**records[0], "id": "a first id"}, *records[600:]])
    assert client.wait_for_job(job_id)["summary"]["clusters"] == 310
    after = {row["id"]: row["cluster"] for row in parse_csv(client.download(job_id, "clusters.csv"))}
    assert before.items() < after.items()
    # Rescoring among more records would have changed these probabilities.
    assert {
        pair: probability for pair, probability in download_scores().items() if pair in previous_scores
    } == pytest.approx(previous_scores, abs=1e-7)
    assert after["a first id"] == before["p0a"]
    for invalid_records, message in (([records[3]], "already has a record"), ([{"colour": "red"}], "'colour'")):
        with pytest.raises(ApiError, match=message):
            client.add_records(job_id, invalid_records)
    assert client.get_job(job_id)["records"] == [621]


def test_generated_ids_continue_in_added_records(client):
    job_id = client.wait_for_job(client.submit(*map(list, zip(*ALIASES, strict=True)))["id"])["id"]
    client.add_records(job_id, ["QZX"], ["quick zone xylophone"])
    client.wait_for_job(job_id)
    assert ("121", "121") in parse_pairs(client.download(job_id))


def test_uploaded_model_is_applied_and_validated(client, tmp_path):
    training_aliases, path = SHUFFLED_ALIASES[200:], tmp_path / "model.json"
    frugalink.train(*make_datasets(training_aliases), matches=training_aliases, model=path, project=ProjectConfig())
    job = client.wait_for_job(client.submit(*DATASETS, model=path)["id"])
    expected = frugalink.link(*DATASETS, model=path, project=ProjectConfig()).links
    assert parse_pairs(client.download(job["id"])) == set(expected.select("left_id", "right_id").rows())
    with pytest.raises(ApiError, match="json was trained on two datasets"):
        client.submit(DATASETS[0], model=path)


def test_provider_error_fails_job_and_resume_recovers(client, wiki):
    original_handler, wiki.handler = wiki.handler, lambda request: StubResponse({}, 401)
    job = client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=14)["id"])
    assert job["state"] == "failed" and "401" in job["error"]
    wiki.handler = original_handler
    client.resume_job(job["id"])
    job = client.wait_for_job(job["id"])
    assert (job["state"], job["error"], job["spent"]) == ("done", None, len(wiki.requests))


def test_changed_provider_keeps_paid_evidence_and_gets_no_further_request(client, wiki, shared_daemon):
    def list_found_pairs():
        rows = parse_csv(client.download(job_id, "scores.csv"))
        return {(row["left_id"], row["right_id"]) for row in rows if row["evidence"] == "found"}

    other_wiki = shared_daemon.unused_wikis.pop()
    job_id = client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=4)["id"])["id"]
    found_pairs = list_found_pairs()
    for budget, provider in ((7, other_wiki), (9, wiki), (10, other_wiki)):
        client.change(job_id, search=provider.name, budget=budget)
        assert client.wait_for_job(job_id)["spent"] == budget
        assert found_pairs and found_pairs <= (found_pairs := list_found_pairs())
    assert (len(wiki.received_queries), len(other_wiki.received_queries)) == (6, 4)


def test_failed_attempts_and_their_cost_are_reported(client, wiki):
    respond, failures = wiki.handler, [StubResponse({}, 500)]
    wiki.handler = lambda request: failures.pop() if failures else respond(request)
    job = client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=12)["id"])
    assert (job["failed_attempts"], job["failed_cost"], job["spent"]) == (1, 1, len(wiki.requests))


def test_summary_follows_evidence_and_equals_download_during_run(client, wiki, response_barrier):
    initial_summary = client.wait_for_job(client.submit(*DATASETS)["id"])["summary"]
    wiki.on_request = response_barrier.block_from_request(7)
    job_id = client.submit(*DATASETS, search=wiki.name, budget=14)["id"]

    def has_current_summary():
        summary = client.get_job(job_id)["summary"]
        is_updated = summary and summary["expected_errors"] != initial_summary["expected_errors"]
        return is_updated and summary["links"] == len(parse_pairs(client.download(job_id)))

    wait_until(has_current_summary, timeout_seconds=40)
    assert client.get_job(job_id)["state"] == "running"


def test_json_body_creates_job_and_delete_removes_its_directory(client, shared_daemon):
    body = json.dumps({"left": ["NASA", "WHO"], "right": ["world health organization", "lime"]}).encode()
    status, headers, job = send_http_request(f"{client.url}/jobs", body, Authorization=f"Bearer {client.token}")
    assert (status, headers["Location"]) == (201, f"/jobs/{job['id']}")
    assert client.wait_for_job(job["id"])["state"] == "done"
    client.delete_job(job["id"])
    assert not (shared_daemon.store_directory / "daemon/jobs" / job["id"]).exists()
    with pytest.raises(ApiError, match="There is no job"):
        client.get_job(job["id"])


def test_metrics_count_jobs_and_requests(client, wiki):
    client.wait_for_job(client.submit(*DATASETS, search=wiki.name, budget=3)["id"])
    _, _, text = send_http_request(f"{client.url}/metrics", Authorization=f"Bearer {client.token}")
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert samples[f'frugalink_provider_requests_total{{provider="{wiki.name}"}}'] == "3"
    assert int(samples['frugalink_jobs{state="done"}']) == len(client.list_jobs(state="done"))
