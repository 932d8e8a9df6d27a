"""Header rows, sheet selection and previews."""

import pickle
import re
import zipfile

import pytest
import xlsxwriter

from frugalink.errors import InputError
from frugalink.records.preview import FilePreview, preview_file
from frugalink.records.raw_table import OptionRequiredError
from frugalink.records.reader import read_table
from tests.records.workbook_files import write_workbook

COMPANIES = [["name"], ["Acme Ltd"], ["Bolt Foods"]]
LABELLED_VALUES = [["Exported by", "Al"], ["Source", "CRM"], ["Version", "3"]]


@pytest.fixture
def write_csv(tmp_path):
    def write_content(content):
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        return tmp_path / "a.csv"

    return write_content


@pytest.mark.parametrize(
    "content",
    [
        "Jo March,Concord\nAl Poe,Boston\n",
        "k1,Bolt Foods,Leeds,0113 496 0101\nk2,Acme Ltd,York,01904 496102\n",
        "Jo,March,1980-10-08,Mobile\nAl,Poe,1975-01-19,Boston\n",
        "Jo March,jo@site.test\nAl Poe,al@site.test\n",
        "1,Jo\n2,Al\n",
        "Microsoft\nAcme Ltd\n",
    ],
)
def test_missing_header_is_reported_and_can_be_declared(write_csv, content):
    path = write_csv(content)
    with pytest.raises(OptionRequiredError, match=r"row 1: this looks like a record.*--header-row 0") as exc_info:
        read_table(path)
    assert pickle.loads(pickle.dumps(exc_info.value)).option == "header_row"
    assert [",".join(row) for row in read_table(path, header_row=0).original_columns.rows()] == content.splitlines()
    assert read_table(path, header_row=1).column_names == content.splitlines()[0].split(",")


@pytest.mark.parametrize(
    "content",
    [
        "Nachname,Wohnort\nMüller,Bonn\n",
        "Yritys,Perustettu\nNokia,1865\n",
        "taxon,habitat\nAlca torda,Sea cliffs\n",
        "Country,2019,2020\nChad,15,16\n",
        "Region,1/22/20,Q1 2020\nWest,5,6\n",
        "Company,Active\nAcme Ltd,Active\n",
        "Zutat\tMenge\nMehl\t500\n",
        "hospital\nSt Mary\n",
    ],
)
def test_uncommon_header_is_accepted(write_csv, content):
    table = read_table(write_csv(content))
    assert (table.column_names, len(table)) == (re.split(r"[,\t]", content.splitlines()[0]), 1)


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        ("Customer,,Born,Place\nNo,Full name,dob,city", ["No", "Full name", "dob", "city"]),
        ("Ref,Customer,,Place\n,name,dob,city", ["Ref", "name", "dob", "city"]),
        ("Ref,Home,,Work\nNo,city,dob,city", ["No", "Home city", "dob", "Work city"]),
        ("No,Surname,Born,Town\ncustomer_id,last_name,birth_date,city", ["No", "Surname", "Born", "Town"]),
        ("No,name,dob,city\n,,yyyy-mm-dd,", ["No", "name", "dob", "city"]),
    ],
)
def test_second_header_row_is_not_record(write_csv, header, expected_names):
    table = read_table(write_csv(f"{header}\n7,Jo March,1980-10-08,Concord\n8,Al Poe,1975-01-19,Boston\n"))
    assert (table.column_names, table.ids.to_list()) == (expected_names, ["7", "8"])


def test_record_of_common_words_is_not_second_header_row(write_csv):
    assert len(read_table(write_csv("surname,city\nStreet,Mobile\nMarch,Concord\n"))) == 2


def test_header_row_skips_any_rows_above_it(write_csv, tmp_path):
    table = read_table(write_csv("id,name\n" * 60 + "Firma;Ort\nAcme;Bonn\n"), header_row=61)
    assert table.columns.to_dicts() == [{"Firma": "Acme", "Ort": "Bonn"}]
    path = write_workbook(tmp_path / "a.xlsx", Data=[[], ["id", "name"], ["Firma", "Ort"], ["Acme", "Bonn"]])
    assert read_table(path, header_row=3).columns.equals(table.columns)
    for header_row in (1, 9):
        with pytest.raises(InputError, match=f"row {header_row}: the header row is empty"):
            read_table(path, header_row=header_row)


