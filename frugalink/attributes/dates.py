"""Parse dates in mixed formats.

A date becomes the digits yyyymmdd, with 00 for an unknown part. An invalid date keeps its digits, since it is
usually one typo from the true date. 03/04/1990 has two parses, and comparators use the closer one.
"""

import polars as pl

# Prefixes of the month names in English, French, German, Spanish, Italian, Portuguese and Dutch.
_MONTH_PREFIXES = (
    "jan ene gen", "feb fév fev", "mar mär mrz maa mrt", "apr avr abr", "may mai mag mei", "jun juin giu",
    "jul juil lug", "aug aoû aou ago", "sep set", "oct okt ott out", "nov", "dec déc dez dic",
)  # fmt: skip
_MONTHS = {prefix: month for month, prefixes in enumerate(_MONTH_PREFIXES, 1) for prefix in prefixes.split()}
_PIVOT_YEAR = 30  # '30 is 2030, and '31 is 1931.


def parse_dates(values: pl.Series) -> pl.DataFrame:
    """Return the parses in the columns "first" and "second". They differ only if day and month are ambiguous."""
    text, a, b, c, named_month = map(pl.col, ("text", "a", "b", "c", "named_month"))
    without_time = values.str.slice(0, 60).str.to_lowercase().str.replace(r"[ t]\d\d?:\d\d.*", "")
    split_year_last = text.str.replace(r"^(\d\d)(\d\d)((19|20)\d\d)$", "$1 $2 $3")
    split_year_first = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")
    prefers_year_first = text.str.contains(r"^(19|20)\d\d(0\d|1[0-2])\d\d$") | (split_year_last == text)
    parts = without_time.to_frame("text").select(
        numbers=pl.when(prefers_year_first).then(split_year_first).otherwise(split_year_last).str.extract_all("[0-9]+"),
        named_month=text.str.extract(rf"(?:^|\P{{L}})({'|'.join(_MONTHS)})").replace_strict(_MONTHS, default=None),
    )
    numbers = [pl.col("numbers").list.get(index, null_on_oob=True).cast(pl.Int32, strict=False) for index in range(3)]
    parts = parts.select(named_month, a=numbers[0], b=numbers[1], c=numbers[2])

    is_year_first, has_name = a > 31, named_month.is_not_null()
    year: pl.Expr = pl.when(is_year_first).then(a).otherwise(pl.coalesce(c, b))
    year = pl.when(year > 99).then(year).otherwise(year + pl.when(year > _PIVOT_YEAR).then(1900).otherwise(2000))
    may_swap = ~has_name & ~is_year_first & c.is_not_null()
    month = pl.when(has_name).then(named_month).when(is_year_first | (may_swap & (b <= 12))).then(b).otherwise(a)
    day = (
        pl.when(is_year_first).then(pl.when(has_name).then(b).otherwise(c))
        .when(has_name).then(pl.when(b.is_not_null()).then(a))
        .when(may_swap).then(pl.when(b <= 12).then(a).otherwise(b))
    )  # fmt: skip
    parts = parts.select(
        year=pl.when(a > 0).then(year), month=month.fill_null(0), day=day.fill_null(0), may_swap=may_swap
    )
    return _format_parses(parts)


def _format_parses(parts: pl.DataFrame) -> pl.DataFrame:
    year, month, day, may_swap = map(pl.col, ("year", "month", "day", "may_swap"))

    def format_date(month: pl.Expr, day: pl.Expr) -> pl.Expr:
        is_in_range = (year < 9999) & (month < 100) & (day < 100)
        return pl.when(is_in_range).then(year * 10_000 + month * 100 + day).cast(pl.String).str.zfill(8)

    first, swapped = format_date(month, day), format_date(day, month)
    return parts.select(first=first, second=pl.when(may_swap & (day <= 12)).then(swapped).otherwise(first))


def sort_day_and_month(digits: pl.Expr) -> pl.Expr:
    """Return a canonical form of yyyymmdd that is equal for both parses of a date."""
    month, day = digits.str.slice(4, 2), digits.str.slice(6, 2)
    return pl.when(month <= day).then(digits).otherwise(pl.concat_str(digits.str.slice(0, 4), day, month))


def to_epoch_days(digits: pl.Expr) -> pl.Expr:
    """Convert yyyymmdd to days since 1970. An unknown or invalid month or day is clamped to its range."""
    year, month, day = (digits.str.slice(*span).cast(pl.Int32, strict=False) for span in ((0, 4), (4, 2), (6, 2)))
    return pl.date(year, month.clip(1, 12), 1).cast(pl.Int32) + day.clip(1, 31) - 1
