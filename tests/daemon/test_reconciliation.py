import json
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from frugalink.daemon.worker.reconciliation import MAX_SCANNED_RECORD_COUNT
from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets
from tests.daemon.synthetic_data import make_people, parse_pairs, send_http_request
from tests.servers.daemon import Daemon, wait_until
from tests.servers.wiki import WikiServer, make_alias_pages

JOB_ALIASES = SHUFFLED_ALIASES[:120]
DISSIMILAR_ALIASES = [("Ag", "silver"), ("Au", "gold")]
QUERY_ALIASES = [pair for pair in SHUFFLED_ALIASES[120:] if pair not in DISSIMILAR_ALIASES][:12]


def create_service(client, **options):
    """Run a job whose right dataset also has the queries' matches. Return a function that gets its URL and spend."""
    left, right = make_datasets(JOB_ALIASES)[0], make_datasets({*JOB_ALIASES, *QUERY_ALIASES, *DISSIMILAR_ALIASES})[1]
    job = client.wait_for_job(client.submit(left, right, **options)["id"])
    assert job["state"] == "done"
    return lambda: client.send_request("GET", f"/jobs/{job['id']}/reconciliation")


def send_queries(url, names, user_agent="test", **query_options):
    queries = {name: {"query": name, "type": "record", **query_options} for name in names}
    body = urlencode({"queries": json.dumps(queries)}).encode()
    status, headers, results = send_http_request(url, body, User_Agent=user_agent)
    assert (status, headers["Access-Control-Allow-Origin"]) == (200, "*")
    return results


def test_reconciliation_acquires_evidence_once_within_reconcile_budget(client, wiki):
    get_service_info = create_service(client, search=wiki.name, budget=0, reconcile_budget=6)
    url = get_service_info()["url"]
    type_probe = send_queries(url, ["Ag", "Au"], "OpenRefine 3.6.2", type=None, limit=3)
    assert not wiki.received_queries and not any(candidate["match"] for candidate in type_probe["Ag"]["result"])

    with ThreadPoolExecutor() as executor:  # Simulate a client that retries a batch while it is pending.
        first, repeated = executor.map(lambda _: send_queries(url, ["Ag", "Au"]), range(2))
    assert first == repeated
    assert [first[short]["result"][0]["id"] for short, _ in DISSIMILAR_ALIASES] == ["silver", "gold"]
    spent = len(wiki.received_queries)
    assert send_queries(url, ["Au"])["Au"] == first["Au"]
    assert get_service_info()["spent"] == len(wiki.received_queries) == spent > 0

    for start in range(0, 100, 25):
        send_queries(url, [short for short, _ in SHUFFLED_ALIASES[200 + start :][:25]])
    assert get_service_info()["spent"] == len(wiki.received_queries) == 6


@pytest.mark.parametrize("user_agent", ["another client", "OpenRefine 3.6.2"])
def test_real_queries_with_limit_3_acquire_evidence(client, wiki, user_agent):
    url = create_service(client, search=wiki.name, budget=0, reconcile_budget=6)()["url"]
    for _ in range(2):  # The dialog is opened twice.
        send_queries(url, ["Ag"], "OpenRefine 3.6.2", type=None, limit=3)
    assert not wiki.received_queries
    assert send_queries(url, ["Au"], user_agent, type=None, limit=3)["Au"]["result"][0]["id"] == "gold"


@pytest.mark.parametrize("person_count", [300, MAX_SCANNED_RECORD_COUNT + 500])
def test_result_is_independent_of_batch_and_id_finds_its_record(client, person_count):
    records = make_people(person_count)
    job_id = client.wait_for_job(client.submit(records[0:600:2], records[1::2])["id"])["id"]
    url = client.send_request("GET", f"/jobs/{job_id}/reconciliation")["url"]
    names = [f"{record['first_name']} {record['surname']}" for record in records[-10::2]]
    similar_names = [f"{names[0].split()[0]} {record['surname']}" for record in records[:12:2]]
    results = send_queries(url, [*names, *similar_names, "p7b"])
    assert [results[name]["result"][0]["id"] for name in names] == [record["id"] for record in records[-9::2]]
    assert send_queries(url, names[:1])[names[0]] == results[names[0]]
    best = results["p7b"]["result"][0]
    expected_name = f"{records[15]['first_name']} {records[15]['surname']}"
    assert (best["id"], best["name"], best["score"], best["match"]) == ("p7b", expected_name, 100, True)


