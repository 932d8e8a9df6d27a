"""The Platt-scaled linear SVM. A missing value has its own weight, so nothing is imputed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Categories, ColumnReader, Mask, Matrix, Scores, to_columns, to_matrix
from frugalink.classifiers.logistic_regression import limit_blas_threads
from frugalink.classifiers.serialization import build_header, parse_header, parse_list, parse_number
from frugalink.classifiers.training_set import TrainingSet
from frugalink.jit import non_allocating_kernel
from frugalink.parallel import map_parallel

C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0)  # The values of the penalty parameter C that cross-validation compares.
DEFAULT_C = 0.1  # Without cross-validation.
LOG_ODDS_AT_MARGIN = 4.0  # The typical Platt slope. It converts an offset to the scale of the SVM.


@dataclass(frozen=True, eq=False)
class SVM:
    """A `Classifier` that sums one term for each attribute. The terms are log-odds: they include Platt scaling.

    A numeric value x of attribute k is clipped to the training range and adds `weights[k] * (x - centres[k])`.
    A category adds its entry of `category_scores[k]`, and a missing value adds `missing_scores[k]`.
    """

    attributes: tuple[str, ...]
    categories: Categories
    constant: float
    weights: Scores
    centres: Scores
    lower_bounds: Scores
    upper_bounds: Scores
    missing_scores: Scores
    category_scores: dict[int, Scores]

    def log_odds(self, values: Matrix) -> Scores:
        """See `Classifier.log_odds`."""
        columns = to_columns(to_matrix(values, self.attributes))
        return self.lazy_log_odds(columns.shape[1], lambda attribute_index, _: columns[attribute_index])

    def lazy_log_odds(self, rows: int, column: ColumnReader) -> Scores:
        """Score rows, requesting only the attributes that have a non-zero weight.

        Args:
            rows: The number of rows.
            column: Called as `column(attribute_index, row_indices)`; returns the attribute's values in those rows.

        Returns:
            The calibrated log-odds of a match, for each row.
        """
        row_indices, log_odds = np.arange(rows, dtype=np.int32), np.full(rows, self.constant)
        if rows:
            for attribute_index in np.flatnonzero(self._get_used_mask()).tolist():
                self._add_contribution(attribute_index, column(attribute_index, row_indices), log_odds)
        return log_odds

    def blame(self, values: Matrix) -> tuple[float, Scores]:
        """See `Classifier.blame`."""
        columns = to_columns(to_matrix(values, self.attributes))
        contributions = np.zeros(columns.shape)
        for attribute_index, column in enumerate(columns):
            self._add_contribution(attribute_index, column, contributions[attribute_index])
        return self.constant, contributions.T

    def could_read(self, values: Matrix, unknown: Mask) -> Mask:
        """See `Classifier.could_read`."""
        return np.tile(self._get_used_mask(), (len(values), 1))

    def rescaled(self, slope: float, intercept: float) -> SVM:
        """See `Classifier.rescaled`."""
        return replace(
            self,
            constant=slope * self.constant + intercept,
            weights=slope * self.weights,
            missing_scores=slope * self.missing_scores,
            category_scores={index: slope * scores for index, scores in self.category_scores.items()},
        )

    def to_json(self) -> dict[str, Any]:
        """See `Classifier.to_json`."""
        return build_header("svm", self.attributes, self.categories) | {
            "constant": self.constant,
            "weights": self.weights.tolist(),
            "centres": self.centres.tolist(),
            "lowest": self.lower_bounds.tolist(),
            "highest": self.upper_bounds.tolist(),
            "if_missing": self.missing_scores.tolist(),
            "if_category": {str(index): scores.tolist() for index, scores in self.category_scores.items()},
        }

    @classmethod
    def from_json(cls, model: dict[str, Any]) -> SVM:
        def parse_array(value: Any, length: int) -> Scores:
            if len(parse_list(value)) != length:
                raise ValueError(f"expected a list of {length} numbers, got {len(value)}")
            return np.array([parse_number(number) for number in value])

        attributes, categories = parse_header(model)
        return cls(
            attributes,
            categories,
            parse_number(model["constant"]),
            weights=parse_array(model["weights"], len(attributes)),
            centres=parse_array(model["centres"], len(attributes)),
            lower_bounds=parse_array(model["lowest"], len(attributes)),
            upper_bounds=parse_array(model["highest"], len(attributes)),
            missing_scores=parse_array(model["if_missing"], len(attributes)),
            category_scores={
                index: parse_array(model["if_category"][str(index)], len(names)) for index, names in categories.items()
            },
        )

    def _get_used_mask(self) -> Mask:
        is_used = (self.weights != 0) | (self.missing_scores != 0)
        for attribute_index, scores in self.category_scores.items():
            is_used[attribute_index] |= scores.any()
        return is_used

    def _add_contribution(self, index: int, column: NDArray[np.float32], sums: Scores) -> None:
        """Add the term of attribute `index` for each value of `column` to `sums`."""
        values = np.require(column, np.float32, ["C", "W"]).reshape(sums.shape)  # Kernels do no bounds checking.
        missing_score = self.missing_scores[index]
        if (scores := self.category_scores.get(index)) is not None:
            _add_category_scores(values, scores, missing_score, sums)
        else:
            line = self.weights[index], self.centres[index], self.lower_bounds[index], self.upper_bounds[index]
            _add_numeric_scores(values, *line, missing_score, sums)


@non_allocating_kernel
def _add_category_scores(values: NDArray[np.float32], scores: Scores, missing_score: float, sums: Scores) -> None:
    for row in range(len(sums)):
        if 0 <= values[row] < len(scores) and values[row] == int(values[row]):
            sums[row] += scores[int(values[row])]
        elif values[row] != values[row]:
            sums[row] += missing_score


@non_allocating_kernel
def _add_numeric_scores(
    values: NDArray[np.float32],
    weight: float,
    centre: float,
    lower: float,
    upper: float,
    missing_score: float,
    sums: Scores,
) -> None:
    for row in range(len(sums)):
        score = weight * (min(max(np.float64(values[row]), lower), upper) - centre)
        sums[row] += missing_score if values[row] != values[row] else score


@limit_blas_threads
def train_svm(training_set: TrainingSet, fold_indices: NDArray[np.intp] | None) -> tuple[SVM, list[SVM]]:
    """Return the SVM of all rows and the SVM of each fold, at the C with the lowest held-out loss."""
    design, signs = _DesignMatrix(training_set), np.where(training_set.is_match, 1.0, -1.0)
    margins = 1 - signs * training_set.offset / LOG_ODDS_AT_MARGIN
    signed_rows = np.multiply(design.values, signs[:, None], order="C")
    origin = np.zeros(design.values.shape[1])
    if fold_indices is None:
        return design.build_svm(minimize_hinge_loss(signed_rows, margins, DEFAULT_C * training_set.weights, origin)), []

    hyperplanes, trials = [origin] * (int(fold_indices.max()) + 1), []
    for penalty in C_GRID:
        weights = penalty * training_set.weights
        problems = [(weights * (fold_indices != fold), hyperplane) for fold, hyperplane in enumerate(hyperplanes)]
        hyperplanes = map_parallel(lambda problem: minimize_hinge_loss(signed_rows, margins, *problem), problems)
        slack = np.maximum(margins - np.einsum("ij,ij->i", signed_rows, np.array(hyperplanes)[fold_indices]), 0)
        trials.append((training_set.weights @ slack**2, weights, hyperplanes))
    _, weights, hyperplanes = min(trials, key=lambda trial: trial[0])
    svm = design.build_svm(minimize_hinge_loss(signed_rows, margins, weights, hyperplanes[0]))
    return svm, [design.build_svm(hyperplane) for hyperplane in hyperplanes]


def minimize_hinge_loss(signed_rows: Scores, margins: Scores, weights: Scores, hyperplane: Scores) -> Scores:
    """Minimize |w|^2 / 2 + sum(weights * max(0, margins - signed_rows @ w)^2) by Newton steps from w = `hyperplane`.

    This is the objective of LinearSVC with a separate margin for each row, through which the offset enters.
    """

    def compute_loss(hyperplane: Scores, slack: Scores) -> float:
        return float(hyperplane @ hyperplane / 2 + weights @ np.maximum(slack, 0) ** 2)

    slack = margins - signed_rows @ hyperplane
    loss = compute_loss(hyperplane, slack)
    for _ in range(50):
        is_support = (slack > 0) & (weights > 0)
        row_scales = np.sqrt(2 * weights[is_support])
        scaled_rows = signed_rows[is_support]
        scaled_rows *= row_scales[:, None]
        hessian = np.eye(len(hyperplane)) + scaled_rows.T @ scaled_rows
        step = np.linalg.solve(hessian, (row_scales * margins[is_support]) @ scaled_rows) - hyperplane
        slack_step = signed_rows @ step
        while (trial_loss := compute_loss(hyperplane + step, slack - slack_step)) > loss:
            step, slack_step = step / 2, slack_step / 2
        hyperplane, slack = hyperplane + step, slack - slack_step
        if loss - trial_loss <= 1e-6 * loss:
            break
        loss = trial_loss
    return hyperplane


class _DesignMatrix:
    """The solver's input: a constant, standardized numeric attributes, and indicator columns."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.attributes, self.categories = training_set.attributes, training_set.categories
        values = training_set.values.astype(np.float64)
        is_missing, is_numeric = np.isnan(values), np.isfinite(values)
        is_numeric[:, list(self.categories)] = False
        has_numbers = is_numeric.any(axis=0)
        self.lower_bounds = np.where(has_numbers, values.min(axis=0, where=is_numeric, initial=np.inf), 0)
        self.upper_bounds = np.where(has_numbers, values.max(axis=0, where=is_numeric, initial=-np.inf), 0)
        self.numeric_indices = np.flatnonzero(self.lower_bounds < self.upper_bounds)
        self.nullable_indices = np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0))

        clipped = np.clip(values, self.lower_bounds, self.upper_bounds)[:, self.numeric_indices]
        self.centres = np.zeros(values.shape[1])
        self.centres[self.numeric_indices], self.scales = np.nanmean(clipped, axis=0), np.nanstd(clipped, axis=0)
        blocks = [
            np.ones((len(values), 1)),
            np.nan_to_num((clipped - self.centres[self.numeric_indices]) / self.scales),
            is_missing[:, self.nullable_indices],
            # This column lets the solver correct the assumed scale of the offset. Its weight is discarded.
            training_set.offset[:, None] / LOG_ODDS_AT_MARGIN,
            *(values[:, [index]] == np.arange(len(names)) for index, names in self.categories.items()),
        ]
        self.block_ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
        self.values = np.hstack(blocks)

    def build_svm(self, hyperplane: Scores) -> SVM:
        constant, numeric, missing, _, *categorical = np.split(hyperplane * LOG_ODDS_AT_MARGIN, self.block_ends)
        weights, missing_scores = np.zeros((2, len(self.centres)))
        weights[self.numeric_indices], missing_scores[self.nullable_indices] = numeric / self.scales, missing
        arrays = weights, self.centres, self.lower_bounds, self.upper_bounds, missing_scores
        category_scores = dict(zip(self.categories, categorical, strict=True))
        return SVM(self.attributes, self.categories, float(constant[0]), *arrays, category_scores)
