"""Jobs with registers, judges and several sources."""

import json
from urllib.parse import urlencode

import pytest

from frugalink.daemon.errors import ApiError
from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets
from tests.daemon.synthetic_data import parse_csv, parse_pairs
from tests.servers.chat import build_chat_body
from tests.servers.loopback import StubResponse

ALIASES = SHUFFLED_ALIASES[:60]
DATASETS = make_datasets(ALIASES)


def test_job_uses_several_sources_and_rejects_names_of_another_kind(client, wiki, shared_daemon):
    providers = {provider["name"]: provider for provider in client.send_request("GET", "/providers")["providers"]}
    assert [providers[name]["kind"] for name in (wiki.name, "local", "judge")] == ["search", "lookup", "judge"]
    assert "register.csv" not in json.dumps(providers)
    for options in ({"search": "local"}, {"lookup": [wiki.name]}, {"lookup": "local:register.csv"}):
        with pytest.raises(ApiError, match="There is no provider"):
            client.submit(*DATASETS, **options)

    search_names = [wiki.name, shared_daemon.unused_wikis.pop().name]
    job = client.wait_for_job(client.submit(*DATASETS, search=search_names, lookup="local", budget=30)["id"])
    assert (job["state"], job["search"]) == ("done", search_names) and 0 < job["spent"] <= 30
    assert len(parse_pairs(client.download(job["id"])) & set(ALIASES)) > 50


def test_records_are_linked_to_register_without_right_dataset(client):
    names = sorted(short for short, _ in SHUFFLED_ALIASES[60:100])
    job_id = client.submit([{"id": name, "name": name} for name in names], lookup="local", budget=10, start=False)["id"]
    assert client.send_request("GET", f"/jobs/{job_id}/forecast")["forecast"]["spend"] == 10
    client.wait_for_job(client.resume_job(job_id)["id"])
    job = client.wait_for_job(client.change(job_id, budget=40)["id"])
    links = parse_csv(client.download(job_id))
    assert job["spent"] <= 40 and job["summary"]["links"] == len(links) == client.list_results(job_id)["total"]
    assert len({(row["left_id"], row["right_name"]) for row in links} & set(SHUFFLED_ALIASES)) > 30

    pair = links[0]["left_id"], links[0]["right_id"]
    (candidate, *_) = client.send_request("GET", f"/jobs/{job_id}/record?id={pair[0]}")["candidates"]
    assert links[0]["right_name"] in [snippet["title"] for snippet in candidate["explanation"]["snippets"]]
    assert candidate["explanation"]["snippets"][0]["snippet"].startswith("local")
    client.add_answer(job_id, *pair, "no match")
    client.send_request("POST", f"/jobs/{job_id}/learn")
    assert client.wait_for_job(job_id)["spent"] <= 40
    assert pair not in parse_pairs(client.download(job_id))


def test_judge_verdicts_are_bought_once_and_explained(client, shared_daemon):
    def judge_prompt(request):
        prompt = json.loads(request.body["messages"][-1]["content"])
        verdicts = {
            number: "same" if {prompt["record"]["name"], candidate["name"]} in map(set, ALIASES) else "different"
            for number, candidate in prompt["candidates"].items()
        }
        return StubResponse(build_chat_body("openai", json.dumps(verdicts)))

    judge = shared_daemon.judge
    judge.handler = judge_prompt
    job_id = client.submit(*DATASETS, judge="judge", budget=8, start=False)["id"]
    assert client.send_request("GET", f"/jobs/{job_id}/forecast")["forecast"]["first_queries"] and not judge.requests
    job = client.wait_for_job(client.resume_job(job_id)["id"])
    assert job["state"] == "done" and 0 < len(judge.requests) <= job["spent"] <= 8
    judged = next(row for row in parse_csv(client.download(job_id, "scores.csv")) if row["evidence"] == "found")
    query = urlencode({"left_id": judged["left_id"], "right_id": judged["right_id"]})
    snippets = client.send_request("GET", f"/jobs/{job_id}/explanation?{query}")["snippets"]
    assert snippets

    request_count = len(judge.requests)
    client.wait_for_job(client.change(job_id, judge=None, budget=20)["id"])
    assert client.send_request("GET", f"/jobs/{job_id}/explanation?{query}")["snippets"] == snippets
    assert len(judge.requests) == request_count