@pytest.mark.parametrize("kind", ["search", "lookup"])
def test_evidence_finds_a_record_that_is_no_candidate_in_a_large_dataset(client, wiki, kind):
    left, right = make_datasets(JOB_ALIASES)[0], make_datasets({*JOB_ALIASES, *DISSIMILAR_ALIASES})[1]
    people = make_people(MAX_SCANNED_RECORD_COUNT)[::2]
    right[:0] = [{"id": person["id"], "name": f"{person['first_name']} {person['surname']}"} for person in people]
    source = {"search": wiki.name} if kind == "search" else {"lookup": "local"}
    job = client.wait_for_job(client.submit(left, right, **source, budget=0, reconcile_budget=6)["id"])
    url = client.send_request("GET", f"/jobs/{job['id']}/reconciliation")["url"]
    assert send_queries(url, ["Ag"])["Ag"]["result"][0]["id"] == "silver"


def test_stored_index_is_reused_extended_and_rebuilt_if_corrupt(tmp_path):
    records = make_people(200)
    with Daemon(tmp_path) as daemon:
        client = daemon.client
        job_id = client.wait_for_job(client.submit(records[0:300:2], records[1:380:2], index=True)["id"])["id"]
        entries_path = next(tmp_path.rglob("*.entries.npy"))
        url = client.send_request("GET", f"/jobs/{job_id}/reconciliation")["url"]

        def find_best_id(record):
            name = f"{record['first_name']} {record['surname']}"
            return send_queries(url, [name])[name]["result"][0]["id"]

        assert find_best_id(records[378]) == "p189b"
        client.wait_for_job(client.add_records(job_id, records[380:384:2], records[381::2])["id"])
        assert {("p190a", "p190b"), ("p191a", "p191b")} <= set(parse_pairs(client.download(job_id, "links.csv")))
        assert find_best_id(records[398]) == "p199b" and entries_path.exists()
        entries_path.unlink()
        assert find_best_id(records[398]) == "p199b"


