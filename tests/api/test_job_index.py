"""The oracle of each incremental result is a full run with the same model."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import frugalink
from benchmarks.synthetic_people import write_people
from frugalink import InputError, JobIndex
from frugalink.cli import app
from frugalink.engine.matcher import blocking_index, index_directory
from tests.abbreviation_dataset import TEST_ALIASES, get_links, make_datasets


def list_groups(clusters):
    return {frozenset(ids) for ids in clusters.group_by("cluster").agg("id")["id"].to_list()}


def get_cluster_ids(index):
    return dict(index.clusters.iter_rows())


def copy_record(people, row, **changes):
    return people.row(row, named=True) | changes


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    write_people(directory := tmp_path_factory.mktemp("people"), 1000, seed=1)
    return pl.read_csv(directory / "records.csv", infer_schema=False)


@pytest.fixture(scope="module")
def initial_job(people, tmp_path_factory):
    path = tmp_path_factory.mktemp("job") / "index"
    return frugalink.dedupe(people[:950], index=path), path


@pytest.fixture
def index_path(initial_job, tmp_path):
    return shutil.copytree(initial_job[1], tmp_path / "index [1]")


@pytest.fixture(scope="module")
def alias_model():
    return frugalink.link(*make_datasets(TEST_ALIASES)).model


def test_added_records_get_the_scores_and_clusters_of_a_full_run(people, initial_job, index_path):
    initial, index = initial_job[0], JobIndex(index_path)
    assert index.clusters.equals(initial.clusters)
    changes = pl.concat(JobIndex(index_path).add(people[start:stop]) for start, stop in ((950, 980), (980, 990)))
    index.add(people[990:])  # This object has not seen the other two additions.

    full, index = frugalink.dedupe(people, model=initial.model), JobIndex(index_path)
    assert len(list_groups(index.clusters) - list_groups(full.clusters)) <= 2
    assert changes.filter(pl.col("previous_cluster").is_null())["id"].to_list() == people["id"][950:990].to_list()
    assert (index.clusters["cluster"][:950] != initial.clusters["cluster"]).sum() <= 5
    actual, expected = (
        {
            key: log_odds
            for key, log_odds in zip(scores.row_keys.tolist(), scores.log_odds.tolist(), strict=True)
            if key % 2**32 >= 990 and log_odds > 0
        }
        for scores in (index._job.scores, full.state.problem.scorer.export_score_cache())
    )
    assert len(expected) > 10 and actual == pytest.approx(expected, abs=1e-5)
    assert len(json.loads((index_path / "index.json").read_text())["index"]["segments"]) == 2


def test_match_predicts_the_cluster_and_stores_nothing(people, initial_job, index_path):
    index, files = JobIndex(index_path), sorted(index_path.iterdir())
    full = frugalink.dedupe(people[:955], model=initial_job[0].model).clusters
    for row in range(950, 955):
        candidates = index.match(people.row(row, named=True))
        peers = set(full[:950].filter(cluster=full["cluster"][row])["id"])
        assert set(index.clusters.join(candidates.filter("is_match"), "cluster")["id"]) == peers
    assert candidates.columns[:5] == ["id", "cluster", "probability", "is_match", "first_name"]
    assert index.match({"Surname": "qqqqq"}).is_empty()
    assert index.match(copy_record(people, 0), limit=1)["cluster"].item() == index.clusters["cluster"][0]
    assert sorted(index_path.iterdir()) == files and index.record_counts == [950]


@pytest.mark.parametrize("max_scanned_count", [3000, 0])
def test_match_in_linkage_gives_the_probability_of_a_full_run(alias_model, tmp_path, monkeypatch, max_scanned_count):
    """Abbreviations need the substring frequencies of both datasets and, in a large one, the index of initials."""
    monkeypatch.setattr(blocking_index, "MAX_SCANNED_NAME_COUNT", max_scanned_count)
    aliases = [("SVG", "Scalable Vector Graphics"), ("BoE", "Bank of England")]
    left, right = make_datasets({*TEST_ALIASES, *aliases})
    left = [record for record in left if record["id"] not in dict(aliases)]
    frugalink.link(left, right, model=alias_model, index=tmp_path)
    index = JobIndex(tmp_path)
    for short, long in aliases:
        best = index.match(short).row(0, named=True)
        full = frugalink.link([*left, {"id": short, "name": short}], right, model=alias_model)
        assert (best["id"], best["is_match"]) == (long, True)
        expected = full.scores.filter(left_id=short, right_id=long)["probability"].item()
        assert best["probability"] == pytest.approx(expected, abs=0.02)
    short, long = full.links.sort("probability").select("left_id", "right_id").row(-1)
    assert short not in dict(aliases) and index.match(long, side="right")["id"][0] == short


def test_adding_to_both_datasets_gives_the_links_of_a_full_run(people, tmp_path):
    left, right = people[:400], pl.concat([people[400:], people[400:420].with_columns(id="copy" + pl.col("id"))])
    right = right.reverse()
    initial = frugalink.link(left[:380], right[:590], index=tmp_path)
    index = JobIndex(tmp_path)
    assert index.links.equals(initial.links.select("left_id", "right_id", "probability"))
    changes = pl.concat([index.add(right[590:], side="right"), index.add(left[380:])])
    full = frugalink.link(left, right, model=initial.model)
    expected = get_links(full)
    # Earlier pairs keep their scores, whereas a full run weighs them by slightly different term frequencies.
    borderline = set(full.scores.filter(pl.col("probability").is_between(0.4, 0.6))[:, :2].rows())
    assert len(expected - get_links(initial)) > 20 and get_links(JobIndex(tmp_path)) ^ expected <= borderline
    added, removed = (set(changes.filter(change=change)[:, :2].rows()) for change in ("added", "removed"))
    assert (get_links(initial) | added) - removed == get_links(index)
    left_id, right_id = min(pair for pair in expected - borderline if pair[1].startswith("copy"))
    matches = index.match(left.filter(id=left_id).row(0, named=True), limit=20).filter("is_match")["id"]
    assert {right_id, right_id.removeprefix("copy")} <= set(matches)


def test_answers_rules_and_duplicate_free_files_still_apply(people, initial_job, tmp_path):
    clusters = initial_job[0].clusters
    first, second = clusters.filter(pl.len().over("cluster") == 2).sort("cluster")["id"][:2]
    records = people[:950].with_columns(account=pl.format("A{}", pl.int_range(pl.len())), region=pl.lit("north"))
    rules = {"always_link": ["account"], "must_not_conflict": ["region"]}
    frugalink.dedupe(records, model=initial_job[0].model, answers=[(first, second, "no")], rules=rules, index=tmp_path)
    index, row = JobIndex(tmp_path), records["id"].index_of(first)
    index.add(
        [
            copy_record(records, row, id="near", account=None, occupation="other"),
            copy_record(records, 5, id="conflict", account=None, region="south"),
            dict.fromkeys(records.columns) | {"id": "same account", "first_name": "zzz", "account": "A7"},
        ]
    )
    cluster_ids = get_cluster_ids(index)
    assert cluster_ids[first] != cluster_ids[second] and cluster_ids["near"] in (
        cluster_ids[first],
        cluster_ids[second],
    )
    assert cluster_ids["conflict"] == "conflict" and cluster_ids["same account"] == cluster_ids[records["id"][7]]

    paths = [tmp_path.with_name(name) for name in ("a.csv", "b.csv")]
    people[:500].write_csv(paths[0])
    people[500:950].write_csv(paths[1])
    frugalink.dedupe(*paths, model=initial_job[0].model, duplicate_free=paths[0], index=tmp_path)
    (index := JobIndex(tmp_path)).add(people[950:])
    assert index.clusters["cluster"][:500].is_unique().all() and not index.clusters["cluster"].is_unique().all()


def test_stored_evidence_applies_when_records_are_resolved_again(link, tmp_path):
    result, job = link(budget=60, index=tmp_path / "index"), JobIndex(tmp_path / "index")._job
    state = job._resolve_records(np.arange(len(job.datasets), dtype=np.int32), None)[0]
    assert get_links(frugalink.Result(state)) == get_links(result) != get_links(link(search=None))


def test_row_numbers_continue_and_an_outgrown_index_is_rebuilt(people, initial_job, tmp_path):
    records, model = people.drop("id"), initial_job[0].model
    frugalink.dedupe(records[:100], model=model, index=tmp_path)
    JobIndex(tmp_path).add(records[100:300])
    assert JobIndex(tmp_path).add(records[:0]).is_empty()
    records[300:310].write_csv(path := tmp_path.with_name("keyless.csv"))
    JobIndex(tmp_path).add(path)
    with pytest.raises(InputError, match="already added"):
        JobIndex(tmp_path).add(path)
    clusters = JobIndex(tmp_path).clusters
    assert clusters["id"].to_list() == [str(number) for number in range(1, 311)]
    assert len(list_groups(clusters) - list_groups(frugalink.dedupe(records[:310], model=model).clusters)) <= 2
    assert json.loads((tmp_path / "index.json").read_text())["index"]["initial_record_count"] == 300


def test_concurrent_additions_lose_no_record(people, index_path):
    with ThreadPoolExecutor() as executor:
        list(executor.map(lambda row: JobIndex(index_path).add(people[row : row + 1]), range(950, 953)))
    assert set(JobIndex(index_path).clusters["id"]) == set(people["id"][:953])


def test_interrupted_addition_leaves_the_previous_index(people, index_path, monkeypatch):
    def fail_write(path, data):
        raise OSError("No space left on device")

    index = JobIndex(index_path)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(index_directory, "write_atomically", fail_write)
        index.add(people[950:])
    assert index.record_counts == JobIndex(index_path).record_counts == [950]
    index.add(people[950:])
    manifest = (index_path / "index.json").read_text()
    assert [path.name for path in index_path.iterdir() if path.name not in manifest] == ["index.json"]


def test_keys_of_another_library_version_are_rebuilt(people, index_path):
    record, manifest_path = copy_record(people, 0, occupation="other"), index_path / "index.json"
    expected, manifest = JobIndex(index_path).match(record), json.loads(manifest_path.read_text())
    entries_path = index_path / manifest["index"]["segments"][0]["entries"]
    np.save(entries_path, np.zeros_like(np.load(entries_path)))
    assert JobIndex(index_path).match(record).is_empty()
    manifest["index"]["key_version"] = "polars 0.1"
    manifest_path.write_text(json.dumps(manifest))
    assert len(expected) and JobIndex(index_path).match(record).equals(expected)
    assert "polars 0.1" not in manifest_path.read_text()


def test_invalid_input_is_rejected_and_changes_nothing(people, index_path, tmp_path):
    index = JobIndex(index_path)
    (tmp_path / "notes.txt").write_text("keep")
    for call, message in (
        (lambda: index.add(people[940:]), "already has 10 of these ids"),
        (lambda: index.add(people[950:].drop("dob")), "'dob' is missing"),
        (lambda: index.add(people[950:].drop("id")), "id"),
        (lambda: index.add(people[950:], side="right"), "side must be 'left'"),
        (lambda: index.match({"surnam": "x"}), "no column 'surnam'"),
        (lambda: index.match(["x"]), "dict or a string"),
        (lambda: index.links, "clusters, not links"),
        (lambda: JobIndex(tmp_path / "absent"), "not a frugalink index"),
        (lambda: frugalink.dedupe(people, index=tmp_path), "exists and is not a frugalink index"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert JobIndex(index_path).record_counts == [950]
    next(index_path.glob("*.entries.npy")).write_bytes(b"truncated")
    with pytest.raises(InputError, match="is corrupt"):
        JobIndex(index_path)
    (index_path / "index.json").write_text(json.dumps({"format": "frugalink index", "version": 2}))
    with pytest.raises(InputError, match="unsupported format version 2"):
        JobIndex(index_path)


def test_add_command_writes_all_clusters_and_the_changes(people, initial_job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people[:950].write_csv("initial.csv")
    people[950:].write_csv("new.csv")
    initial_job[0].model.save("model.json")
    for line in ("dedupe initial.csv --model model.json --index job", "add job new.csv --out all.csv --changes c.csv"):
        outcome = CliRunner().invoke(app, line, catch_exceptions=False)
    assert "Records added: 50." in outcome.output and "The index has 1,000 records." in outcome.output
    assert pl.read_csv("all.csv").equals(JobIndex("job").clusters)
    assert set(people["id"][950:]) <= set(pl.read_csv("c.csv")["id"])
