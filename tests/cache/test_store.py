"""The store and the `frugalink store` commands."""

import gzip
import json
import pickle
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.cache import Store
from frugalink.cache.store import SECONDS_PER_DAY
from frugalink.cli.store import app
from frugalink.connectors import Quota
from frugalink.engine.scheduler import Provider, ScheduledRequest, Scheduler
from frugalink.errors import InputError, StoreError

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(), children, max_size=3),
)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        store.put_value("api", "old", {"n": 1}, time.time() - 40 * SECONDS_PER_DAY)
        store.put_value("api", "new", "x" * 100_000, time.time())
        for entry in ("first", "second", "third"):
            store.append_journal_entry("job", entry)
            store.ledger.record_requests("api", "job", {entry: 2.5}, 1_700_000_000)
        yield store


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("shared_store")) as store:
        yield store


def run_command(store_directory, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--store", str(store_directory)], catch_exceptions=False)


def overwrite_row(store, key_pattern, value, mode=1):
    with closing(sqlite3.connect(store.path / "cache.db")) as connection, connection:
        statement = "UPDATE Cache SET value = ?, mode = ? WHERE key LIKE ?"
        assert connection.execute(statement, (value, mode, key_pattern)).rowcount == 1


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text(st.sampled_from("a\x1f \x00é東")), JSON_VALUES)
def test_store_round_trips_any_key_and_value(shared_store, key, value):
    shared_store.put_value("api", key, value, 0)
    assert shared_store.get_value("api", key) == value
    assert key in shared_store.list_keys("api")
    assert shared_store.list_keys("ap") == shared_store.list_keys("api2") == []


def test_journal_preserves_order_across_scan_pages(store):
    with store.transaction():
        for index in range(2100):
            store.append_journal_entry("long", index)
    assert store.read_journal("long") == list(range(2100))


def test_store_keeps_large_values_in_database(store):
    assert {path.name.partition("-")[0] for path in store.path.iterdir()} == {"cache.db", "commits"}


def test_store_never_unpickles(store, tmp_path):
    class PicklePayload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    overwrite_row(store, "result%old", pickle.dumps(PicklePayload()), mode=4)
    with pytest.raises(StoreError, match="corrupt"):
        store.get_value("api", "old")
    assert not (tmp_path / "unpickled").exists()


def test_verify_reports_and_removes_only_corrupt_result(store):
    overwrite_row(store, "result%old", b'1234[0,{"n":2}]')
    with pytest.raises(StoreError, match=r"api / old.*verify --repair"):
        store.get_value("api", "old")
    result = run_command(store.path, "verify")
    assert (result.exit_code, result.output.splitlines()[0]) == (1, "Corrupt: result / api / old")
    assert run_command(store.path, "verify", "--repair").exit_code == run_command(store.path, "verify").exit_code == 0
    assert (store.list_keys("api"), len(store.read_journal("job"))) == (["new"], 3)


def test_repair_refunds_no_budget_or_quota(store):
    for key_pattern in ("spent%", "journal%1", "version%"):
        overwrite_row(store, key_pattern, b"")
    run_command(store.path, "verify", "--repair")
    assert (store.get_spent("job"), store.read_journal("job")) == (7.5, ["first"])
    overwrite_row(store, "ledger%3", b"")
    run_command(store.path, "verify", "--repair")
    assert (store.get_spent("job"), store.ledger.count_requests("api")) == (7.5, 3)


def test_store_reports_why_it_cannot_be_opened(store, tmp_path):
    store.key_value_store.set_value(("version", "2"), None)
    (tmp_path / "invalid").mkdir()
    (tmp_path / "invalid/cache.db").write_text("not a database" * 100)
    messages = {store.path: "unsupported format version 2", "invalid": "not a database", "invalid/cache.db": "exists"}
    for directory, message in messages.items():
        with pytest.raises(StoreError, match=message):
            Store(tmp_path / directory)
    with pytest.raises(InputError, match="no store"):
        run_command(tmp_path / "absent", "show")


def test_results_expire_only_by_max_age_or_prune(store):
    assert store.list_keys("api") == ["new", "old"]
    with Store(store.path, max_age_days=30) as expiring_store:
        assert (expiring_store.list_keys("api"), expiring_store.get_value("api", "old")) == (["new"], None)
    assert "deleted: 0" in run_command(store.path, "prune", "--older-than", 30, "--provider", "other").output
    assert "deleted: 1" in run_command(store.path, "prune", "--older-than", 30).output
    assert (store.list_keys("api"), store.get_spent("job")) == (["new"], 7.5)


async def test_show_reports_spending_and_remaining_quota(store):
    async def fetch():
        return 1

    provider = Provider("api", 4, quotas=(Quota(10),))
    await Scheduler(store, "today", 9).send_requests([ScheduledRequest(provider, "a", fetch)])
    status = json.loads(run_command(store.path, "--json").output)
    assert list(status) == ["path", "providers", "spending"]
    assert list(status["providers"][0]) == ["name", "results", "requests", "quota_left", "resets_at"]
    assert status["spending"][0] == {"day": "2023-11-14", "provider": "api", "job": "job", "requests": 3, "cost": 7.5}
    assert (status["spending"][1]["job"], status["spending"][1]["cost"]) == ("today", 4)
    lines = [line.split() for line in run_command(store.path, "show").output.splitlines()]
    assert lines[3][:4] == ["api", "3", "4", "9"]


def test_export_includes_results_and_jobs_but_not_ledger(store, tmp_path):
    export_path = tmp_path / "evidence.jsonl.gz"
    run_command(store.path, "export", export_path)
    with Store(tmp_path / "target") as target:
        target.append_journal_entry("job", "first")
        target.put_value("api", "new", "local", 5)
        assert "New results: 1. Jobs: 1. Already present: 1" in run_command(target.path, "import", export_path).output
        assert "New results: 0. Jobs: 0. Already present: 3" in run_command(target.path, "import", export_path).output
        assert target.get_entry("api", "old") == store.get_entry("api", "old")
        assert target.get_value("api", "new") == "local"
        assert (target.read_journal("job"), target.get_spent("job")) == (store.read_journal("job"), 7.5)
        assert not list(target.ledger.iter_entries())


@pytest.mark.parametrize(
    ("corrupt_export", "message"),
    [
        (lambda data: gzip.compress(data)[:-20], "ended before"),
        (lambda data: gzip.compress(data.rpartition(b'{"end')[0]), "truncated"),
        (lambda data: gzip.compress(data.replace(b'"version": 1', b'"version": 2')), "unsupported format version 2"),
        (lambda data: gzip.compress(data.replace(b'"key": "old"', b'"key": 7')), "line 4"),
        (lambda data: gzip.compress(data.replace(b'"spent": 7.5', b'"spent": -7.5')), "line 2"),
        (lambda data: gzip.compress(b"[]"), "not a frugalink-evidence header"),
        (pickle.dumps, "Not a gzipped file"),
    ],
)
def test_import_of_invalid_export_adds_nothing(store, tmp_path, corrupt_export, message):
    export_path = tmp_path / "evidence.jsonl.gz"
    run_command(store.path, "export", export_path)
    export_path.write_bytes(corrupt_export(gzip.decompress(export_path.read_bytes())))
    with pytest.raises(InputError, match=message):
        run_command(tmp_path / "target", "import", export_path)
    with Store(tmp_path / "target") as target:
        assert target.list_keys("api") == target.read_journal("job") == []
