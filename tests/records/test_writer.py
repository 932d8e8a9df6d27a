import csv
import io
import os

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.errors import InputError
from frugalink.records.reader import read_table
from frugalink.records.writer import check_writable, to_csv_bytes, write_atomically, write_table


def test_to_csv_bytes_escapes_formulas():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\tx"]
    frame = pl.DataFrame({"=head": [*cells, "-5", "a=b"], "score": -1.5})
    rows = list(csv.reader(io.StringIO(to_csv_bytes(frame).decode())))
    assert [row[0] for row in rows] == ["'=head", *(f"'{cell}" for cell in cells), "-5", "a=b"]
    assert rows[1][1] == "-1.5"


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text("'=+-@07aé,;\" \n", max_size=4).map(str.strip).filter(bool), min_size=1, unique=True),
    st.sampled_from(["csv", "tsv", "jsonl", "json", "parquet"]),
)
def test_ids_round_trip_in_every_format(tmp_path_factory, ids, suffix):
    path = tmp_path_factory.getbasetemp() / f"ids.{suffix}"
    write_table(path, pl.DataFrame({"id": ids, "cluster": "c"}))
    assert read_table(path).ids.to_list() == ids


def test_failed_write_keeps_old_file_and_removes_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "links.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_write_atomically_preserves_symlink_and_permissions(tmp_path):
    path, link = tmp_path / "private.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a directory"), ("missing/a.csv", "does not exist"), ("a.xls", r"Use \.xlsx")]
)
def test_check_writable_rejects_invalid_paths(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name)
