import csv
import datetime
import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.errors import InputError
from frugalink.records import delimited, format_dispatch, json_records, raw_table
from frugalink.records.reader import read_table
from tests.records.workbook_files import write_workbook

CSV = 'id,name,city\n007,José Müller,Zürich\n008,"Smith, John",NA\n009,Renée Dupont,\n'
GRID = list(csv.reader(io.StringIO(CSV)))
ROWS = [("007", "José Müller", "Zürich"), ("008", "Smith, John", "NA"), ("009", "Renée Dupont", None)]
DICTS = [dict(zip(GRID[0], row, strict=True)) for row in ROWS]


def get_rows(table):
    return [(id_, *row) for id_, row in zip(table.ids, table.columns.rows(), strict=True)]


def join_grid(separator):
    return "".join(separator.join(row) + "\n" for row in GRID)


def make_zip(name, content=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="records.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return write_and_read


FILE_VARIANTS = {
    "plain.csv": CSV,
    "windows.CSV": CSV.replace("\n", "\r\n").encode("cp1252"),
    "bom.csv": CSV.encode("utf-8-sig"),
    "old mac.csv": CSV.replace("\n", "\r"),
    "unicode text.txt": join_grid("\t").encode("utf-16"),
    "tabs.tsv": join_grid("\t"),
    "semicolons.csv": join_grid(";"),
    "pipes.txt": join_grid("|"),
    "sep declaration.csv": "sep=;\n" + join_grid(";"),
    "title.csv": "Customers,,\n,,\n" + CSV,
    "comments.csv": "# Exported: 2020-03-23\n" + CSV,
    "two headers.csv": "Who,,Where\n" + CSV,
    "empty rows.csv": CSV.replace("\n008", "\n\n,,\n008") + "\n\n",
    "trailing separator.csv": CSV.replace("\n", ",\n"),
    "spaces.csv": CSV.replace(',"', ', "').replace("id,", " ID ,").replace("Zürich", " Zürich "),
    "total.csv": CSV + "Total,,3\n",
    "concatenated.csv": CSV.replace("009", "id,name,city\n009"),
    "json without extension": json.dumps(DICTS),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "invisible characters.csv": CSV.replace("José ", "José\xa0").replace("Dupont,", "Dupont\0,#N/A"),
    "pandas [1].csv": pd.DataFrame(DICTS).to_csv(),
    "compressed.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "lines.jsonl": "\n".join(map(json.dumps, DICTS)) + "\n\n",
    "lines.json": "\n".join(map(json.dumps, DICTS)),
    "array.json": json.dumps(DICTS, indent=2),
    "wrapped.json": json.dumps({"count": 3, "data": DICTS}),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_give_same_table(read_content, name):
    table = read_content(FILE_VARIANTS[name], name)
    assert table.columns.columns == ["name", "city"]
    assert get_rows(table) == ROWS


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Roda 👨‍🔬 ✅ Zürich", "utf-8"),
        ("é charset=latin1", "utf-8"),
        ("A+B-C ~{ab~}", "utf-8"),
        ("Peña O’Brien Søren", "cp1252"),
        ("Иванов Иван Петрович", "cp1251"),
        ("株式会社トヨタ自動車", "cp932"),
    ],
)
def test_encoding_is_detected(read_content, name, encoding):
    assert get_rows(read_content(f"id,name\n1,{name}\n".encode(encoding))) == [("1", name)]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("IBM\nSmith, John\nNA\n", "a.txt"),
        ("Name\r\nIBM\r\nSmith, John\r\nNA", "a.txt"),
        ('company\nIBM\n"Smith, John"\nNA\n', "a.csv"),
        ("company\nIBM\nSmith, John\nNA\n", "a.csv"),
        ('Yearly report\n\nname\nIBM\n"Smith, John"\nNA\n', "a.csv"),
    ],
)
def test_single_column_file_gets_generated_ids(read_content, content, name):
    assert get_rows(read_content(content, name)) == [("1", "IBM"), ("2", "Smith, John"), ("3", "NA")]


