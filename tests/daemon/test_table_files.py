from frugalink.daemon.worker.table_files import read_rows, write_rows
from frugalink.records.reader import read_table


def make_table(names):
    return read_table([{"id": f"r{index}", "name": name} for index, name in enumerate(names)], "records")


def test_only_committed_additions_are_read(tmp_path):
    stem = tmp_path / "left"
    write_rows(stem, make_table("abx"), 0)  # The first release rewrote this file before it committed an addition.
    write_rows(stem, make_table("abyz"), 2)
    assert read_rows(stem, "records", 2).columns["name"].to_list() == ["a", "b"]
    for names, first_row in (("abc", 2), ("abc", 3), ("abcdefghijk", 3), ("abcdefghijkl", 11)):
        write_rows(stem, expected := make_table(names), first_row)
        actual = read_rows(stem, "records", len(names))
        assert actual.ids.equals(expected.ids) and actual.columns.equals(expected.columns)
        assert actual.original_columns.equals(expected.original_columns)
        assert actual.row_numbers.to_list() == expected.row_numbers.to_list()
