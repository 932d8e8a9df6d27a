"""Files written by commit 723103c (see `generate_version_1.py`) open, resume, and cause no repeated request.

A failure here means that a stored format has changed, or that an upgrade would pay twice.
Fix the code: never regenerate the files.
"""

import csv
import gzip
import json
import shutil
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import frugalink
from frugalink import classifiers
from frugalink.api import store as store_api
from frugalink.cache import Store
from frugalink.classifiers.estimator import ADTreeClassifier
from frugalink.connectors.mock import Mock
from frugalink.engine.scheduler import Provider, ScheduledRequest, Scheduler
from tests.servers.clock import SimulatedClock
from tests.servers.daemon import Daemon

GOLDEN_DIRECTORY = Path(__file__).parent / "v1"
EXPECTED = json.loads((GOLDEN_DIRECTORY / "expected.json").read_bytes())
ALIASES = [tuple(row) for row in csv.reader((GOLDEN_DIRECTORY / "data/aliases.csv").read_text().splitlines())]
SOURCES = "data/left.csv", "data/right.csv"
DAEMON_JOB_IDS = EXPECTED["daemon"]["job_ids"]


@pytest.fixture(autouse=True)
def working_copy(tmp_path, monkeypatch):
    """Run in a copy of the golden files, because opening a store writes to it."""
    monkeypatch.chdir(shutil.copytree(GOLDEN_DIRECTORY, tmp_path / "v1"))


def read_json(path):
    return json.loads(Path(path).read_bytes())


def to_canonical_json(value):
    """Serialize as the job id does, so that 1 differs from 1.0."""
    return json.dumps(value, sort_keys=True)


def read_export(path):
    return gzip.decompress(Path(path).read_bytes()).splitlines()


def read_jobs(store_directory):
    """Return the exported total and journal of each ledger account and journal, by name."""
    store_api.export_to("current.jsonl.gz", store_directory)
    records = map(json.loads, read_export("current.jsonl.gz"))
    return {record["job"]: {key: record[key] for key in ("spent", "journal")} for record in records if "job" in record}


def parse_decisions(text):
    """Return the rows of an output without `reasons`, whose wording is not a stored format."""
    return [row | {"reasons": None} for row in csv.DictReader(text.splitlines())]


def get_store_status(store_directory):
    status = store_api.show(store_directory)
    return {
        "providers": [[provider.name, provider.results, provider.requests] for provider in status.providers],
        "spending": [[usage.day, usage.provider, usage.job, usage.requests, usage.cost] for usage in status.spending],
    }


def assert_links_equal(result, expected_links):
    links = {
        (left, right): probability
        for left, right, probability in result.links["left_id", "right_id", "probability"].rows()
    }
    assert links == pytest.approx({(left, right): probability for left, right, probability in expected_links}, abs=1e-3)


def run_job(job, **extra_options):
    """Run a job of expected.json again. Return its result and the requests that reached its mock or its resource."""
    judged_pairs = []

    @frugalink.resource(price=2, per="pair", attributes=["same"])
    async def judge(left, right):
        judged_pairs.append((left["name"], right["name"]))
        return {"same": float(judged_pairs[-1] in ALIASES)}

    options = {"store": "store"} | job["options"] | ({"resources": [judge]} if job["has_judge"] else {})
    if job["mock_seed"] is not None:
        options["search"] = Mock(ALIASES, seed=job["mock_seed"])
    result = getattr(frugalink, job["function"])(*job["sources"], **options | extra_options)
    queries = options["search"].query_counts.elements() if "search" in options else ()
    return result, sorted(query.key for query in queries) + judged_pairs


@pytest.mark.parametrize("name", ["link", "dedupe", "svm", "unsupervised"])
def test_model_round_trips_to_identical_json(name):
    model = frugalink.Model.load(f"models/{name}.json")
    model.save("saved.json")
    assert to_canonical_json(read_json("saved.json")) == to_canonical_json(read_json(f"models/{name}.json"))
    assert model.rules()


@pytest.mark.parametrize("name", ["link", "svm", "unsupervised"])
def test_link_model_gives_stored_links(name):
    result = frugalink.link(*SOURCES, model=f"models/{name}.json", fp_cost=100, fn_cost=900)
    assert_links_equal(result, EXPECTED["models"]["links"][name])


def test_dedupe_model_gives_stored_clusters():
    clusters = frugalink.dedupe("data/people.csv", model="models/dedupe.json").clusters
    assert dict(clusters["id", "cluster"].rows()) == dict(EXPECTED["models"]["clusters"])


