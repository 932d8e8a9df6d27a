"""The routes behind the page's results and answers, checked against the downloads."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import pytest

import frugalink
from frugalink.daemon.errors import ApiError
from frugalink.engine.project import ProjectConfig
from tests.daemon.synthetic_data import make_people, parse_csv, parse_pairs, write_csv

RECORDS = make_people(300)


def list_all_rows(client, job_id, **query):
    total = client.list_results(job_id, **query)["total"]
    pages = (client.list_results(job_id, **query, offset=offset, limit=200) for offset in range(0, total, 200))
    return [tuple(record["id"] for record in row["records"]) for page in pages for row in page["rows"]]


def download_clusters(client, job_id):
    clusters = defaultdict(set)
    for row in parse_csv(client.download(job_id, "clusters.csv")):
        clusters[row["cluster"]].add(row["id"])
    return set(map(frozenset, clusters.values()))


def test_pages_of_results_equal_downloads_and_search_finds_names_and_ids(client):
    left = [*RECORDS[0::2], {**RECORDS[0], "id": "p1", "first_name": "Zoë", "surname": "Ångström", "dob": "2001-01-01"}]
    job_id = client.wait_for_job(client.submit(left, RECORDS[1:580:2])["id"])["id"]
    links = parse_pairs(client.download(job_id))
    for order in ("doubt", "input"):
        assert sorted(list_all_rows(client, job_id, order=order)) == sorted(links)
    unmatched_ids = {record["id"] for record in (*left, *RECORDS[1:580:2])} - {*pair for pair in links}
    assert {*row for row in list_all_rows(client, job_id, view="unmatched")} == unmatched_ids
    probabilities = [row["probability"] for row in client.list_results(job_id)["rows"]]
    assert probabilities == sorted(probabilities)

    assert list_all_rows(client, job_id, view="unmatched", q="angstrom ZOE") == [("p1",)]
    assert list_all_rows(client, job_id, q="P17b") == [("p17a", "p17b")]
    assert client.list_results(job_id, q=".*")["counts"] == {"matched": 0, "unmatched": 0}
    records = client.send_request("GET", f"/jobs/{job_id}/records?q=p1")["records"]
    assert records[0]["id"] == "p1" and len(records) > 1  # An exact match precedes the partial ones.

    query = urlencode({"side": "right", "id": "p17b", "include": "p1"})
    candidates = client.send_request("GET", f"/jobs/{job_id}/record?{query}")["candidates"]
    assert (candidates[0]["record"]["id"], candidates[0]["explanation"]["linked"]) == ("p17a", True)
    assert "p1" in [candidate["record"]["id"] for candidate in candidates]


def test_clusters_are_joined_split_and_restored(client):
    job_id = client.wait_for_job(client.submit(RECORDS)["id"])["id"]
    before = download_clusters(client, job_id)
    rows = list_all_rows(client, job_id) + list_all_rows(client, job_id, view="unmatched")
    assert set(map(frozenset, rows)) == before

    def regroup(action, *ids):
        return client.send_request("POST", f"/jobs/{job_id}/clusters", {"action": action, "ids": ids})

    client.add_answer(job_id, "p2b", "p1b", "no match")  # Joining overrides this.
    regroup("join", "p1a", "p2a")
    joined = download_clusters(client, job_id)
    assert joined - before == {frozenset({"p1a", "p1b", "p2a", "p2b"})}
    assert client.get_job(job_id)["summary"]["clusters"] == len(before) - 1
    reversal = regroup("split", "p1a")
    assert frozenset({"p1a"}) in download_clusters(client, job_id)
    client.send_request("PATCH", f"/jobs/{job_id}/answers", reversal)
    assert download_clusters(client, job_id) == joined
    regroup("split", "p2a", "p2b")
    assert download_clusters(client, job_id) == before
    for action, ids, message in [
        ("split", ["p1a", "p1b"], "some but not all"),
        ("join", ["p1a", "p1b"], "already in one cluster"),
        ("join", ["p1a", "nobody"], "no record with the id 'nobody'"),
    ]:
        with pytest.raises(ApiError, match=message):
            regroup(action, *ids)


def test_removing_answers_after_learning_restores_the_model(client):
    job_id = client.wait_for_job(client.submit(RECORDS[0::2], RECORDS[1::2])["id"])["id"]
    original = {name: client.download(job_id, name) for name in ("scores.csv", "model.json")}
    links = parse_pairs(client.download(job_id))
    wrong_answers = [(*pair, "no match") for pair in sorted(links)[:12]]
    client.change_answers(job_id, wrong_answers)
    answered_links = parse_pairs(client.download(job_id))
    client.send_request("POST", f"/jobs/{job_id}/learn")
    learning, learned_links = client.wait_for_job(job_id)["learning"], parse_pairs(client.download(job_id))
    added, removed = learned_links - answered_links, answered_links - learned_links
    assert learning == {"answers": 12, "added": len(added), "removed": len(removed)}
    listed = client.send_request("GET", f"/jobs/{job_id}/answers?q={wrong_answers[0][1]}")["answers"]
    assert [(answer["left"]["id"], answer["right"]["id"], answer["label"]) for answer in listed] == wrong_answers[:1]

    client.change_answers(job_id, [(left_id, right_id, None) for left_id, right_id, _ in wrong_answers])
    assert client.wait_for_job(job_id)["answers"] == 0
    assert {name: client.download(job_id, name) for name in original} == original


def test_key_column_header_row_and_threshold_are_job_options(client, tmp_path):
    lines = [f"{number},K{record['id']},{','.join(list(record.values())[1:])}" for number, record in enumerate(RECORDS)]
    for name, rows in (("left.csv", lines[0::2]), ("right.csv", lines[1::2])):
        header = f"line,{name[:-4]} ref,first_name,surname,dob,city"
        (tmp_path / name).write_text("\n".join(["a,b,c,d,e,f", header, *rows]))
    options = {"id": "left ref=right ref", "header_row": 2, "fields": {"line": "ignore"}}
    job_id = client.wait_for_job(client.submit(tmp_path / "left.csv", tmp_path / "right.csv", **options)["id"])["id"]
    assert ("Kp3a", "Kp3b") in parse_pairs(client.download(job_id))
    probabilities = sorted(float(row["probability"]) for row in parse_csv(client.download(job_id, "scores.csv")))
    threshold = (probabilities[-100] + probabilities[-200]) / 2
    client.change(job_id, threshold=threshold)
    assert client.wait_for_job(job_id)["summary"]["links"] == sum(value > threshold for value in probabilities) < 300


def test_same_file_is_not_added_twice(client):
    names = [f"{record['first_name']} {record['surname']}" for record in RECORDS]
    job_id = client.wait_for_job(client.submit(names[:400])["id"])["id"]
    client.wait_for_job(client.add_records(job_id, names[400:410])["id"])
    with pytest.raises(ApiError, match="already has the records"):
        client.add_records(job_id, names[400:410])
    assert client.get_job(job_id)["records"] == [410]


def test_several_files_are_deduplicated_together_and_downloads_equal_library_output(client, tmp_path):
    paths = [
        write_csv(tmp_path / f"{name}.csv", [RECORDS[0], *(record.values() for record in records)])
        for name, records in (("a", RECORDS[0:400:2]), ("b", RECORDS[1:400:2]), ("c", RECORDS[390:]))
    ]
    job_id = client.wait_for_job(client.submit(paths[:2])["id"])["id"]
    outputs = {name: tmp_path / f"{name}.csv" for name in ("annotated", "merged")}
    frugalink.dedupe(*paths[:2], **outputs, project=ProjectConfig())
    assert [client.download(job_id, path.name) for path in outputs.values()] == [
        *map(Path.read_bytes, outputs.values())
    ]

    client.wait_for_job(client.add_records(job_id, paths[2])["id"])
    assert list_all_rows(client, job_id, q="c.csv:p199a")[0][:2] == ("a.csv:p199a", "b.csv:p199b")
    sheets = pl.read_excel(client.download(job_id, "results.xlsx"), sheet_id=0)
    assert list(sheets) == ["annotated", "merged", "clusters", "crosswalk"]
    assert len(sheets["merged"]) == client.get_job(job_id)["summary"]["clusters"] == 300
    assert len(sheets["crosswalk"].filter(change="new")) == 100
    with pytest.raises(ApiError, match="the job already has"):
        client.add_records(job_id, paths[2])
    with pytest.raises(ApiError, match="There is no file"):
        client.download(job_id, "unmatched.csv")