@pytest.mark.parametrize("note_sheet_name", ["Info", "Sheet2"])
def test_short_list_is_preferred_to_note_sheet(tmp_path, note_sheet_name):
    path = write_workbook(tmp_path / "a.xlsx", **{note_sheet_name: LABELLED_VALUES}, Data=COMPANIES)
    assert read_table(path).columns["name"].to_list() == ["Acme Ltd", "Bolt Foods"]


@pytest.mark.parametrize("note_grid", [LABELLED_VALUES, [["Field", "Value", "Comment"], *LABELLED_VALUES]])
def test_sheet_is_required_if_none_is_evident(tmp_path, note_grid):
    path = write_workbook(tmp_path / "a.xlsx", Info=note_grid, Data=COMPANIES[1:])
    with pytest.raises(OptionRequiredError, match="several sheets: Info, Data"):
        read_table(path)
    assert len(read_table(path, sheet="Data")) == 2


@pytest.mark.parametrize("has_dimension", [True, False])
def test_stray_cell_is_located_before_sheet_is_loaded(tmp_path, has_dimension):
    with xlsxwriter.Workbook(tmp_path / "source.xlsx") as workbook:
        for name in ("Clean", "Stray"):
            (worksheet := workbook.add_worksheet(name)).write_column(0, 0, ["name", "Al"])
        worksheet.write("Z1048576", "x")
    with zipfile.ZipFile(tmp_path / "source.xlsx") as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content if has_dimension else re.sub(rb"<dimension[^>]*>", b"", content))
    with pytest.raises(InputError, match="'Stray' extends to Z1048576"):
        read_table(tmp_path / "a.xlsx")
    assert len(read_table(tmp_path / "a.xlsx", sheet="Clean")) == 1


@pytest.mark.parametrize("last_cell", ["", '<table:table-cell office:value-type="float" office:value="1"/>'])
def test_open_document_padding_is_accepted_but_stray_cell_is_not(tmp_path, last_cell):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    padding = '<table:table-cell table:number-columns-repeated="25"/>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("name", "Al"))
    rows += f'<table:table-row table:number-rows-repeated="999997">{padding}</table:table-row>'
    rows += f"<table:table-row>{padding}{last_cell}</table:table-row>"
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f'<office:body><table:table table:name="Data">{rows}</table:table></office:body>'
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{body}</office:document-content>")
    if last_cell:
        with pytest.raises(InputError, match="extends to Z1000000"):
            read_table(tmp_path / "a.ods")
    else:
        assert read_table(tmp_path / "a.ods").columns.rows() == [("Al",)]


def test_preview_shows_detected_layout(tmp_path):
    grid = [["Report", None, None], [None] * 3, ["Ref", "name", "city"], ["k1", "Jo", "York"], ["k2", "Al", "York"]]
    path = write_workbook(tmp_path / "a.xlsx", Info=LABELLED_VALUES, Empty=[], Data=grid)
    expected = FilePreview(["Info", "Data"], "Data", grid[:4], 3, grid[2], "Ref", ["Ref", "name"], record_count=2)
    assert preview_file(path, row_count=4) == expected


def test_preview_shows_rows_of_ambiguous_file(write_csv, tmp_path):
    preview = preview_file(write_csv("1,Jo\n2,Al\n"))
    assert preview.rows == [["1", "Jo"], ["2", "Al"]]
    assert "looks like a record" in preview.problem
    assert "--" not in preview.problem
    preview = preview_file(write_workbook(tmp_path / "a.xlsx", Old=COMPANIES[:2], New=COMPANIES))
    assert (preview.sheets, preview.sheet, preview.rows) == (["Old", "New"], "Old", COMPANIES[:2])
    assert "cannot be read" in preview_file(tmp_path / "missing.csv").problem
