"""Write the golden files of format version 1 to `v1/`. All data is simulated.

This script runs with frugalink at commit 723103c, whose names it uses, and not with the current code:

    python tests/golden/generate_version_1.py

The files are what users of that commit have on disk. Never regenerate them to make a test pass.
"""

import asyncio
import csv
import gzip
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
from frugalink.engine.buying import Clock, Order, Provider, Reply, Scheduler

import frugalink
from frugalink import classifiers
from frugalink.api import store as store_api
from frugalink.cache import Store
from frugalink.classifiers.estimator import ADTreeClassifier
from frugalink.connectors import Allowance, Throttled
from frugalink.connectors.mock import Mock
from frugalink.daemon.client import Client

OUTPUT_DIRECTORY = Path(__file__).absolute().parent / "v1"
FIXED_TIMESTAMP = 1_799_000_000
NAME_PARTS = (
    ["Northern", "National", "Nordic", "Central", "Coastal", "Southern", "State"],
    ["Marine", "Medical", "Mining", "Textile", "Transport", "Timber"],
    ["Agency", "Academy", "Institute", "Inspectorate", "Council"],
)
# Each has a mock provider with a separate seed, so that no job is served from another's cached responses.
DAEMON_PROVIDERS = ("done", "taught", "draft", "cancelled", "paused", "failed", "waiting", "running", "queued")
# These settings hold the daemon's jobs in their states. The committed project file omits them, so the jobs can finish.
BLOCKING_SETTINGS = {
    "cancelled": "daily_quota = 4",
    "paused": "daily_quota = 4",
    "failed": "failures = 1.0",
    "waiting": "daily_quota = 4",
    "running": "latency = 4.0\nconcurrency = 1",
    "queued": "latency = 4.0\nconcurrency = 1",
}
PROJECT_HEADER = """version = 1
store = "store"
search = "catalogue"
budget = 15
fp_cost = 300
fn_cost = 200
context = ["simulated"]
max_age_days = 36500

[fields]
name = "name"

[providers.catalogue]
connector = "mock:data/aliases.csv"
seed = 5
noise = 0.2
price = 0.5
rate = 1000
concurrency = 4
daily_quota = 500
monthly_quota = 5000
timezone = "Asia/Kathmandu"
reset_day = 15
"""


