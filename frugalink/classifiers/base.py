"""The `Classifier` protocol. Attributes are float32 columns in which NaN marks a missing value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from frugalink.errors import InputError

ClassifierKind = Literal["adtree", "svm"]
type Matrix = NDArray[np.float32]
type Scores = NDArray[np.float64]
type Mask = NDArray[np.bool_]
# Maps the index of each categorical attribute to the names of its codes 0, 1, ...
type Categories = Mapping[int, Sequence[str]]
# Takes an attribute index and row indices, and returns the attribute's values in those rows.
type ColumnReader = Callable[[int, NDArray[np.int32]], NDArray[np.float32]]
FLOAT32_MAX = float(np.finfo(np.float32).max)
TRANSPOSE_BLOCK_SIZE = 1024  # Rows transposed together, so that they stay in the CPU cache.


class Classifier(Protocol):
    """A fitted, calibrated binary classifier."""

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attribute names, in column order."""

    @property
    def categories(self) -> Categories:
        """The category names of each categorical attribute, by attribute index."""

    def log_odds(self, values: Matrix) -> Scores:
        """Score each row.

        Args:
            values: A matrix with one column for each attribute.

        Returns:
            The calibrated log-odds of a match, for each row.

        Raises:
            InputError: `values` has the wrong shape.
        """

    def blame(self, values: Matrix) -> tuple[float, Scores]:
        """Decompose the log-odds of each row by attribute.

        Args:
            values: A matrix with one column for each attribute.

        Returns:
            A constant, and a matrix of contributions shaped like `values`. The constant plus a row's sum is its
            log-odds.

        Raises:
            InputError: `values` has the wrong shape.
        """

    def could_read(self, values: Matrix, unknown: Mask) -> Mask:
        """Find the cells that can affect the score.

        Args:
            values: A matrix with one column for each attribute.
            unknown: A mask of the cells of `values` that have not been computed yet.

        Returns:
            A mask of the cells that the classifier reads for at least one assignment of the `unknown` cells.
        """

    def rescaled(self, slope: float, intercept: float) -> Classifier:
        """Apply an affine transformation to the scores.

        Args:
            slope: The factor of the log-odds.
            intercept: The constant added to the scaled log-odds.

        Returns:
            A new classifier whose log-odds are `slope * log_odds + intercept`.
        """

    def to_json(self) -> dict[str, Any]:
        """Serialize the classifier.

        Returns:
            The JSON object that `classifiers.from_json` loads.
        """


@dataclass(frozen=True)
class ClassifierFit:
    """The result of `classifiers.fit`.

    Attributes:
        classifier: The fitted classifier.
        held_out: For each training row, the log-odds from a fold model that was trained without the row's group.
    """

    classifier: Classifier
    held_out: Scores


def to_matrix(values: Any, attributes: Sequence[str]) -> Matrix:
    """Convert `values` to float32 and validate its shape, since kernels do no bounds checking."""
    matrix = np.asarray(values, dtype=np.float32)
    if matrix.ndim != 2 or matrix.shape[1] != len(attributes):
        raise InputError(f"values must have rows of {len(attributes)} attributes, got shape {matrix.shape}.")
    return matrix


def to_columns(values: Matrix) -> Matrix:
    """Return the transpose of `values` in the one layout that kernels accept. Fortran order needs no copy."""
    if values.flags.f_contiguous and values.flags.writeable:
        return values.T
    columns = np.empty(values.shape[::-1], np.float32)
    for start in range(0, len(values), TRANSPOSE_BLOCK_SIZE):
        columns[:, start : start + TRANSPOSE_BLOCK_SIZE] = values[start : start + TRANSPOSE_BLOCK_SIZE].T
    return columns