def test_properties_disambiguate_same_name_and_invalid_queries_are_rejected(client):
    records = make_people(300)
    same_name_record = {**records[1], "id": "namesake", "dob": "2001-12-31", "city": "elsewhere"}
    job_id = client.wait_for_job(client.submit(records[0::2], [*records[1::2], same_name_record])["id"])["id"]
    url = client.send_request("GET", f"/jobs/{job_id}/reconciliation")["url"]
    name = f"{same_name_record['first_name']} {same_name_record['surname']}"
    for person in (records[1], same_name_record):
        properties = [{"pid": "dob", "v": person["dob"]}, {"pid": "city", "v": [{"id": "x", "name": person["city"]}]}]
        (best,) = send_queries(url, [name], properties=properties, limit=1)[name]["result"]
        assert (best["id"], best["name"], best["match"]) == (person["id"], name, True)
    assert not any(candidate["match"] for candidate in send_queries(url, [name])[name]["result"])
    assert send_queries(url, [""]) == {"": {"result": []}}

    manifest = send_http_request(url)[2]
    assert "0.2" in manifest["versions"] and {"name", "identifierSpace", "schemaSpace"} <= manifest.keys()
    suggest = manifest["suggest"]["property"]
    suggestions = send_http_request(suggest["service_url"] + suggest["service_path"] + "?prefix=CI")[2]
    assert suggestions == {"result": [{"id": "city", "name": "city"}]}
    properties_url = suggest["service_url"] + suggest["service_path"]
    assert (
        send_http_request(f"{properties_url}?cursor=3")[2]["result"]
        == send_http_request(properties_url)[2]["result"][3:]
    )
    status, headers, _ = send_http_request(properties_url, method="OPTIONS", Origin="https://other.example")
    assert (status, headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert send_http_request(f"{url}?{urlencode({'queries': json.dumps({'q': {'query': name}})})}")[2]["q"]["result"]
    oversized_batch = json.dumps({number: {"query": "a"} for number in range(manifest["batchSize"] + 1)})
    for queries, status in (("[1]", 400), ("{", 400), (oversized_batch, 413)):
        assert send_http_request(url, urlencode({"queries": queries}).encode())[0] == status

    other_job_id = client.submit(["a"], ["b"], start=False)["id"]
    assert send_http_request(url.replace(job_id, other_job_id))[0] == 401
    assert send_http_request(f"{client.url}/jobs", Authorization=f"Bearer {url.rsplit('/', 1)[1]}")[0] == 401


def test_blocked_provider_does_not_delay_response_past_deadline(tmp_path, response_barrier):
    with (
        WikiServer(make_alias_pages(SHUFFLED_ALIASES)) as wiki,
        Daemon(tmp_path, "--search", wiki.spec, "--reconcile-deadline", "12") as daemon,
    ):
        url = create_service(daemon.client, search="mediawiki", budget=0, reconcile_budget=20)()["url"]
        wiki.on_request = response_barrier.block_from_request(1)
        results = send_queries(url, ["Ag", *(short for short, _ in QUERY_ALIASES)])
        assert wiki.received_queries and not wiki.successful_queries
        assert (
            sum(results[short]["result"][0]["id"] == long for short, long in QUERY_ALIASES if results[short]["result"])
            >= 6
        )


@contextmanager
def run_openrefine(directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["openrefine", "-i", "127.0.0.1", "-p", str(port), "-d", directory, "-x", "refine.headless=true"]
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env | {"HOME": str(directory)}, process_group=0)

    def call_command(name, params=(), body=None, **headers):
        base = f"http://127.0.0.1:{port}/command/core"
        token = send_http_request(f"{base}/get-csrf-token")[2]["token"]
        return send_http_request(f"{base}/{name}?{urlencode({'csrf_token': token, **dict(params)})}", body, **headers)[
            2
        ]

    def is_ready():
        assert process.poll() is None, (directory / "log").read_text()
        try:
            return call_command("get-version")
        except OSError, TypeError:
            return None

    try:
        wait_until(is_ready)
        yield call_command
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.skipif(not shutil.which("openrefine"), reason="OpenRefine is not installed")
def test_openrefine_reconciles_column(client, wiki, tmp_path):
    url = create_service(client, search=wiki.name, budget=0, reconcile_budget=20)()["url"]
    manifest, ground_truth = send_http_request(url)[2], dict(QUERY_ALIASES + DISSIMILAR_ALIASES)
    with run_openrefine(tmp_path) as call_command:
        part = 'Content-Disposition: form-data; name="project-file"; filename="a.csv"'
        table = "".join(f"{short},1\n" for short in ["short", *ground_truth])
        form = f"--b\r\n{part}\r\n\r\n{table}\r\n--b--\r\n".encode()
        call_command("create-project-from-upload", (), form, Content_Type="multipart/form-data; boundary=b")
        (number,) = filter(re.compile(r"\d+").fullmatch, call_command("get-all-project-metadata")["projects"])
        project = {"project": number, "columnName": "short"}

        (type_probe,) = call_command("guess-types-of-column", project | {"service": url}, b"")["types"]
        assert type_probe["id"] == "record" and not wiki.received_queries

        config = {
            "mode": "standard-service",
            "service": url,
            "identifierSpace": manifest["identifierSpace"],
            "schemaSpace": manifest["schemaSpace"],
            "type": manifest["defaultTypes"][0],
            "autoMatch": True,
            "columnDetails": [],
        }
        engine = json.dumps({"facets": [], "mode": "row-based"})
        call_command("reconcile", project, urlencode({"config": json.dumps(config), "engine": engine}).encode())
        wait_until(lambda: not call_command("get-processes", project)["processes"])
        table = call_command("get-rows", project | {"limit": 50})
    cells = [row["cells"][0] for row in table["rows"]]
    matched = {cell["v"]: match["id"] for cell in cells if (match := table["pool"]["recons"][cell["r"]].get("m"))}
    assert matched.items() <= ground_truth.items()
    assert len(matched) >= 9
    assert 0 < len(wiki.received_queries) <= 20