def write_csv(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_json(path, value):
    Path(path).write_text(json.dumps(value) + "\n", encoding="utf-8")


def write_names(path, names):
    write_csv(path, [("id", "name"), *((name, name) for name in sorted(names))])


def write_organisations(rng):
    """Write organisation names with ambiguous abbreviations. Return the (abbreviation, name) pairs."""
    names_by_abbreviation = {}
    while len(names_by_abbreviation) < 130:
        words = [rng.choice(part) for part in NAME_PARTS]
        abbreviation = "".join(word[: rng.choice([1, 1, 1, 2])] for word in words).upper()
        if " ".join(words) not in names_by_abbreviation.values():
            names_by_abbreviation.setdefault(abbreviation, " ".join(words))
    aliases = list(names_by_abbreviation.items())
    write_csv("data/aliases.csv", aliases)
    for prefix, subset in {"training_": aliases[:80], "": aliases[80:]}.items():
        write_names(f"data/{prefix}left.csv", [abbreviation for abbreviation, _ in subset])
        write_names(f"data/{prefix}right.csv", [name for _, name in subset])
    write_csv("data/training_matches.csv", [("left_id", "right_id"), *aliases[:80]])
    write_names("data/organisations.csv", [name for pair in aliases[80:] for name in pair])
    return aliases


def write_people(rng):
    """Write two records for each person, the second with a typo."""

    def make_word():
        return "".join(rng.choice("bcdfghklmnprstvw") + rng.choice("aeiou") for _ in range(3))

    rows = []
    for index in range(70):
        birth_date = f"19{rng.randint(30, 99)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}"
        values = [make_word(), make_word(), make_word(), birth_date, f"{make_word()}@example.org"]
        rows.append([f"p{index}a", *values])
        typo_index = rng.randrange(3)
        values[typo_index] = values[typo_index][:-1]
        rows.append([f"p{index}b", *values])
    header = ["id", "first_name", "surname", "city", "dob", "email"]
    write_csv("data/people.csv", [header, *rows[:120]])
    write_csv("data/added_people.csv", [header, *rows[120:]])
    write_csv("data/people_matches.csv", [("left_id", "right_id"), *((f"p{n}a", f"p{n}b") for n in range(60))])


def write_project(extra_settings):
    tables = (
        f'\n[providers.{name}]\nconnector = "mock:data/aliases.csv"\nseed = {seed}\n{extra_settings.get(name, "")}\n'
        for seed, name in enumerate(DAEMON_PROVIDERS, 10)
    )
    Path("project.toml").write_text(PROJECT_HEADER + "".join(table.rstrip() + "\n" for table in tables))


def make_judge(aliases):
    @frugalink.resource(price=2, per="pair", attributes=["same"])
    async def judge(left, right):
        return {"same": float((left["name"], right["name"]) in aliases)}

    return judge


def get_links(result):
    return sorted(result.links.select("left_id", "right_id", "probability").rows())


def read_journals(store_directory):
    with tempfile.TemporaryDirectory() as directory:
        store_api.export_to(f"{directory}/export.gz", store_directory)
        records = map(json.loads, gzip.decompress(Path(directory, "export.gz").read_bytes()).splitlines())
    return {record["job"]: record["journal"] for record in records if "job" in record}


def run_job(aliases, function, sources, options, mock_seed=None, has_judge=False, **unrecorded_options):
    """Run a job on the golden store. Return its result, and a record from which a test can run it again."""
    previous_ids = set(read_journals("store"))
    evidence_options = {"resources": [make_judge(aliases)]} if has_judge else {}
    if mock_seed is not None:
        evidence_options["search"] = Mock(aliases, seed=mock_seed)
    result = getattr(frugalink, function)(*sources, store="store", **options, **evidence_options, **unrecorded_options)
    [job_id] = set(read_journals("store")) - previous_ids
    spending = result.summary.spending
    assert spending.spent > 0
    record = {"function": function, "sources": sources, "options": options, "mock_seed": mock_seed}
    record |= {"has_judge": has_judge, "job_id": job_id, "spent": spending.spent, "by_source": spending.by_source}
    return result, record | ({"links": get_links(result)} if "model" in options else {})


def write_jobs(aliases):
    Store("store").close()
    sources, jobs = ["data/left.csv", "data/right.csv"], {}
    training_sources = ["data/training_left.csv", "data/training_right.csv"]
    options = {"matches": "data/training_matches.csv", "budget": 400}
    _, jobs["training"] = run_job(aliases, "train", training_sources, options, 0, True, model="models/link.json")
    options = {"model": "models/link.json", "budget": 60, "fp_cost": 20_000, "fn_cost": 20_000}
    _, jobs["with_model"] = run_job(aliases, "link", sources, options, 1, True)
    options = {"budget": 12, "fp_cost": 150, "fn_cost": 80.5, "context": ["simulated"], "cardinality": "one-to-one"}
    result, jobs["without_model"] = run_job(aliases, "link", sources, options | {"seed": 3}, 2)
    result.model.save("models/unsupervised.json")
    _, jobs["dedupe"] = run_job(aliases, "dedupe", ["data/organisations.csv"], {"budget": 8}, 3)
    _, jobs["project"] = run_job(aliases, "link", sources, {"model": "models/link.json", "project": "project.toml"})

    options = {"model": "models/link.json", "budget": 12, "fp_cost": 5000, "fn_cost": 5000}
    _, jobs["interrupted"] = run_job(aliases, "link", sources, options, 4, daily_quota=9, wait=False)
    journal = read_journals("store")[jobs["interrupted"]["job_id"]]
    assert "planned" in journal[-1]
    with tempfile.TemporaryDirectory() as directory:
        mock = Mock(aliases, seed=4)
        result = frugalink.link(*sources, **options, search=mock, store=shutil.copytree("store", f"{directory}/store"))
    jobs["interrupted"] |= {"links": get_links(result), "unsent_keys": sorted(query.key for query in mock.asked)}
    assert set(jobs["interrupted"]["unsent_keys"]) <= {key for _, _, key, _ in journal[-1]["planned"]}
    return jobs


async def write_provider_limits():
    """Store a reported quota and a Retry-After delay, both received at `FIXED_TIMESTAMP`."""

    class FixedClock(Clock):
        def now(self):
            return FIXED_TIMESTAMP

    async def report_quota():
        return Reply("found", Allowance(7, 3600))

    async def throttle():
        scheduler.stop()
        raise Throttled("HTTP 429", 90)

    with Store("store") as store:
        scheduler = Scheduler(store, "limits", 2, clock=FixedClock())
        await scheduler.buy([Order(Provider("reporting"), "key", report_quota)])
        await scheduler.buy([Order(Provider("throttling"), "key", throttle)])


def write_models(aliases):
    options = {"matches": "data/training_matches.csv", "classifier": "svm", "search": Mock(aliases), "budget": 200}
    with tempfile.TemporaryDirectory() as directory:
        options |= {"model": "models/svm.json", "store": directory}
        frugalink.train("data/training_left.csv", "data/training_right.csv", **options)
    frugalink.train("data/people.csv", matches="data/people_matches.csv", model="models/dedupe.json", precision=0.9)
    links = {
        name: get_links(
            frugalink.link("data/left.csv", "data/right.csv", model=f"models/{name}.json", fp_cost=100, fn_cost=900)
        )
        for name in ("link", "svm", "unsupervised")
    }
    result = frugalink.dedupe("data/people.csv", model="models/dedupe.json")
    return {"links": links, "clusters": result.clusters.select("id", "cluster").rows()}


def write_classifiers():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=300), rng.normal(size=300), rng.integers(3, size=300)]).round(2)
    is_match = values[:, 0] + (values[:, 2] == 1) + rng.normal(0, 0.5, 300) > 0.5
    values[::7, 1] = np.nan
    log_odds = {}
    for kind in ("adtree", "svm"):
        options = {"attributes": ["signal", "noise", "colour"], "categories": {2: ["red", "green", "blue"]}}
        classifier = classifiers.fit(kind, values, is_match, **options).classifier
        write_json(f"classifiers/{kind}.json", classifier.to_json())
        log_odds[kind] = classifier.log_odds(values[:20]).tolist()
    estimator = ADTreeClassifier(rounds=10, random_state=0).fit(values, is_match)
    write_json("classifiers/estimator.json", estimator.to_json())
    rows = [[None if np.isnan(value) else value for value in row] for row in values[:20].tolist()]
    return {"values": rows, "log_odds": log_odds, "probabilities": estimator.predict_proba(values[:20])[:, 1].tolist()}