@pytest.mark.parametrize("kind", ["adtree", "svm"])
def test_classifier_round_trips_and_gives_stored_log_odds(kind):
    stored_json, expected = read_json(f"classifiers/{kind}.json"), EXPECTED["classifiers"]
    classifier = classifiers.from_json(stored_json)
    assert to_canonical_json(classifier.to_json()) == to_canonical_json(stored_json)
    log_odds = classifier.log_odds(np.array(expected["values"], float))
    assert log_odds == pytest.approx(expected["log_odds"][kind], abs=1e-5)


def test_estimator_round_trips_and_gives_stored_probabilities():
    stored_json, expected = read_json("classifiers/estimator.json"), EXPECTED["classifiers"]
    estimator = ADTreeClassifier.from_json(stored_json)
    assert to_canonical_json(estimator.to_json()) == to_canonical_json(stored_json)
    probabilities = estimator.predict_proba(np.array(expected["values"], float))[:, 1]
    assert probabilities == pytest.approx(expected["probabilities"], abs=1e-5)


@pytest.mark.parametrize("store_directory", ["store", "daemon_store"])
def test_store_is_valid_and_has_stored_ledger(store_directory):
    assert store_api.verify(store_directory) == []
    assert get_store_status(store_directory) == EXPECTED["stores"][store_directory]


async def test_stored_reported_quota_and_retry_after_apply():
    async def fetch():
        return clock.get_time() - EXPECTED["limits_timestamp"]

    clock = SimulatedClock(datetime.fromtimestamp(EXPECTED["limits_timestamp"], UTC).isoformat())
    with Store("store") as store:
        scheduler = Scheduler(store, "new job", 1, clock=clock)
        assert scheduler.get_remaining_requests(Provider("reporting")) == 7
        [outcome] = await scheduler.send_requests([ScheduledRequest(Provider("throttling"), "key", fetch)])
    assert outcome.value == pytest.approx(90)


@pytest.mark.parametrize("name", ["with_model", "project"])
def test_finished_job_with_model_keeps_its_id_and_sends_no_request(name):
    job, stored_jobs = EXPECTED["jobs"][name], read_jobs("store")
    result, sent_requests = run_job(job)
    spending = result.summary.spending
    assert (sent_requests, spending.requests) == ([], 0)
    assert (spending.spent, spending.by_source) == (job["spent"], job["by_source"])
    assert stored_jobs[job["job_id"]]["spent"] == job["spent"]
    assert read_jobs("store") == stored_jobs
    assert_links_equal(result, job["links"])


@pytest.mark.parametrize("has_new_id", [False, True])
@pytest.mark.parametrize("name", ["training", "without_model", "dedupe"])
def test_job_that_used_its_budget_does_not_spend_it_again(name, has_new_id, monkeypatch):
    """The id of a job without a given model depends on field inference and the learner, which may change."""
    if has_new_id:
        monkeypatch.setattr("frugalink.engine.session.compute_job_id", lambda *_: "0" * 16)
    job = EXPECTED["jobs"][name]
    result, sent_requests = run_job(job)
    spending = result.summary.spending
    assert spending.job == job["job_id"]
    assert len(sent_requests) <= spending.spent - job["spent"] <= job["options"]["budget"] - job["spent"] <= 1
    assert sum(spending.by_source.values()) >= 0.9 * sum(job["by_source"].values())  # The paid evidence is used.
    if name == "training":
        assert result.model.evidence_classifier is not None


def test_stored_job_is_recognized_only_by_its_own_records():
    job = EXPECTED["jobs"]["without_model"]
    header, *rows = Path(SOURCES[0]).read_text().splitlines()
    Path("edited.csv").write_text("\n".join([header, *reversed(rows[1:])]))
    result, sent_requests = run_job(job | {"sources": ["edited.csv", SOURCES[1]]})
    assert (result.summary.spending.job, sent_requests) == (job["job_id"], [])
    result, sent_requests = run_job(job | {"sources": ["data/training_left.csv", "data/training_right.csv"]})
    assert result.summary.spending.spent == len(sent_requests) > 0


def test_interrupted_job_sends_only_the_rest_of_its_open_round():
    job, stored_jobs = EXPECTED["jobs"]["interrupted"], read_jobs("store")
    stored_journal = stored_jobs[job["job_id"]]["journal"]
    result, sent_requests = run_job(job, daily_quota=1000, wait=False)  # Replaces the stored quota.
    assert sent_requests == job["unsent_keys"] != []
    assert result.summary.spending.spent == job["spent"] + len(sent_requests)
    assert_links_equal(result, job["links"])
    jobs = read_jobs("store")
    assert jobs.keys() == stored_jobs.keys()
    *previous_entries, round_entry, done_entry = jobs[job["job_id"]]["journal"]
    assert previous_entries == stored_journal
    assert sorted(round_entry["bought"]) == sorted(stored_journal[-1]["planned"])
    assert round_entry.keys() == {"version", "bought", "yields", "spent", "errors"}
    assert done_entry.keys() == {"version", "done"}


