"""Read the population of each region."""

from collections.abc import Mapping
from typing import Any

from frugalink.errors import InputError
from frugalink.records.format_dispatch import read_raw_table


def read_regions(source: Any) -> Mapping[str, float] | None:
    """Return populations by region name, from a mapping or from a table of those two columns."""
    if source is None or isinstance(source, Mapping):
        return source
    table = read_raw_table(source, "the regions", ("region", "population"))
    if table.cells.width < 2:
        raise InputError(f"{table.source} needs two columns: the region and its population.")
    names, texts = table.cells.get_columns()[:2]
    populations = texts.str.replace_all(r"[\s,'_]|\.0+$", "").cast(int, strict=False)
    table.check_rows(names.is_not_null() & populations.is_null(), "the population {} is not a whole number.", texts)
    return {name: population for name, population in zip(names, populations, strict=True) if name}