def test_single_column_without_header_keeps_first_record(read_content):
    assert get_rows(read_content("IBM\nNASA\n")) == [("1", "IBM"), ("2", "NASA")]
    assert get_rows(read_content("Acme Ltd\nBolt\n")) == [("1", "Acme Ltd"), ("2", "Bolt")]


def test_single_column_is_not_split_at_separators(read_content):
    assert get_rows(read_content("synonyms\na; b\nc; d\n")) == [("1", "a; b"), ("2", "c; d")]
    assert get_rows(read_content("Doe, Jo\nRoe, Al\n", "a.txt")) == [("1", "Doe, Jo"), ("2", "Roe, Al")]


def test_generated_ids_count_empty_rows(read_content):
    assert get_rows(read_content("a\n\nb\n", "a.txt")) == [("1", "a"), ("3", "b")]
    assert get_rows(read_table(["a", " ", None, "b"])) == [("1", "a"), ("2", None), ("3", None), ("4", "b")]


def test_unescaped_quotes_are_read_as_text(read_content):
    assert get_rows(read_content('id,name\n1,5" disk\n2,7" disk\n3,"Big" Al\n')) == [
        ("1", '5" disk'),
        ("2", '7" disk'),
        ("3", "Big Al"),
    ]


def test_workbook_skips_notes_and_converts_typed_cells(tmp_path):
    assert (
        get_rows(read_table(write_workbook(tmp_path / "a.xlsx", Notes=[["By Al"]], Data=[["Title"], [], *GRID])))
        == ROWS
    )
    typed_grid = [["id", "born", "phone"], [7, datetime.date(1980, 3, 14), 447911123456]]
    assert get_rows(read_table(write_workbook(tmp_path / "b.xlsx", Data=typed_grid))) == [
        ("7", "1980-03-14", "447911123456")
    ]


def test_workbook_with_multiple_tables_requires_sheet_name(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Old=GRID[:2], New=GRID)
    with pytest.raises(InputError, match=r"several sheets: Old, New.*a\.xlsx#Old"):
        read_table(path)
    assert get_rows(read_table(f"{path}#New")) == ROWS
    with pytest.raises(InputError, match="no such sheet"):
        read_table(f"{path}#Newer")


def test_workbook_errors_use_displayed_row_numbers(tmp_path):
    with pytest.raises(InputError, match=r"row 7: the id '007' is a duplicate of the one in row 4"):
        read_table(write_workbook(tmp_path / "a.xlsx", Data=[[], [], *GRID, GRID[1]]), id_column="id")


def test_workbook_rejects_distant_value_but_accepts_distant_format(tmp_path):
    for name, distant_value in (("format.xlsx", None), ("stray.xlsx", "x")):
        with xlsxwriter.Workbook(tmp_path / name) as workbook:
            worksheet = workbook.add_worksheet()
            worksheet.write_column(0, 0, ["name", "Al"])
            worksheet.write("XFD20000", distant_value, workbook.add_format({"bold": True}))
    assert get_rows(read_table(tmp_path / "format.xlsx")) == [("1", "Al")]
    with pytest.raises(InputError, match="stray cells"):
        read_table(tmp_path / "stray.xlsx")


def test_hive_partition_column_is_read(tmp_path):
    pl.DataFrame(DICTS).to_pandas().to_parquet(tmp_path, partition_cols=["name"])
    assert sorted(get_rows(read_table(tmp_path))) == [(id_, city, name) for id_, name, city in ROWS]


