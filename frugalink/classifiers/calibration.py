"""Platt scaling: the affine map from held-out scores to calibrated log-odds."""

import numpy as np

from frugalink.classifiers.base import Scores
from frugalink.classifiers.logistic_regression import minimize_loss
from frugalink.classifiers.training_set import TrainingSet
from frugalink.log_odds import softplus, to_log_odds


def fit_platt_scaling(scores: Scores, training_set: TrainingSet) -> tuple[float, float]:
    """Return the slope and the intercept. Uninformative `scores` get a slope of zero, never a negative one."""
    mean_score = float(np.average(scores, weights=training_set.weights))
    if np.ptp(scores) > 1e-9:
        intercept, slope = _fit_coefficients(np.stack([np.ones(len(scores)), scores - mean_score]), training_set)
        if slope > 0:
            return float(slope), float(intercept - slope * mean_score)
    return 0.0, fit_intercept(training_set)


def fit_intercept(training_set: TrainingSet) -> float:
    """Return the constant that, added to the offset, minimizes the log loss."""
    if not training_set.offset.any():
        return float(to_log_odds(np.average(_smooth_labels(training_set), weights=training_set.weights)))
    return float(_fit_coefficients(np.ones((1, len(training_set))), training_set)[0])


def _smooth_labels(training_set: TrainingSet) -> Scores:
    """Return Platt's smoothed labels, which keep the coefficients finite."""
    non_match_weight, match_weight = np.bincount(training_set.is_match, training_set.weights, minlength=2)
    return np.where(training_set.is_match, (match_weight + 1) / (match_weight + 2), 1 / (non_match_weight + 2))


def _fit_coefficients(features: Scores, training_set: TrainingSet) -> Scores:
    """Fit a logistic regression to the smoothed labels.

    `features` has one row for each coefficient. Unlike `fit_logistic_regression`, this uses float64 and every
    training row, and runs to convergence. The result is part of the model JSON that is hashed into a training
    job's id, so a change in rounding changes that id.
    """
    weights, targets = training_set.weights, _smooth_labels(training_set)

    # einsum bypasses BLAS, whose threads would busy-wait on every other core for these small products.
    def compute_loss(coefficients: Scores) -> tuple[float, Scores]:
        log_odds = training_set.offset + np.einsum("t,ti->i", coefficients, features)
        log_normalizer = softplus(log_odds)
        return float((weights * (log_normalizer - targets * log_odds)).sum()), np.exp(log_odds - log_normalizer)

    def compute_step(_coefficients: Scores, loss: float, probabilities: Scores) -> Scores:
        gradient = np.einsum("ti,i->t", features, weights * (probabilities - targets))
        hessian = np.einsum("ti,ui->tu", features * (weights * probabilities * (1 - probabilities)), features)
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(features)), gradient)
        return np.zeros_like(step) if step @ gradient < 1e-10 * (1 + loss) else step

    return minimize_loss(compute_loss, compute_step, np.zeros(len(features)), max_iterations=100)
