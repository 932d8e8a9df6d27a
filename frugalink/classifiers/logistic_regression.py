"""Weighted logistic regression with soft labels and an offset, by damped Newton steps."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import ThreadpoolController

from frugalink.classifiers.base import Matrix
from frugalink.log_odds import Floats, softplus, to_probability

L2_PENALTY = 3.0  # On the coefficients of standardized attributes.
INTERCEPT_L2_PENALTY = 0.01
MAX_ROWS = 20_000

# These products are too small to parallelize, and on a loaded machine BLAS threads block one another.
limit_blas_threads = ThreadpoolController().wrap(limits=1, user_api="blas")


def minimize_loss(
    compute_loss: Callable[[Floats], tuple[float, Floats]],
    compute_step: Callable[[Floats, float, Floats], Floats],
    coefficients: Floats,
    *,
    max_iterations: int,
    tolerance: float = 0.0,
    min_step: float = 0.0,
) -> Floats:
    """Run Newton's method with a backtracking line search, and return the final coefficients.

    Args:
        compute_loss: Maps coefficients to the loss and the predictions.
        compute_step: Maps coefficients, their loss and their predictions to the Newton step, which is subtracted.
            A step of zero ends the iteration.
        coefficients: The starting point.
        max_iterations: The maximum number of steps.
        tolerance: The iteration ends when a step reduces the loss by no more than this fraction.
        min_step: The line search zeroes components of the step that are no larger than this.
    """
    loss, predictions = compute_loss(coefficients)
    for _ in range(max_iterations):
        if not (step := compute_step(coefficients, loss, predictions)).any():
            break
        while (trial := compute_loss(coefficients - step))[0] > loss and step.any():
            step = np.where(abs(step) > min_step, step / 2, 0)
        coefficients, improvement = coefficients - step, loss - trial[0]
        loss, predictions = trial
        if improvement <= tolerance * loss:
            break
    return coefficients


def build_l2_penalty(column_count: int) -> Floats:
    """Return the default L2 penalty of each column. The last column is the intercept."""
    return np.append(np.full(column_count - 1, L2_PENALTY), INTERCEPT_L2_PENALTY)


@limit_blas_threads
def predict_log_odds(design_matrix: Matrix, coefficients: Floats) -> Floats:
    return (design_matrix @ coefficients.astype(np.float32)).astype(np.float64)


@limit_blas_threads
def fit_logistic_regression(
    design_matrix: Matrix,
    targets: Floats,
    weights: Floats,
    *,
    initial_coefficients: Floats | None = None,
    prior_mean: Floats | float = 0.0,
    l2_penalty: Floats | None = None,
    offset: Floats | float = 0.0,
) -> Floats:
    """Return the coefficients whose log-odds, added to `offset`, best predict the probabilities `targets`.

    `l2_penalty` shrinks each coefficient towards `prior_mean`. More than `MAX_ROWS` rows are subsampled.
    """
    if l2_penalty is None:
        l2_penalty = build_l2_penalty(design_matrix.shape[1])
    if len(design_matrix) > MAX_ROWS:
        # Oversample probable matches and rows of high weight. The fixed seed lets repeated refits converge.
        importance = (0.1 + targets) * np.sqrt(weights).clip(max=3)
        sampling_rate = np.minimum(importance * MAX_ROWS / importance.sum(), 1)
        is_sampled = np.random.default_rng(0).random(len(sampling_rate)) < sampling_rate
        design_matrix, targets = design_matrix[is_sampled], targets[is_sampled]
        weights = weights[is_sampled] / sampling_rate[is_sampled]
        offset = np.broadcast_to(offset, len(is_sampled))[is_sampled]

    def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
        log_odds = predict_log_odds(design_matrix, coefficients) + offset
        row_losses = softplus(log_odds) - targets * log_odds
        return float(weights @ row_losses + l2_penalty @ (coefficients - prior_mean) ** 2 / 2), log_odds

    def compute_step(coefficients: Floats, _loss: float, log_odds: Floats) -> Floats:
        probabilities = to_probability(log_odds)
        curvature = weights * probabilities * (1 - probabilities)
        scaled_rows = design_matrix[curvature > 1e-4] * np.sqrt(curvature[curvature > 1e-4, None])
        residuals = (weights * (probabilities - targets)).astype(np.float32)
        gradient = residuals @ design_matrix + l2_penalty * (coefficients - prior_mean)
        return np.linalg.solve(scaled_rows.T @ scaled_rows + np.diag(l2_penalty), gradient)

    start = np.zeros(design_matrix.shape[1]) if initial_coefficients is None else initial_coefficients
    return minimize_loss(compute_loss, compute_step, start, max_iterations=40, tolerance=1e-3, min_step=1e-6)
