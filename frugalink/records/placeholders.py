"""Find placeholders: values such as 1900-01-01 or test@test.com that stand for a missing value."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from frugalink.records.kind_inference import NAME_KINDS, FieldKind

# In these kinds, many unrelated records cannot share a real value.
_IDENTIFIER_KINDS = ("email", "phone", "date", "code", "address")
# A value is an outlier if it is MIN_FREQUENCY_RATIO times as frequent as the value of rank REFERENCE_RANK, which
# must itself occur in at most MAX_REFERENCE_FRACTION of the records, or twice.
REFERENCE_RANK, MIN_FREQUENCY_RATIO, MAX_REFERENCE_FRACTION = 10, 6, 0.02
MAX_SHARED_PREFIX_FRACTION = 0.4  # If more of an outlier's records have names that begin alike, they are one entity.
MIN_MARKER_COUNT = 3  # A word such as "None" is a placeholder only if it repeats, since it may be a name.
MAX_PLACEHOLDER_LENGTH = 40

_MARKER_REGEX = r"null|none|nil|nan|n\.a\.?|missing|undefined|unspecified|no (data|address|email|phone)|x{3,}|test"
_DIGITS_REGEX = "|".join(rf"({digit}\W*){{5,}}" for digit in "019") + r"|0?1\W?2\W?3\W?4\W?5\W?6\W?7\W?8\W?9\W?0?"
_REGEXES_BY_KIND = frozendict(
    email=r"(test|none|null|unknown|dummy|n/?a|no[._-]?(e?mail|reply))@.*",
    date=r"(1900\W?0?1\W?0?1|0?1\W0?1\W1900|1899\W12\W3[01]|9999\W?12\W?31|.{6}9999|000[01]\W?0[01]\W?0[01])([ t].*)?",
    phone=rf"\W*({_DIGITS_REGEX}|(5\W*){{7,}})",
    code=_DIGITS_REGEX,
    number=r"-?9{4,}(\.[09]*)?",
)


def find_placeholders(values: pl.Series, kind: FieldKind, name_columns: Sequence[pl.Series]) -> frozenset[str]:
    """Return the placeholders among `values`: conventional ones, and those that are far too frequent for `kind`.

    Args:
        values: One column.
        kind: The kind of its field.
        name_columns: Other columns of the same records. They tell a placeholder from the value of one large entity.
    """
    marker_regex = _MARKER_REGEX if kind in (*NAME_KINDS, "place") else f"{_MARKER_REGEX}|na"
    placeholders = _find_matching_values(values, rf"(?i-u)^[(\[<]?({marker_regex})[)\]>]?$", MIN_MARKER_COUNT)
    if kind in _REGEXES_BY_KIND:
        placeholders += _find_matching_values(values, f"(?i)^({_REGEXES_BY_KIND[kind]})$", 1)
    if kind in _IDENTIFIER_KINDS and name_columns:
        placeholders += [item for item in _find_outliers(values) if _are_unrelated(name_columns, values == item)]
    return frozenset(placeholders)


def remove_placeholders(values: pl.Series, placeholders: Collection[str]) -> pl.Series:
    """Return `values` with null in place of each of `placeholders`."""
    return values.replace(list(placeholders), None) if placeholders else values


def _find_matching_values(values: pl.Series, pattern: str, min_count: int) -> list[str]:
    counts = Counter(values.filter(values.str.contains(pattern)).to_list())
    return [
        value for value, count in counts.items() if count >= min_count and len(value.encode()) <= MAX_PLACEHOLDER_LENGTH
    ]


def _find_outliers(values: pl.Series) -> list[str]:
    """Return the values that are far more frequent than the value of rank REFERENCE_RANK."""
    hashes = values.hash()
    distinct_hashes, counts = np.unique(hashes.filter(values.is_not_null()).to_numpy(), return_counts=True)
    if len(counts) < REFERENCE_RANK:
        return []
    reference_count = np.sort(counts)[-REFERENCE_RANK]
    if reference_count > max(2, MAX_REFERENCE_FRACTION * values.count()):
        return []
    outlier_hashes = distinct_hashes[counts >= MIN_FREQUENCY_RATIO * reference_count]
    return [values[int((hashes.to_numpy() == outlier).argmax())] for outlier in outlier_hashes]


def _are_unrelated(name_columns: Sequence[pl.Series], mask: pl.Series) -> bool:
    """Return whether the records of `mask` have diverse values in each of `name_columns` that they fill."""
    prefixes = [column.filter(mask).drop_nulls().str.head(3).str.to_lowercase() for column in name_columns]
    fractions = [column.unique_counts().to_numpy().max() / len(column) for column in prefixes if len(column)]
    return max(fractions, default=1) <= MAX_SHARED_PREFIX_FRACTION
