"""Weighted labelled rows, importance sampling and cross-validation folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Categories, Mask, Matrix, Scores, to_columns
from frugalink.log_odds import softplus


@dataclass(frozen=True)
class TrainingSet:
    """The input of training. A classifier learns the log-odds to add to `offset`."""

    attributes: tuple[str, ...]
    categories: Categories
    values: Matrix
    is_match: Mask
    weights: Scores
    offset: Scores

    def __len__(self) -> int:
        return len(self.is_match)

    @property
    def columns(self) -> Matrix:
        """`values` with one contiguous row for each attribute."""
        return to_columns(self.values)

    def select_rows(self, rows: NDArray[np.intp]) -> TrainingSet:
        arrays = self.columns.take(rows, axis=1).T, self.is_match[rows], self.weights[rows], self.offset[rows]
        return TrainingSet(self.attributes, self.categories, *arrays)

    def apply_cost_ratio(self, cost_ratio: float) -> TrainingSet:
        """Multiply the weights of non-matches by `cost_ratio`, then restore the total weight."""
        weights = np.where(self.is_match, self.weights, self.weights * cost_ratio)
        return replace(self, weights=weights * (self.weights.sum() / weights.sum()))

    def compute_log_loss(self, log_odds: Scores) -> float:
        total_log_odds = self.offset + log_odds
        return float((self.weights * (softplus(total_log_odds) - self.is_match * total_log_odds)).sum())

    def sample_rows(
        self, importance: Scores, sample_size: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], TrainingSet]:
        """Draw about `sample_size` rows in proportion to `importance`, with inverse-probability weights."""
        sampling_rate = importance * (sample_size / importance.sum())
        for _ in range(8):  # Redistribute the excess of rates above 1 to the other rows.
            sampling_rate = np.minimum(sampling_rate * (sample_size / np.minimum(sampling_rate, 1).sum()), 1)
        rows = np.flatnonzero(rng.random(len(self)) < sampling_rate)
        sample = self.select_rows(rows)
        return rows, replace(sample, weights=sample.weights / sampling_rate[rows])


def assign_folds(
    is_match: Mask, groups: NDArray[Any] | None, fold_count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Return each row's fold index. A group is never split, and groups with matches are distributed evenly."""
    group_indices = np.arange(len(is_match)) if groups is None else np.unique(groups, return_inverse=True)[1]
    has_match = np.bincount(group_indices, weights=is_match) > 0
    order = rng.permutation(len(has_match))
    order = order[np.argsort(~has_match[order], kind="stable")]
    group_folds = np.empty_like(order)
    group_folds[order] = np.arange(len(order)) % fold_count
    return group_folds[group_indices]