def write_answers(aliases):
    """Write each label, and an answer that supersedes an earlier one."""
    labeller = frugalink.Labeller("data/left.csv", "data/right.csv", answers="answers.csv")
    answers = [(*aliases[80], "match"), (*aliases[81], "unsure"), (*aliases[82], "match"), (*aliases[82], "no match")]
    for answer in answers:
        labeller.answer(*answer)
    result = frugalink.link("data/left.csv", "data/right.csv", model="models/link.json", answers="answers.csv")
    return {"history": answers, "links": get_links(result)}


@contextmanager
def start_daemon():
    command = [sys.executable, "-c", "from frugalink.cli import main; main()", "serve", "--port=0"]
    command += ["--store=daemon_store", "--project=project.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(process.stdout.readline().split()[-1])
        finally:
            process.terminate()


def write_daemon_jobs(aliases):
    write_project(BLOCKING_SETTINGS)
    job_ids, jobs_directory = {}, Path("daemon_store/daemon/jobs")
    with start_daemon() as client:

        def submit_job(name, **options):
            options = {"model": "models/svm.json", "search": name, "budget": 12} | options
            job_ids[name] = client.submit("data/left.csv", "data/right.csv", name=name, **options)["id"]
            return job_ids[name]

        def wait_for_state(job_id, state, min_spent=0):
            deadline = time.monotonic() + 600
            while (job := client.job(job_id))["state"] != state or job["spent"] < min_spent:
                assert time.monotonic() < deadline, job
                time.sleep(0.1)

        failed_id = submit_job("failed")
        wait_for_state(job_id := submit_job("done", reconcile_budget=5), "done")
        client.answer(job_id, *aliases[82], "no match")

        wait_for_state(job_id := submit_job("taught", model=None, fields={"name": "name"}, seed=1), "done")
        for index in range(80, 84):
            client.answer(job_id, *aliases[index], "match")
        client.answer(job_id, aliases[84][0], aliases[85][1], "no match")
        client.request("POST", f"/jobs/{job_id}/learn")
        wait_for_state(job_id, "done")

        wait_for_state(job_id := client.submit("data/people.csv", name="extended")["id"], "done")
        job_ids["extended"] = job_id
        client.add(job_id, "data/added_people.csv")
        wait_for_state(job_id, "done")

        submit_job("draft", start=False)
        for name in ("cancelled", "paused", "waiting"):
            wait_for_state(submit_job(name), "waiting")
        client.cancel(job_ids["cancelled"])
        client.pause(job_ids["paused"])
        wait_for_state(failed_id, "failed")
        outputs = {name: client.download(job_ids[name]).decode() for name in ("done", "cancelled", "paused")}
        outputs["extended"] = client.download(job_ids["extended"], "clusters.csv").decode()
        wait_for_state(submit_job("running"), "running", min_spent=1)
        queued_path = jobs_directory / submit_job("queued") / "job.json"
        queued_record = queued_path.read_bytes()
    queued_path.write_bytes(queued_record)  # As after SIGKILL: a graceful shutdown may have saved a later state.
    write_project({})
    for path in jobs_directory.parent.iterdir():
        if path.is_file():  # The token and the lock.
            path.unlink()
    states = {name: json.loads((jobs_directory / job_ids[name] / "job.json").read_bytes())["state"] for name in job_ids}
    assert all(state == ("done" if name in ("taught", "extended") else name) for name, state in states.items()), states
    return {"job_ids": job_ids, "outputs": outputs}


def get_store_status(store_directory):
    status = store_api.show(store_directory)
    return {
        "providers": [[provider.name, provider.results, provider.requests] for provider in status.providers],
        "spending": [[usage.day, usage.provider, usage.job, usage.requests, usage.cost] for usage in status.spending],
    }


def main():
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    for name in ("data", "models", "classifiers"):
        (OUTPUT_DIRECTORY / name).mkdir(parents=True)
    with chdir(OUTPUT_DIRECTORY):
        rng = random.Random(0)
        aliases = write_organisations(rng)
        write_people(rng)
        write_project({})
        expected = {"jobs": write_jobs(aliases), "models": write_models(aliases), "classifiers": write_classifiers()}
        asyncio.run(write_provider_limits())
        store_api.export_to("export.jsonl.gz", "store")
        expected |= {"answers": write_answers(aliases), "daemon": write_daemon_jobs(aliases)}
        expected |= {"stores": {name: get_store_status(name) for name in ("store", "daemon_store")}}
        write_json("expected.json", expected | {"limits_timestamp": FIXED_TIMESTAMP})


if __name__ == "__main__":
    main()
