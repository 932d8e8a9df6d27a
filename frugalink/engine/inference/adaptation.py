"""Adapt a job's log-odds to a few noisy labels, and select the pairs whose labels would be most informative.

The change is a linear function of a pair's attributes and its current log-odds. Its coefficients have a Gaussian
prior centred on zero, and a label that contradicts a confident score counts as probably wrong. So a few labels,
right or wrong, move the uncertain pairs and cannot overturn the confident ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from frugalink.classifiers.base import Matrix
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.matcher import Scorer
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Labels, Pairs

MAX_PAIR_COUNT = 20_000
ANSWER_LOG_LIKELIHOOD_RATIO = 3.0  # That of an answer which is wrong about 5% of the time.
# Prior standard deviations of the change: to the intercept, to the scale, and from all attributes together.
INTERCEPT_STD, SCALE_STD, ATTRIBUTES_STD = 1.0, 0.15, 2.0
PAIR_VARIANCE = 1.0  # Of the part of a pair's error that it shares with no other pair.
MAX_SCALED_LOG_ODDS, MAX_Z_SCORE = 4.0, 3.0
MAX_SHIFT_PER_ROOT_LABEL = 0.7  # No log-odds change by more than this times the square root of the label count.
ITERATION_COUNT = 30
MAX_SELECTION_PAIR_COUNT = 3000


@dataclass(frozen=True, eq=False)
class NoisyLabels:
    pairs: Pairs
    log_likelihood_ratios: Floats  # Of each label under a match and under a non-match. 0 is uninformative.

    @classmethod
    def from_answers(cls, answers: Labels) -> NoisyLabels:
        return cls(answers.pairs, np.where(answers.is_match, 1, -1) * ANSWER_LOG_LIKELIHOOD_RATIO)


class LabelAdapter:
    """Holds the `pairs` of `scores` that are least certain, sorted by key, and their posterior `log_odds`."""

    def __init__(self, scores: PairScores, compute_vectors: Callable[[Pairs], Matrix]) -> None:
        self._scores, self._compute_vectors = scores, compute_vectors
        log_odds = scores.posterior_log_odds
        indices = np.flatnonzero(np.isfinite(log_odds))
        indices = np.sort(indices[np.argsort(abs(log_odds[indices]), kind="stable")[:MAX_PAIR_COUNT]])
        self.pairs, self.log_odds = scores.pairs[indices], log_odds[indices]
        vectors = compute_vectors(self.pairs)
        # Attributes are standardized over the uncertain pairs, since only those can change.
        is_present, weights = np.isfinite(vectors), _compute_curvature(self.log_odds / 1.5)
        totals = weights @ is_present + 1e-9
        self._means = weights @ np.where(is_present, vectors, 0) / totals
        deviations = np.sqrt(weights @ np.where(is_present, vectors - self._means, 0) ** 2 / totals)
        self._scales = np.where(deviations > 1e-3, deviations, np.inf)
        variance = weights @ (self._standardize(vectors) ** 2).sum(axis=1) / (weights.sum() + 1e-9)
        self._attribute_std = ATTRIBUTES_STD / np.sqrt(max(float(variance), 1))
        self.design_matrix = self._encode(vectors, self.log_odds)

    @classmethod
    def from_scores(cls, scorer: Scorer, scores: PairScores) -> LabelAdapter:
        return cls(scores, scorer.compute_vectors)

    def fit(self, labels: NoisyLabels, prior_scale: float = 1.0) -> Adaptation:
        """Return the maximum a posteriori change. Labels of pairs that have no score are ignored.

        `prior_scale` multiplies the prior standard deviation of every coefficient.
        """
        indices, is_scored = self._scores.pairs.find_keys(labels.pairs.keys)
        indices, ratios = indices[is_scored], labels.log_likelihood_ratios[is_scored]
        log_odds = self._scores.posterior_log_odds[indices]
        log_odds = np.where(np.isinf(log_odds), self._scores.field_log_odds[indices], log_odds)
        matrix = self._encode(self._compute_vectors(labels.pairs[is_scored]), log_odds)
        attenuation = 1 / np.sqrt(1 + np.pi * PAIR_VARIANCE / 8)  # Integrates out each pair's own error.
        matrix, log_odds = attenuation * matrix, attenuation * log_odds
        coefficients, precision = np.zeros(matrix.shape[1]), np.eye(matrix.shape[1])
        for _ in range(ITERATION_COUNT):  # EM, in which the true label is the latent variable.
            predicted = log_odds + matrix @ coefficients
            residuals = to_probability(predicted + ratios) - to_probability(predicted)
            weights = np.maximum(_compute_curvature(predicted), abs(residuals) / 2) * np.tanh(abs(ratios) / 2)
            precision = np.eye(len(coefficients)) / prior_scale**2 + (matrix.T * weights) @ matrix
            step = np.linalg.solve(precision, residuals @ matrix - coefficients / prior_scale**2)
            coefficients += step
            if abs(step).max() < 1e-3:
                break
        # Users often label only the errors that they noticed, so a few labels may all point the same way.
        limit = MAX_SHIFT_PER_ROOT_LABEL * prior_scale * np.sqrt(np.tanh(abs(ratios) / 2).sum() + 1e-9)
        shifts = (self.design_matrix @ coefficients).clip(-limit, limit)
        return Adaptation(self, labels.pairs, shifts, np.linalg.inv(precision))

    def _standardize(self, vectors: Matrix) -> Floats:
        return np.nan_to_num((vectors - self._means) / self._scales).clip(-MAX_Z_SCORE, MAX_Z_SCORE)

    def _encode(self, vectors: Matrix, log_odds: Floats) -> Floats:
        """Return rows whose coefficients have a standard normal prior."""
        scale_column = SCALE_STD * log_odds.clip(-MAX_SCALED_LOG_ODDS, MAX_SCALED_LOG_ODDS)
        attributes = self._attribute_std * self._standardize(vectors)
        return np.column_stack([attributes, scale_column, np.full(len(log_odds), INTERCEPT_STD)])


@dataclass(frozen=True, eq=False)
class Adaptation:
    adapter: LabelAdapter
    labelled_pairs: Pairs
    shifts: Floats  # Of `adapter.pairs`.
    covariance: Floats  # Of the coefficients, by the Laplace approximation.

    def get_shifts(self, pairs: Pairs) -> Floats:
        """Return the log-odds to add to each of `pairs`, without the direct effect of its own label."""
        indices, is_present = self.adapter.pairs.find_keys(pairs.keys)
        return np.append(self.shifts, 0)[indices] * is_present

    def select_pairs(self, count: int, excluded: Pairs | None = None, importance: Floats | None = None) -> Pairs:
        """Return up to `count` unlabelled pairs, each chosen as if the earlier ones had been labelled.

        A label's value is the expected reduction in errors: that of its own pair, and that of all pairs through the
        coefficients. `importance` is the cost of an error in each of `adapter.pairs`, by default 1.
        """
        pairs, matrix = self.adapter.pairs, self.adapter.design_matrix
        log_odds = self.adapter.log_odds + self.shifts
        importance = np.ones(len(pairs)) if importance is None else importance
        sensitivity = (matrix.T * (importance * _compute_curvature(log_odds) ** 2)) @ matrix
        excluded_keys = np.concatenate([self.labelled_pairs.keys, *([excluded.keys] if excluded else [])])
        indices = np.flatnonzero(~np.isin(pairs.keys, excluded_keys))
        indices = indices[np.argsort(abs(log_odds[indices]), kind="stable")[: max(MAX_SELECTION_PAIR_COUNT, count)]]
        pairs, matrix, curvature = pairs[indices], matrix[indices], _compute_curvature(log_odds[indices])
        own_values = importance[indices] * to_probability(-abs(log_odds[indices]))
        projected, discounts = matrix @ self.covariance, np.ones(len(pairs))
        selected: list[int] = []
        weighted = projected @ sensitivity
        for _ in range(min(count, len(pairs))):
            gains = curvature / (1 + curvature * np.einsum("ij,ij->i", projected, matrix))
            values = (own_values + 2 * gains * np.einsum("ij,ij->i", weighted, projected)) * discounts
            values[selected] = -np.inf
            selected.append(best := int(values.argmax()))
            updates = gains[best] * (projected @ matrix[best])
            projected -= np.outer(updates, projected[best])
            weighted -= np.outer(updates, weighted[best])
            # The label of one pair may decide the other pairs of its records.
            records = [pairs.left[best], pairs.right[best]]
            discounts[np.isin(pairs.left, records) | np.isin(pairs.right, records)] *= 0.1
        return pairs[np.array(selected, np.intp)]


def _compute_curvature(log_odds: Floats) -> Floats:
    probability = to_probability(log_odds)
    return probability * (1 - probability)