def test_parquet_parts_are_read_in_numeric_order(tmp_path):
    frame = pl.DataFrame(DICTS)
    frame[:2].write_parquet(tmp_path / "part.2.parquet")
    frame[2:].write_parquet(tmp_path / "part.10.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert get_rows(read_table(tmp_path / "part.2.parquet")) == ROWS[:2]
    assert get_rows(read_table(tmp_path)) == ROWS


@pytest.mark.parametrize(
    "source",
    [DICTS, pl.DataFrame(DICTS), pl.LazyFrame(DICTS), pd.DataFrame(DICTS), pd.DataFrame(DICTS).set_index("id")],
)
def test_data_frames_and_lists_give_same_table(source):
    assert get_rows(read_table(source)) == ROWS


@pytest.mark.parametrize("container_type", [list, pl.DataFrame, pd.DataFrame])
def test_typed_cells_convert_to_same_text_from_any_source(container_type):
    records = [
        {"Id": 1, "n": 7.0, "day": datetime.datetime(2020, 1, 2), "aliases": ["a", "b"], "yes": True},
        {"Id": 2, "n": np.nan, "day": None, "aliases": [], "yes": False},
    ]
    assert get_rows(read_table(container_type(records))) == [
        ("1", "7", "2020-01-02", "a; b", "true"),
        ("2", None, None, None, "false"),
    ]


def test_json_preserves_long_numbers_and_drops_lone_surrogates(read_content):
    table = read_content('{"id": 12345678901234567890123, "name": "Al\\ud83d"}', "a.jsonl")
    assert get_rows(table) == [("12345678901234567890123", "Al")]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CSV + "010,Doe, Jo,Bern\n", "a.csv", "row 5: the row has more cells than the header"),
        (
            "id,name\n" + "".join(f"{index},a\n" for index in range(99)) + "x,b,c\n",
            "a.csv",
            "row 101: the row has more cells",
        ),
        ('id,name\n1,"Al\n2,Bo\n3,"Cy"\n', "a.csv", "row 2: a quote is opened and not closed"),
        ('id,name\n1,Al\n2,"Bo', "a.csv", "row 3: a quote is opened"),
        ("id,name,name\n1,a,b\n", "a.csv", "duplicate column name 'name'"),
        ("id,ID,name\n1,2,a\n", "a.csv", "both 'id' and 'ID'"),
        ("1,Al\n2,Bo\n", "a.csv", "row 1: this looks like a record"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "a.png", "is not text: its type is image/png. Pass a CSV"),
        ("%PDF-1.4\n1 0 obj\n", "a.csv", "its type is application/pdf"),
        ('<svg xmlns="http://www.w3.org/2000/svg">\n</svg>', "a.svg", "starts with '<svg', not a table"),
        ("<html><table></table></html>", "a.xls", "starts with '<html', not a table"),
        (make_zip("word/document.xml"), "a.docx", "ZIP archive or another document"),
        (",".join(f"c{index}" for index in range(1000)) + "\n" * 5000, "a.csv", "nearly all of its rows are empty"),
        ("".join(f'{{"k{index % 1000}": 1}}\n' for index in range(3000)), "a.jsonl", "1,000 different keys"),
        ("id\n1\n", "a.csv", "nothing to compare"),
        ("", "a.csv", "is empty"),
        ('{"id": 1}\n{"id": 2,}\n', "a.jsonl", "line 2: invalid JSON"),
        ("[" * 10**5, "a.json", "nested too deeply"),
        (CSV, "a.xlsx", "cannot be read as a workbook"),
        (CSV, "a.parquet", "cannot be read as Parquet"),
        (gzip.compress(CSV.encode(), mtime=0)[:-20], "a.csv.gz", "cannot be decompressed"),
        (np.random.default_rng(0).bytes(5000), "a.csv", "not text in a known encoding"),
        ("id,name\n1," + "a" * 1_000_001, "a.csv", "row 2: 'name' is over 1,000,000 characters"),
        ('id,name\n1,5" disk\n2,' + "a" * 1_000_001, "a.csv", "row 3: a cell is over 1,000,000 characters"),
        (",".join(f"c{index}" for index in range(2001)), "a.csv", "2,001 columns, and the limit is 2,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_table_reports_cause_of_invalid_file(read_content, content, name, message):
    with pytest.raises(InputError, match=message):
        read_content(content, name)


def test_read_table_rejects_invalid_sources(tmp_path):
    with pytest.raises(InputError, match=r"missing\.csv cannot be read: No such file"):
        read_table(tmp_path / "missing.csv")
    with pytest.raises(InputError, match=r"directory without \.parquet"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="the right dataset must be a path"):
        read_table(7, "the right dataset")


def test_max_rows_lowers_row_limit(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, encoding="utf-8")
    pl.DataFrame(DICTS).write_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert len(format_dispatch.read_raw_table(path, "", max_rows=3).cells) == 3
        with pytest.raises(InputError, match="has 3 rows, and the limit is 2"):
            format_dispatch.read_raw_table(path, "", max_rows=2)


def test_size_limits_are_enforced(read_content, monkeypatch):
    monkeypatch.setattr(format_dispatch, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_content(gzip.compress(b"a\n" * 1000, mtime=0), "a.txt.gz")
    monkeypatch.setattr(raw_table, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read_content(CSV)
    with pytest.raises(InputError, match="has 3 rows"):  # Rejected before any line is parsed.
        read_content("{\n" * 3, "a.jsonl")
    assert len(read_content("id,name\n1,a\n2,b\n")) == 2


def test_well_formed_csv_uses_fast_path_without_heavy_imports(read_content, monkeypatch, tmp_path):
    monkeypatch.delattr(delimited, "_parse_leniently")
    assert get_rows(read_content(CSV)) == ROWS
    code = (
        "import sys; from frugalink.records.reader import read_table; read_table(sys.argv[1]); "
        "print({'pandas', 'scipy', 'numba', 'fastexcel', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "records.csv"], text=True) == "set()\n"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.lists(st.text('aé ,;|\t"\n', max_size=6), min_size=2, max_size=2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_read_table_round_trips_csv_module_output(tmp_path_factory, cells, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        grid = [["id", "a", "b"], *([index, *row] for index, row in enumerate(cells))]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(grid)
    assert get_rows(read_table(path)) == [
        (str(index), *(cell.strip() or None for cell in row)) for index, row in enumerate(cells)
    ]


def test_placeholder_is_null_only_if_repeated():
    names = ["N/A", "Unknown", "n/a", "NA", "NA", None, "Acme"]
    assert read_table(names).columns["name"].to_list() == [None, "Unknown", None, "NA", "NA", None, "Acme"]


@pytest.mark.parametrize("template", ["[%s]", '{"meta": {"a": 1, "b": [2, 3]}, "data": [%s]}'])
def test_oversized_json_array_is_rejected_before_parsing(tmp_path, template):
    (tmp_path / "a.json").write_text(template % ", ".join(['{"name": invalid}'] * 4))
    with pytest.raises(InputError, match="has 4 rows, and the limit is 3"):
        format_dispatch.read_raw_table(tmp_path / "a.json", "", max_rows=3)


json_values = st.recursive(
    st.text('a,"\\[]{}é', max_size=5),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text('a"\\', max_size=2), values, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(json_values, min_size=1, max_size=4), st.integers(1, 9))
def test_json_item_count_equals_parsed_length(items, chunk_length):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(json_records, "_CHUNK_LENGTH", chunk_length)
        assert json_records._count_array_items(json.dumps(items, ensure_ascii=False)) == len(items)


@pytest.mark.parametrize(
    ("name", "values", "expected_values"),
    [
        (
            "DOB",
            ["29294", "36526.5", "9000", "1980", "1.2.1990"],
            ["1980-03-14", "2000-01-01", "1924-08-21", "1980", "1.2.1990"],
        ),
        ("createdAt", ["45322"], ["2024-01-31"]),
        ("birth_date", ["10180", "140380", "311299"], None),
        ("date", ["1980", "2001"], None),
        ("zip", ["29294", "36526"], None),
        ("created_by", ["29294"], None),
    ],
)
def test_serial_dates_are_converted_only_in_date_columns(name, values, expected_values):
    table = read_table([{name: value} for value in values])
    assert table.columns[name].to_list() == (expected_values or values)
    assert table.original_columns[name].to_list() == values
