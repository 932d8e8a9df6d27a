"""Key columns, the original input behind a table, and references by row number."""

import pandas as pd
import polars as pl
import pytest

from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table
from frugalink.records.table import ROW_NUMBERS
from frugalink.records.table_storage import read_stored_table, write_stored_table

NAMES = ["Jo March", "Al Poe", "Cy Young"]


def make_table(id_column=None, **columns):
    return read_table(pl.DataFrame(columns | {"name": NAMES}), id_column=id_column)


@pytest.mark.parametrize("name", ["customer_id", "Customer No", "CustomerID", "customerid", "SKU", "Kundennummer", "#"])
def test_evident_key_supplies_ids_and_remains_column(name):
    table = make_table(**{name: ["k7", "k8", "k9"]})
    assert (table.id_column, table.ids.to_list(), table.column_names) == (name, ["k7", "k8", "k9"], [name, "name"])
    assert table.legacy_ids.to_list() == ["1", "2", "3"]


@pytest.mark.parametrize("name", ["Phone No", "house_number", "zip code", "soc_sec_id", "passport_no", "paid", "year"])
def test_unique_attribute_is_not_key(name):
    assert make_table(**{name: ["17", "18", "19"]}).has_generated_ids


@pytest.mark.parametrize("values", [["a", None, "c"], ["a", "a", "c"]])
def test_invalid_key_is_error_only_if_requested(values):
    assert make_table(customer_id=values).has_generated_ids
    table = make_table(id=values)
    assert (table.ids.to_list(), table.columns["id"].to_list()) == (["1", "2", "3"], values)
    assert table.notes == ("The column 'id' has missing or repeated values. Row numbers identify the records.",)
    assert make_table(id=values, member_no=[7, 8, 9]).id_column == "member_no"
    with pytest.raises(InputError, match=r"row 2: the (record has no id|id 'a' is a duplicate of the one in row 1)"):
        make_table("id", id=values)


def test_key_precedence():
    columns = {"No": [1, 2, 3], "customer_id": [7, 8, 9]}
    assert make_table(**columns).id_column == "customer_id"
    assert make_table(**columns, ID=[4, 5, 6]).id_column == "ID"
    assert make_table("Customer ID", **columns, ID=[4, 5, 6]).id_column == "customer_id"
    assert make_table(ROW_NUMBERS, **columns).id_column is None
    with pytest.raises(InputError, match=r"no key column 'ref'\. Its columns are No, customer_id, name"):
        make_table("ref", **columns)


def test_original_columns_keep_text_order_and_row_numbers(tmp_path):
    (tmp_path / "a.csv").write_text(
        "name,Ref No,account no,n\n Jo\xa0March ,#N/A,007,1\n\nAl,,8,2\nTotal,,,3\n", "utf-8"
    )
    table = read_table(tmp_path / "a.csv")
    assert table.original_columns.rows() == [(" Jo\xa0March ", "#N/A", "007", "1"), ("Al", None, "8", "2")]
    assert table.columns.row(0) == ("Jo March", None, "007", "1")
    assert (table.ids.to_list(), table.row_numbers.to_list()) == (["007", "8"], [1, 3])


@pytest.mark.parametrize("dtype", ["int64", "uint8", "Int32", "float64", "str"])
@pytest.mark.parametrize("name", ["id", "customer_id"])
def test_original_ids_join_to_input_frame(dtype, name):
    frame = pd.DataFrame({name: pd.Series([9, 7, 8]).astype(dtype), "name": NAMES})
    polars_frame = pl.from_pandas(frame)
    for source in (frame, frame.set_index(name), polars_frame):
        assert read_table(source).original_ids.equals(polars_frame[name], check_dtypes=True, check_names=True)
    assert read_table(frame.set_index(name)).column_names == ["name"]


@pytest.mark.parametrize(
    ("keys", "references"),
    [
        (["k9", "k7", "k8"], ("k9", "k8")),
        (["k9", "k7", "k8"], (1, 3)),
        (["k9", "k7", "k8"], (1, "k8")),
        ([2, 50, 60], (1, 3)),
        ([1, 2, 3], (1, 3)),
    ],
)
def test_labels_may_use_keys_or_row_numbers(keys, references):
    pairs = read_labels([references], Datasets((make_table(customer_id=keys),))).pairs
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0], [2])


@pytest.mark.parametrize("columns", [{"customer_id": [3, 1, 2]}, {"id": [3, 1, None]}])
def test_ambiguous_references_require_id_option(columns):
    with pytest.raises(InputError, match=r"may be .* or .*Pass --id"):
        read_labels([(1, 3)], Datasets((make_table(**columns),)))
    assert read_labels([(1, 3)], Datasets((make_table(ROW_NUMBERS, **columns),))).pairs.right.tolist() == [2]


@pytest.mark.parametrize("columns", [{}, {"ID": [7, 8, 9]}, {"id": [" a", None, "c"], "member_no": [7, 8, 9]}])
def test_stored_table_round_trips(tmp_path, columns):
    table = make_table(**columns)
    write_stored_table(tmp_path / "a.parquet", table)
    stored = read_stored_table(tmp_path / "a.parquet", table.source)
    for name in ("ids", "columns", "original_columns", "original_ids", "legacy_ids"):
        assert getattr(stored, name).equals(getattr(table, name))
    assert (stored.id_column, stored.is_id_inferred, stored.notes) == (
        table.id_column,
        table.is_id_inferred,
        table.notes,
    )