def test_export_round_trips_to_identical_lines():
    store_api.import_from("export.jsonl.gz", "imported_store")
    for store_directory in ("store", "imported_store"):
        store_api.export_to("current.jsonl.gz", store_directory)
        assert read_export("current.jsonl.gz") == read_export("export.jsonl.gz")


def test_imported_export_replays_stored_links():
    store_api.import_from("export.jsonl.gz", "imported_store")
    job = EXPECTED["jobs"]["with_model"]
    result, sent_requests = run_job(job, store="imported_store", replay=True)
    assert (sent_requests, result.summary.spending.lacking, result.summary.spending.spent) == ([], 0, job["spent"])
    assert_links_equal(result, job["links"])


def test_answers_file_constrains_links():
    result = frugalink.link(*SOURCES, model="models/link.json", answers="answers.csv")
    assert_links_equal(result, EXPECTED["answers"]["links"])


def test_answers_file_keeps_its_undo_history():
    labeller, history = frugalink.Labeller(*SOURCES, answers="answers.csv"), EXPECTED["answers"]["history"]
    assert [list(labeller.undo()) for _ in history] == history[::-1]
    assert labeller.undo() is None


def test_daemon_loads_and_resumes_jobs_in_every_state():
    job_directories = {name: Path("store/daemon/jobs", job_id) for name, job_id in DAEMON_JOB_IDS.items()}
    shutil.rmtree("store")
    Path("daemon_store").rename("store")
    stored_records = {name: read_json(directory / "job.json") for name, directory in job_directories.items()}
    stored_jobs, stored_status = read_jobs("store"), store_api.show("store")
    assert len({record["state"] for record in stored_records.values()}) == 8

    with Daemon(Path.cwd(), "--project", "project.toml", "--daily-quota", "500") as daemon:
        client = daemon.client
        assert {job["id"] for job in client.list_jobs()} == set(DAEMON_JOB_IDS.values())
        for name, record in stored_records.items():
            if record["state"] not in ("queued", "running", "waiting"):
                assert client.get_job(record["id"]) == record, name

        for name, expected_output in EXPECTED["daemon"]["outputs"].items():
            file_name = "clusters.csv" if name == "extended" else "links.csv"
            expected_rows = parse_decisions(expected_output)
            assert parse_decisions(client.download(DAEMON_JOB_IDS[name], file_name).decode()) == expected_rows, name
            shutil.rmtree(job_directories[name] / "results")  # Now the output must be recomputed from the job's files.
            assert parse_decisions(client.download(DAEMON_JOB_IDS[name], file_name).decode()) == expected_rows, name

        # This recomputes the job from its training snapshot, its answers and its journal.
        taught_id = DAEMON_JOB_IDS["taught"]
        answers = list(csv.DictReader(client.download(taught_id, "answers.csv").decode().splitlines()))
        scores = list(csv.DictReader(client.download(taught_id, "scores.csv").decode().splitlines()))
        probabilities = {(row["left_id"], row["right_id"]): float(row["probability"]) for row in scores}
        assert (len(answers), stored_records["taught"]["lesson"]) == (5, 1)
        for answer in answers:
            assert round(probabilities.get((answer["left_id"], answer["right_id"]), 0)) == (answer["label"] == "match")
        assert any(row["evidence"] == "found" for row in scores)

        for name in ("draft", "paused", "failed"):
            client.resume_job(DAEMON_JOB_IDS[name])
        final_records = {name: client.wait_for_job(job_id) for name, job_id in DAEMON_JOB_IDS.items()}
        assert daemon.terminate() == 0

    jobs = read_jobs("store")
    for name, record in final_records.items():
        assert record["state"] == ("cancelled" if name == "cancelled" else "done"), record
        if stored_records[name]["state"] in ("done", "cancelled"):
            assert record["spent"] == stored_records[name]["spent"], name
        else:
            assert stored_records[name]["spent"] < record["spent"] <= record["budget"], name
        if stored_journals := [key for key in stored_jobs if key.startswith(f"job-{record['id']}-")]:
            assert [key for key in jobs if key.startswith(f"job-{record['id']}-")] == stored_journals, name
    for key, stored_job in stored_jobs.items():
        assert jobs[key]["journal"][: len(stored_job["journal"])] == stored_job["journal"]

    # Every new request added a result, so none was a repeat.
    def count_requests_without_result(status):
        return +Counter({provider.name: provider.requests - provider.results for provider in status.providers})

    assert count_requests_without_result(store_api.show("store")) == count_requests_without_result(stored_status)
