"""The canonical form of a value, in which two spellings of the same value are equal."""

from collections.abc import Callable

import polars as pl

from frugalink.attributes import normalization
from frugalink.attributes.dates import parse_dates

_NORMALIZERS: frozendict[str, Callable[[pl.Expr], pl.Expr]] = frozendict(
    person=normalization.normalize_person,
    organisation=normalization.normalize_organisation,
    address=normalization.normalize_address,
    phone=normalization.normalize_phone,
    email=normalization.normalize_email,
    code=normalization.normalize_token,
    number=lambda value: normalization.parse_number(value).cast(pl.String),
)


def to_canonical_form(values: pl.Series, kind: str) -> pl.Series:
    """Normalize `values` as the field `kind`. A value that is not of that kind is unchanged."""
    if kind == "date":
        return parse_dates(values)["first"].fill_null(values).alias(values.name)
    normalize = _NORMALIZERS.get(kind, normalization.normalize_words)
    return values.to_frame("value").select(normalize(pl.col("value"))).to_series().fill_null(values).alias(values.name)
