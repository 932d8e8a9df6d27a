"""The boosting losses. A loss updates the `statistics` of each row as scores are added.

The log loss is minimized by Newton steps, and its statistics are the negative gradient and the Hessian. It is more
robust to label noise than the exponential loss of the reference ADTree.

The statistics of the exponential loss are the match and non-match weights. A round multiplies a row's weight by
`outer * exp(-inner * sign * score)`. The row's cost is `inner` in AdaC1, `outer` in AdaC2, and both in AdaC3. The
scores of all three minimize one upper bound on the next total weight, in which a row adds `outer * (1 + inner) / 2`
to the weight of its class and `outer * (1 - inner) / 2` to that of the other class. The bound requires costs of at
most 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.bitsets import Indices
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.base import Mask, Scores
from frugalink.classifiers.calibration import fit_intercept
from frugalink.classifiers.training_set import TrainingSet
from frugalink.jit import non_allocating_kernel

type Statistics = NDArray[np.complex128]  # A complex number is only a pair of floats that adds in one instruction.
MAX_STEP = 4.0  # In log-odds. A Newton step overshoots where the Hessian is small.


class Loss(NamedTuple):
    is_logistic: bool
    smoothing: float
    is_match: Mask
    statistics: Statistics  # Zero for a held-out row.
    row_scores: Scores  # The sum of the scores added so far, also for a held-out row.
    weights: Scores  # For the log loss.
    odds: Scores
    exponents: Scores  # For the exponential loss, by class: non-match, match.
    outer_costs: Scores


def create_loss(
    training_set: TrainingSet, is_training: Mask, hyperparameters: Hyperparameters, cost_ratio: float
) -> tuple[Loss, float]:
    """Return the loss of the rows in `is_training`, and the best constant score, which the loss already includes."""
    boosting, smoothing = hyperparameters.boosting, float(hyperparameters.smoothing)
    training_set = replace(training_set, weights=training_set.weights * is_training)
    if boosting in ("logistic", "exponential") and cost_ratio != 1:
        training_set = training_set.apply_cost_ratio(cost_ratio)
    is_match, weights, offset = training_set.is_match, training_set.weights, training_set.offset
    costs, ones = np.array([cost_ratio, 1.0]) / max(cost_ratio, 1.0), np.ones(2)
    exponents = np.array([1.0, -1.0]) * (costs if boosting in ("adac1", "adac3") else ones)
    outer_costs = costs if boosting in ("adac2", "adac3") else ones
    statistics, row_scores = np.empty(len(weights), np.complex128), np.zeros(len(weights))
    arrays = is_match, statistics, row_scores, weights, np.exp(offset), exponents, outer_costs
    loss = Loss(boosting == "logistic", smoothing, *arrays)
    if loss.is_logistic:
        constant = fit_intercept(training_set)
    else:
        labels, class_statistics = is_match.astype(np.intp), outer_costs * (1 - exponents + (1 + exponents) * 1j) / 2
        statistics[:] = weights * np.exp(exponents[labels] * offset / 2) * class_statistics[labels]
        constant = compute_score(loss, statistics.sum())
    add_score(loss, np.arange(len(weights), dtype=np.uint32), constant)
    return loss, constant


@non_allocating_kernel
def sum_statistics(statistics: Statistics, rows: Indices) -> complex:
    total = 0j
    for row in rows:
        total += statistics[row]
    return total


@non_allocating_kernel
def compute_score(loss: Loss, statistics: complex) -> float:
    """Return the best score of a node whose rows have these summed `statistics`."""
    if loss.is_logistic:
        return max(-MAX_STEP, min(statistics.real / (statistics.imag + loss.smoothing), MAX_STEP))
    return np.log((statistics.real + loss.smoothing) / (statistics.imag + loss.smoothing)) / 2


@non_allocating_kernel
def add_score(loss: Loss, rows: Indices, score: float) -> None:
    statistics, odds = loss.statistics, loss.odds
    if loss.is_logistic:
        factor = np.exp(score)
        for row in rows:
            loss.row_scores[row] += score
            odds[row] = row_odds = min(odds[row] * factor, 1e100)
            complement = 1 / (1 + row_odds)
            probability, weight, label = row_odds * complement, loss.weights[row], np.float64(loss.is_match[row])
            residual = label * complement - (1 - label) * probability  # A branch on the label would be mispredicted.
            statistics[row] = complex(weight * residual, weight * probability * complement)
    else:
        non_match_factor, match_factor = np.exp(loss.exponents[0] * score), np.exp(loss.exponents[1] * score)
        for row in rows:
            loss.row_scores[row] += score
            statistics[row] *= match_factor if loss.is_match[row] else non_match_factor


@non_allocating_kernel
def apply_outer_costs(loss: Loss) -> None:
    """End a round. The total weight is restored, since it would otherwise decay below `smoothing`."""
    statistics, old_total, new_total = loss.statistics, 0j, 0j
    if loss.outer_costs[0] != loss.outer_costs[1]:
        for row in range(len(statistics)):
            old_total += statistics[row]
            statistics[row] *= loss.outer_costs[np.uint8(loss.is_match[row])]
            new_total += statistics[row]
        for row in range(len(statistics)):
            statistics[row] *= (old_total.real + old_total.imag) / (new_total.real + new_total.imag)
