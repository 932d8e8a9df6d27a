"""Copies of a store, read-only stores, and outputs that would destroy a file."""

import gzip
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from frugalink.api import store as store_api
from frugalink.cache import Store
from frugalink.engine.scheduler import Provider, ScheduledRequest, Scheduler
from frugalink.errors import InputError, StoreError
from frugalink.output_paths import check_output_path


async def fetch():
    return "response"


REQUESTS = [ScheduledRequest(Provider("api"), str(index), fetch) for index in range(20)]


@pytest.fixture
async def open_store(tmp_path):
    """A store that is still open, as after a crash: its last commits are only in the write-ahead log."""
    with Store(tmp_path / "store") as store:
        await Scheduler(store, "job", 99).send_requests(REQUESTS[:10])
        store.key_value_store.checkpoint()
        await Scheduler(store, "job", 99).send_requests(REQUESTS)
        yield store


def test_database_file_is_complete_after_close(open_store, tmp_path):
    with closing(sqlite3.connect(open_store.path / "cache.db")) as other_connection:
        other_connection.execute("SELECT * FROM Settings").fetchall()
        open_store.close()
        (tmp_path / "copy").mkdir()
        shutil.copy(open_store.path / "cache.db", tmp_path / "copy")
    assert store_api.show(tmp_path / "copy").providers[0].results == 20
    assert store_api.verify(tmp_path / "copy") == []


def test_lost_write_ahead_log_is_detected(open_store, tmp_path):
    directory = shutil.copytree(open_store.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    os.truncate(directory / "cache.db-wal", 0)
    with pytest.raises(StoreError, match="lost its last"):
        store_api.verify(directory)
    with Store(directory) as store, pytest.raises(StoreError, match="lost its last"):
        Scheduler(store, "job", 99)
    store_api.verify(directory, repair=True)
    assert (store_api.verify(directory), store_api.show(directory).providers[0].results) == ([], 10)


def test_deleting_database_starts_new_store(open_store, tmp_path):
    directory = shutil.copytree(open_store.path, tmp_path / "copy", ignore=shutil.ignore_patterns("cache.db*"))
    Store(directory).close()
    assert store_api.verify(directory) == []


@pytest.mark.parametrize("state", ["closed", "with log", "with log and shared memory"])
async def test_read_only_store_replays_and_refuses_to_spend(open_store, tmp_path, monkeypatch, state):
    if state == "closed":
        open_store.close()
    ignored = shutil.ignore_patterns("*-shm" if state == "with log" else "")
    directory = shutil.copytree(open_store.path, tmp_path / "copy", ignore=ignored)
    file_names = sorted(path.name for path in directory.iterdir())
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # File modes do not restrict root.
    with Store(directory) as store:
        outcomes = await Scheduler(store, "job", 99, replay=True).send_requests(REQUESTS)
        assert [outcome.value for outcome in outcomes] == ["response"] * 20
        with pytest.raises(StoreError, match=r"read-only store allows only --replay") as error:
            Scheduler(store, "job", 99)
    assert "disk" not in str(error.value).replace(str(directory), "")
    assert store_api.verify(directory) == []
    assert store_api.export_to(tmp_path / "export.jsonl.gz", directory)["results"] == 20
    assert sorted(path.name for path in directory.iterdir()) == file_names


def test_corrupt_database_is_not_blamed_on_full_disk(open_store):
    open_store.close()
    os.truncate(open_store.path / "cache.db", 5000)
    with pytest.raises(StoreError, match=r"is corrupt: restore it from a backup, .* new store\.$"):
        store_api.verify(open_store.path)


@pytest.mark.parametrize("name", ["store/cache.db", "store/links.csv", "store/leases/links.csv", "link/cache.db-wal"])
def test_output_inside_store_is_refused(open_store, tmp_path, name):
    (tmp_path / "link").symlink_to(open_store.path)
    with pytest.raises(InputError, match="inside the store"):
        check_output_path(tmp_path / name)


def test_output_inside_future_store_is_refused_but_not_beside_foreign_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cache.db")) as connection:
        connection.execute("CREATE TABLE other (value)")
    check_output_path(tmp_path / "links.csv", store=tmp_path / "store")
    with pytest.raises(InputError, match="inside the store"):
        check_output_path(tmp_path / "store/cache.db", store=tmp_path / "store")


@pytest.mark.parametrize(
    ("name", "content", "replacing_kind"),
    [
        ("right.csv", b"id,name\n1,a\n", "table"),
        ("right.json", b'[{"name": "a"}]', "table"),
        ("links.out", b"left_id,right_id\n", "table"),
        ("model.json", b'{"format": "frugalink model", "version": 1}', "model"),
        ("evidence.csv", gzip.compress(b'{"format": "frugalink-evidence", "version": 1}', mtime=0), "export"),
        ("report.html", b"<!DOCTYPE html>", "html"),
        ("plot.svg", b'<svg xmlns="">', "image"),
        ("frugalink.toml", b'search = ["a", "b"]\n', None),
        ("notes.md", b"Dear Sir, dear Madam\n", None),
        ("paper.csv", b"%PDF-1.7", None),
        ("backup.gz", gzip.compress(b"id,name\n", mtime=0), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_output_replaces_only_file_of_same_kind(tmp_path, name, content, replacing_kind):
    (path := tmp_path / name).write_bytes(content)
    for kind in ("table", "model", "export", "html", "image"):
        if kind == replacing_kind:
            check_output_path(path, kind)
        else:
            with pytest.raises(InputError, match="would be replaced by"):
                check_output_path(path, kind)


def test_export_replaces_only_an_export(open_store, tmp_path):
    (path := tmp_path / "right.csv").write_text("id,name\n")
    with pytest.raises(InputError, match="is a table"):
        store_api.export_to(path, open_store.path)
    assert path.read_text() == "id,name\n"
    for _ in range(2):
        assert store_api.export_to(tmp_path / "export.jsonl.gz", open_store.path)["results"] == 20
