"""Conflicts between the numbers in two values, such as "22nd" and "23rd", or "10 mg" and "20 mg"."""

import numpy as np
import polars as pl

from frugalink.attributes.comparators import Comparator, Float32s
from frugalink.attributes.encoding import Counts, EncodedColumn, Indices, TokenSets
from frugalink.attributes.normalization import MAX_VALUE_LENGTH
from frugalink.jit import kernel

# The factor from each unit to the base unit of its dimension. Metric and imperial units are separate dimensions,
# because a converted amount is rounded.
_UNITS_BY_DIMENSION: tuple[dict[str, float], ...] = (
    {"mcg": 1e-6, "ug": 1e-6, "mg": 1e-3, "g": 1, "gm": 1, "gr": 1, "gram": 1, "kg": 1e3},
    {"ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l": 1, "ltr": 1, "liter": 1, "litre": 1},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "meter": 1, "metre": 1, "km": 1e3},
    {"oz": 1, "ounce": 1, "lb": 16, "pound": 16},
    {'"': 1, "inch": 1, "inches": 1, "ft": 12, "foot": 12, "feet": 12},
    {"kb": 1e-3, "mb": 1, "gb": 1e3, "tb": 1e6},
    {"hz": 1e-6, "khz": 1e-3, "mhz": 1, "ghz": 1e3},
    {"w": 1, "watt": 1, "kw": 1e3},
    {"v": 1, "volt": 1},
    {"mah": 1, "ah": 1e3},
    {"iu": 1, "unit": 1},
    {"%": 1},
    {"pack": 1, "pk": 1, "ct": 1, "count": 1, "pc": 1, "piece": 1},
)
_DIMENSIONS = {unit: index for index, units in enumerate(_UNITS_BY_DIMENSION) for unit in units}
_FACTORS = {unit: float(factor) for units in _UNITS_BY_DIMENSION for unit, factor in units.items()}
_NUMBER_REGEX = r"[0-9]+(?:\.[0-9]+)?"
_UNIT_REGEX = "|".join(rf"{unit}s?\b" if unit.isalpha() else unit for unit in _FACTORS)
_NUMERALS = {
    word: str(number)
    for words in (
        "ii iii iv - vi vii viii ix - xi xii xiii xiv xv xvi xvii xviii xix xx",  # "I", "V" and "X" are also initials.
        "two three four five six seven eight nine ten eleven twelve",
        "second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    )
    for number, word in enumerate(words.split(), 2)
    if word != "-"
} | {"one": "1", "first": "1"}


def create_number_comparator(name: str, raw: EncodedColumn) -> Comparator:
    """Create an attribute that is 1 if each value has a number that the other lacks. It needs a number in both."""
    number = pl.element().replace(_NUMERALS).str.replace(r"^0+([0-9])", "$1").str.replace(r"\.0+$", "")
    pattern = rf"{_NUMBER_REGEX}|\b({'|'.join(_NUMERALS)})\b"
    numbers = raw.map_values(
        lambda value: _normalize_digits(value).str.extract_all(pattern).list.eval(number).list.join(" ")
    )
    sets = TokenSets.from_words(numbers)
    return _create_conflict_comparator(name, sets, np.zeros(len(sets.vocabulary), np.int64))


def create_quantity_comparator(name: str, raw: EncodedColumn) -> Comparator:
    """Like `create_number_comparator`, for the amounts of one dimension, such as mass: "1 g" equals "1000mg"."""
    unit = pl.element().str.extract(r"[0-9][ -]?([^0-9]+)$")
    unit = pl.when(unit.is_in(list(_FACTORS))).then(unit).otherwise(unit.str.strip_suffix("s"))
    amount = pl.element().str.extract(f"({_NUMBER_REGEX})").cast(pl.Float64) * unit.replace_strict(_FACTORS)
    token = pl.format("{}:{}", unit.replace_strict(_DIMENSIONS), amount.round_sig_figs(6))
    pattern = rf"\b{_NUMBER_REGEX}[ -]?({_UNIT_REGEX})"
    quantities = raw.map_values(
        lambda value: _normalize_digits(value).str.extract_all(pattern).list.eval(token).list.join(" ")
    )
    sets = TokenSets.from_words(quantities)
    dimensions = sets.vocabulary.str.extract("^([0-9]+):").cast(pl.Int64).fill_null(0)
    return _create_conflict_comparator(name, sets, dimensions.to_numpy(writable=True))


def _normalize_digits(value: pl.Expr) -> pl.Expr:
    """Convert to lower case, remove thousands separators, and replace a decimal comma with a point."""
    text = value.str.slice(0, MAX_VALUE_LENGTH).str.to_lowercase()
    return text.str.replace_all(r"\b([1-9][0-9]*),([0-9]{3})", "$1$2").str.replace_all("([0-9]),([0-9])", "$1.$2")


def _create_conflict_comparator(name: str, sets: TokenSets, dimensions: Counts) -> Comparator:
    def compare_records(left: Indices, right: Indices) -> Float32s:
        return _find_conflicts(sets.codes.take(left), sets.codes.take(right), sets.starts, sets.tokens, dimensions)

    return Comparator((name,), compare_records)


@kernel
def _find_conflicts(left: Indices, right: Indices, starts: Counts, tokens: Indices, dimensions: Counts) -> Float32s:
    """Return whether both values have an unshared token of one dimension, or NaN if they share no dimension."""
    result = np.full((1, len(left)), np.nan, np.float32)
    for pair in range(len(left)):
        shared_dimensions = conflicts = -1  # Bit masks.
        for source, target in ((left[pair], right[pair]), (right[pair], left[pair])):
            present = unshared = 0
            for i in range(starts[source], starts[source + 1]):
                is_shared = False
                for j in range(starts[target], starts[target + 1]):
                    is_shared |= tokens[i] == tokens[j]
                present |= 1 << dimensions[tokens[i]]
                unshared |= (not is_shared) << dimensions[tokens[i]]
            shared_dimensions, conflicts = shared_dimensions & present, conflicts & unshared
        if shared_dimensions:
            result[0, pair] = conflicts != 0
    return result
