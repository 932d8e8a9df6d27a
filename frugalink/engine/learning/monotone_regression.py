"""Logistic regression whose score is a monotone, piecewise linear function of each attribute."""

import numpy as np

from frugalink.classifiers.base import Categories, Matrix
from frugalink.classifiers.logistic_regression import minimize_loss
from frugalink.classifiers.svm import SVM
from frugalink.jit import kernel
from frugalink.log_odds import Floats, softplus, to_probability
from frugalink.parallel import map_chunks

L2_PENALTY, INTERCEPT_L2_PENALTY = 0.3, 0.001
MAX_ROW_COUNT = 12_000
SINGLE_SEGMENT_RADIUS = 2.5  # In standard deviations.
SWEEP_COUNT = 100


class MonotoneRegression:
    """Fitted on construction, to soft labels.

    Args:
        vectors: A row of attributes for each pair.
        directions: For each attribute, 1 if the score may only rise with it, and -1 if it may only fall.
        target_log_odds: The soft label of each pair.
        weights: The weight of each pair.
        max_row_count: With more pairs, a sample that favours the uncertain ones is used.
        segment_count: The number of linear segments of each attribute: 1 or 2.
        offset: Log-odds that are added to the score of each pair.
    """

    def __init__(
        self,
        vectors: Matrix,
        directions: Floats,
        target_log_odds: Floats,
        weights: Floats,
        max_row_count: int = MAX_ROW_COUNT,
        segment_count: int = 2,
        offset: Floats | None = None,
    ) -> None:
        targets = to_probability(target_log_odds)
        importance = weights * (targets * (1.05 - targets) + 0.002)
        rates = np.minimum(importance**0.7 * max_row_count / max((importance**0.7).sum(), 1e-9), 1)
        self._rows = rows = np.flatnonzero(np.random.default_rng(0).random(len(rates)) < rates)
        self._vectors, self._targets, self._weights = vectors, targets[rows], weights[rows] / rates[rows]
        self._place_knots(vectors[rows], directions, importance[rows] / rates[rows], segment_count)
        self._design_matrix = self._encode_vectors(vectors[rows])
        self._coefficients = np.zeros(self._design_matrix.shape[1])
        self.refit(np.zeros(len(vectors)) if offset is None else offset)

    def refit(self, offset: Floats, max_iterations: int = 30, step_size: float = 1.0) -> None:
        """Move the coefficients a fraction `step_size` of the way to their optimum under another `offset`."""
        matrix, targets, weights, offset = self._design_matrix, self._targets, self._weights, offset[self._rows]
        l2_penalty = np.append(np.full(matrix.shape[1] - 1, L2_PENALTY), INTERCEPT_L2_PENALTY)
        lower_bounds = np.where(np.arange(matrix.shape[1]) < self._scales.size, 0, -np.inf)

        def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
            log_odds = matrix @ coefficients.astype(np.float32) + offset
            loss = weights @ (softplus(log_odds) - targets * log_odds) + l2_penalty @ coefficients**2 / 2
            return float(loss), log_odds

        def compute_step(coefficients: Floats, _loss: float, log_odds: Floats) -> Floats:
            probabilities = to_probability(log_odds)
            curvature = (weights * probabilities * (1 - probabilities)).astype(np.float32)
            scaled_rows = matrix[curvature > 1e-4] * np.sqrt(curvature[curvature > 1e-4, None])
            gradient = (weights * (probabilities - targets)).astype(np.float32) @ matrix + l2_penalty * coefficients
            hessian = scaled_rows.T @ scaled_rows + np.diag(l2_penalty)
            return _solve_bounded(hessian, gradient, coefficients - lower_bounds)

        optimum = minimize_loss(
            compute_loss, compute_step, self._coefficients, max_iterations=max_iterations, tolerance=3e-4, min_step=1e-6
        )
        self._coefficients = self._coefficients + step_size * (optimum - self._coefficients)

    def compute_log_odds(self) -> Floats:
        """Return the score of each pair, without the offset."""
        vectors = self._vectors
        classifiers = self.build_classifiers(tuple(map(str, range(vectors.shape[1]))), {})
        return map_chunks(lambda rows: np.sum([c.log_odds(vectors[rows]) for c in classifiers], axis=0), len(vectors))

    def build_classifiers(self, names: tuple[str, ...], categories: Categories) -> list[SVM]:
        """Return a linear classifier for each segment, the highest first. Their log-odds add up to the score."""
        slopes = self._coefficients[: self._scales.size].reshape(self._scales.shape) * self._scales
        constant, missing_scores = float(self._coefficients[-1]), np.zeros(len(names))
        missing_scores[self._indicator_indices] = self._coefficients[self._scales.size : -1]
        centres, knots, classifiers = self._centres.astype(float), self._knots.astype(float), []
        for weights, lower, upper in reversed(list(zip(slopes, knots, knots[1:], strict=False))):
            category_scores = {
                k: weights[k] * (np.clip(np.arange(len(codes)), lower[k], upper[k]) - centres[k])
                for k, codes in categories.items()
            }
            weights[list(categories)] = 0
            classifiers.append(
                SVM(names, categories, constant, weights, centres, lower, upper, missing_scores, category_scores)
            )
            constant, missing_scores = 0.0, np.zeros(len(names))
        return classifiers

    def _place_knots(self, vectors: Matrix, directions: Floats, importance: Floats, segment_count: int) -> None:
        """Two segments span an attribute's range and meet at its mean over the uncertain pairs."""
        is_present, weights = np.isfinite(vectors), importance.astype(np.float32)
        totals = weights @ is_present + 1e-9
        means = weights @ np.where(is_present, vectors, 0) / totals
        deviations = np.sqrt(weights @ np.where(is_present, vectors - means, 0) ** 2 / totals)
        bounds = [np.fmin.reduce(vectors, initial=np.inf), np.fmax.reduce(vectors, initial=-np.inf)]
        lowest, highest = np.where(np.isfinite(bounds), bounds, 0).astype(np.float32)
        centres = self._centres = means.clip(lowest, highest)
        radii = SINGLE_SEGMENT_RADIUS * deviations
        knots = [lowest, centres, highest] if segment_count == 2 else [centres - radii, centres + radii]
        self._knots = np.clip(knots, lowest, highest)
        widths = np.diff(self._knots, axis=0)
        scales = np.where(widths > 1e-5, directions / np.maximum(deviations, widths / 6 + 1e-9), 0)
        self._scales = scales.astype(np.float32)
        # Attributes that are always missing together share one indicator.
        patterns = {is_present[:, k].tobytes(): k for k in np.flatnonzero(~is_present.all(axis=0))[::-1]}
        self._indicator_indices = np.sort([*patterns.values()]).astype(int)

    def _encode_vectors(self, vectors: Matrix) -> Matrix:
        """Return the standardized segments, the missing-value indicators and an intercept column."""
        is_missing, knots = np.isnan(vectors), self._knots - self._centres
        centred = np.where(is_missing, 0, vectors - self._centres)
        segments = [centred.clip(knots[k], knots[k + 1]) * scales for k, scales in enumerate(self._scales)]
        intercept = np.ones((len(vectors), 1), bool)
        return np.hstack([*segments, is_missing[:, self._indicator_indices], intercept], dtype=np.float32)


@kernel
def _solve_bounded(hessian: Floats, gradient: Floats, max_step: Floats) -> Floats:
    """Return the Newton step, with no component above `max_step`, by coordinate descent."""
    step, residual = np.zeros(len(gradient)), gradient.copy()
    for _ in range(SWEEP_COUNT):
        for i in range(len(step)):
            change = min(step[i] + residual[i] / hessian[i, i], max_step[i]) - step[i]
            step[i] += change
            for j in range(len(step) if change else 0):
                residual[j] -= change * hessian[i, j]
    return step
