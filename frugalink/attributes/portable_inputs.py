"""The inputs of the low-cost comparators as columns that do not depend on the encoding of one partition.

Rows from several partitions can be concatenated and compared without normalizing their text again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.encoding import Hashes, Indices, Terms
from frugalink.attributes.equality_table import WeightedEquality, pack_weights

type PairFunction = Callable[[Indices, Indices], NDArray[np.float32]]
type InputColumn = pl.Series | UnweightedColumn


@dataclass(frozen=True)
class PortableInputs:
    """`export_columns` returns the inputs, one row for each record. `load_columns` compares any such rows."""

    export_columns: Callable[[], Sequence[InputColumn]]
    load_columns: Callable[..., PairFunction]


@dataclass(frozen=True, eq=False)
class UnweightedColumn:
    """An input that needs the IDF of its `terms`, which is known only after every partition has been counted."""

    terms: Terms
    codes: Indices

    def apply_weights(self, idf: NDArray[np.float32]) -> pl.Series:
        return pack_weighted_hashes(self.terms.hashes, idf, self.codes)


def pack_weighted_hashes(hashes: Hashes, weights: NDArray[np.float32], codes: Indices) -> pl.Series:
    """Return, for each of `codes`, its hash with its weight in the low bits. The missing value is 0."""
    return pl.Series(pack_weights(hashes, weights).take(codes))


def load_weighted_hashes(column: pl.Series) -> PairFunction:
    """Return a function that gives the weight of a value if both rows of `column` have it, and otherwise zero."""
    return WeightedEquality(column.to_numpy(), np.arange(len(column), dtype=np.int32))
