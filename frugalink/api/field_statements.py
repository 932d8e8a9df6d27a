"""Plain statements on how two values of a field compare, such as "different house number"."""

import re

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from frugalink.attributes import normalization
from frugalink.attributes.dates import parse_dates
from frugalink.attributes.equality import to_canonical_form
from frugalink.parallel import map_parallel
from frugalink.records.datasets import SIDES, Datasets, Side
from frugalink.records.fields import Field, join_values
from frugalink.records.placeholders import remove_placeholders
from frugalink.records.table import Pairs

SAME, SIMILAR, DIFFERENT, MISSING = range(4)  # Agreement levels.
MIN_SIMILARITY, MAX_ITEMS, MAX_AGREEING_REASONS = 75, 30, 3
EXACT_KINDS = ("date", "number", "phone", "category", "code")  # Their values are the same or different.


def compare_field(datasets: Datasets, field: Field, pairs: Pairs) -> pl.DataFrame:
    """Return the columns left and right (the values), level and statement, with one row for each of `pairs`."""
    values = pl.DataFrame({side: _gather_values(datasets, field, side, getattr(pairs, side)) for side in SIDES})
    noun = re.sub(r"[\s_]+|(?<=[a-z])(?=[A-Z])", " ", field.left).strip().lower()
    differing = values.with_row_index().filter(pl.col("left") != pl.col("right"))
    is_multivalued = field.kind == "list" or field.has_alternatives
    if is_multivalued:
        delimited = pl.when(pl.col(*SIDES).str.contains("[;|\n]")).then(pl.col(*SIDES))
        items = delimited.otherwise(pl.col(*SIDES).str.replace_all(",", ";" if field.kind == "list" else ","))
        differing = differing.with_columns(items.str.extract_all(r"[^;|\s][^;|\n]*").list.head(MAX_ITEMS))
        differing = differing.explode("left").explode("right")
    compared = _compare_values(differing, field, noun)
    if is_multivalued:  # Name the two items that agree best.
        matched = pl.when(level=SAME).then("left").otherwise(pl.format("{} / {}", "left", "right"))
        statement = pl.when(pl.col("level") <= SIMILAR).then(pl.format("{} ({})", "statement", matched))
        compared = compared.with_columns(statement=statement.otherwise("statement"))
        compared = compared.sort("level", maintain_order=True).unique("index", keep="first")
    is_missing = pl.any_horizontal(pl.col(*SIDES).is_null())
    rows = values.with_row_index().join(compared.drop(*SIDES), "index", how="left", maintain_order="left")
    default_statement = pl.when(is_missing).then(pl.lit(f"no {noun} to compare")).otherwise(pl.lit(f"same {noun}"))
    return rows.drop("index").with_columns(
        pl.col("level").fill_null(pl.when(is_missing).then(MISSING).otherwise(SAME)),
        pl.col("statement").fill_null(default_statement),
    )


def summarize_fields(datasets: Datasets, fields: tuple[Field, ...], pairs: Pairs) -> pl.Series:
    """Return, for each of `pairs`, the first few statements of agreement and the first statement of difference."""
    agreeing_count = differing_count = pl.zeros(len(pairs), pl.Int32, eager=True)
    agreements, differences = [], []
    for frame in map_parallel(lambda field: compare_field(datasets, field, pairs), fields):
        agrees, differs = frame["level"] <= SIMILAR, frame["level"] == DIFFERENT
        agreeing_count, differing_count = agreeing_count + agrees, differing_count + differs
        agreements.append(pl.when(agrees & (agreeing_count <= MAX_AGREEING_REASONS)).then(frame["statement"]))
        differences.append(pl.when(differs & (differing_count == 1)).then(frame["statement"]))
    return pl.select(reasons=pl.concat_str(*agreements, *differences, separator="; ", ignore_nulls=True)).to_series()


def _gather_values(datasets: Datasets, field: Field, side: Side, record_indices: np.ndarray) -> pl.Series:
    rows = record_indices - (datasets.right_offset if side == "right" else 0)
    columns = [column.gather(rows) for column in getattr(datasets, side).select_columns(field.get_columns(side))]
    return join_values(
        [remove_placeholders(column, field.placeholders) for column in columns], "; " if field.has_alternatives else " "
    )


def _compare_values(values: pl.DataFrame, field: Field, noun: str) -> pl.DataFrame:
    """Add the columns level and statement to the non-null, unequal values in the columns left and right."""
    words = pl.DataFrame([to_canonical_form(values[side], field.kind) for side in SIDES])
    left, right = map(pl.col, SIDES)
    is_same = words["left"] == words["right"]
    if field.kind == "date":  # An ambiguous date may also be written month first.
        for side, other_side in (SIDES, SIDES[::-1]):
            is_same |= (parse_dates(values[side])["second"] == words[other_side]).fill_null(False)
    cases = [(pl.lit(is_same), SAME, f"same {noun}")]
    if field.kind == "address":
        house_numbers = map(normalization.extract_house_number, (left, right))
        streets = (normalization.extract_street_key(side).str.extract(r" (.*)") for side in (left, right))
        cases.append((pl.Expr.ne(*house_numbers) & pl.Expr.eq(*streets), DIFFERENT, "different house number"))
    if field.kind == "person":
        suffixes = map(normalization.extract_suffix, (left, right))
        cases.append((pl.Expr.ne(*suffixes), DIFFERENT, "different name suffix"))
    if field.kind not in EXACT_KINDS:
        texts = words.select(pl.all().str.replace("@.*", "")) if field.kind == "email" else words
        strings = texts["left"].to_list(), texts["right"].to_list()
        is_similar = pl.Series(process.cpdist(*strings, scorer=fuzz.token_set_ratio) >= MIN_SIMILARITY)
        if field.kind in ("name", "organisation", "text"):
            numbers = [side.str.extract_all(r"\d+").list for side in (left, right)]
            unshared = [a.set_difference(b.unique()).list.len() > 0 for a, b in (numbers, numbers[::-1])]
            cases.append((pl.all_horizontal(unshared) & is_similar, DIFFERENT, f"different number in {noun}"))
        cases.append((pl.lit(is_similar), SIMILAR, f"similar {noun}"))
        if field.kind in ("name", "organisation", "person"):
            is_abbreviated = pl.Series(list(map(_is_abbreviation, *strings, strict=True)), dtype=pl.Boolean)
            cases.append((pl.lit(is_abbreviated), SIMILAR, f"abbreviated {noun}"))
    level = pl.coalesce(*(pl.when(condition).then(level) for condition, level, _ in cases), DIFFERENT)
    statements = (pl.when(condition).then(pl.lit(statement)) for condition, _, statement in cases)
    outcome = words.with_columns(level=level, statement=pl.coalesce(*statements, pl.lit(f"different {noun}")))
    return values.hstack(outcome.select("level", "statement"))


def _is_abbreviation(left: str, right: str) -> bool:
    """Return whether the shorter text is a short subsequence of the longer one, with the same first letter."""
    short, long = sorted((left, right), key=len)
    letters, remaining = short.replace(" ", ""), iter(long)
    is_short = 0 < len(letters) <= min(8, len(long) // 2)
    return is_short and letters[0] == long[0] and all(letter in remaining for letter in letters)
