"""Evaluate links and scores against ground truth."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from frugalink.log_odds import Floats
from frugalink.plots import render_line_chart
from frugalink.records.table import Labels, Pairs

REPORTED_PRECISIONS = (0.985, 0.99, 0.995, 1.0)


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Precision and recall of the pairs that score at least each threshold. Tied pairs share a threshold."""

    thresholds: Floats  # Descending.
    precision: Floats
    recall: Floats

    @classmethod
    def from_scores(cls, pairs: Pairs, scores: Floats, labels: Labels) -> Self:
        """Build the curve. Recall counts every match in `labels`, including those that are not in `pairs`."""
        pair_labels = labels.get_labels(pairs)
        scores, is_match = scores[pair_labels >= 0], pair_labels[pair_labels >= 0]
        thresholds, ranks = np.unique(-scores, return_inverse=True)
        true_positives, link_counts = np.cumsum(np.bincount(ranks, is_match)), np.cumsum(np.bincount(ranks))
        return cls(-thresholds, true_positives / link_counts, true_positives / max(len(labels.matches), 1))

    def get_recall_at(self, precision: float) -> float:
        return float(self.recall[self.precision >= precision].max(initial=0))

    def find_best_f1(self) -> tuple[float, float | None]:
        """Return the highest F1, and the lowest linked score at that F1."""
        if not len(self.thresholds):
            return 0.0, None
        f1 = 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-300)
        return float(f1.max()), float(self.thresholds[f1.argmax()])


@dataclass(frozen=True)
class Misclassification:
    """A false positive or a false negative. `probability` is None for a pair that was not scored."""

    left_id: str
    right_id: str
    probability: float | None
    left_name: str = ""
    right_name: str = ""

    def to_json(self) -> dict[str, Any]:
        ids = {"left_id": self.left_id, "right_id": self.right_id}
        return ids | {"probability": self.probability, "left_name": self.left_name, "right_name": self.right_name}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Links compared with ground truth. For clusters, every pair within a cluster counts as a link.

    Attributes:
        true_positive_count: Links that are matches.
        false_positive_count: Links that are non-matches.
        false_negative_count: Matches that are not linked.
        unlabelled_count: Links without a label. No metric includes them.
        threshold: The score above which a pair counted as a link, or None if the input was links.
        cost: The total misclassification cost.
        curve: The precision-recall curve, or None if the input had no scores.
        worst_wrong: The false positives with the highest scores.
        worst_missed: The false negatives with the lowest scores.
    """

    true_positive_count: int
    false_positive_count: int
    false_negative_count: int
    unlabelled_count: int
    threshold: float | None
    cost: float
    curve: PrecisionRecallCurve | None
    worst_wrong: tuple[Misclassification, ...]
    worst_missed: tuple[Misclassification, ...]

    @property
    def precision(self) -> float:
        """The fraction of labelled links that are matches."""
        return self.true_positive_count / max(self.true_positive_count + self.false_positive_count, 1)

    @property
    def recall(self) -> float:
        """The fraction of matches that are linked."""
        return self.true_positive_count / max(self.true_positive_count + self.false_negative_count, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of `precision` and `recall`."""
        error_count = self.false_positive_count + self.false_negative_count
        return 2 * self.true_positive_count / max(2 * self.true_positive_count + error_count, 1)

    @property
    def recall_at(self) -> dict[float, float]:
        """The maximum recall over thresholds at precision 0.985, 0.99, 0.995 and 1. Empty without scores."""
        return {target: self.curve.get_recall_at(target) for target in REPORTED_PRECISIONS} if self.curve else {}

    def to_json(self) -> dict[str, Any]:
        """Serialize the evaluation.

        Returns:
            The object that `frugalink evaluate --json` prints.
        """
        best_f1, best_threshold = self.curve.find_best_f1() if self.curve else (None, None)
        return {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "right": self.true_positive_count,
            "wrong": self.false_positive_count,
            "missed": self.false_negative_count,
            "unlabelled": self.unlabelled_count,
            "threshold": self.threshold,
            "cost": self.cost,
            "best_f1": best_f1,
            "best_threshold": best_threshold,
            "recall_at": {f"{precision:g}": recall for precision, recall in self.recall_at.items()},
            "worst_wrong": [error.to_json() for error in self.worst_wrong],
            "worst_missed": [error.to_json() for error in self.worst_missed],
        }

    def plot(self) -> str:
        """Plot precision against recall, with a marker at the evaluated links.

        Returns:
            An SVG document.
        """
        recall, precision = (self.curve.recall, self.curve.precision) if self.curve else (np.empty(0),) * 2
        # Crop the tail of the curve, where most added links are false positives and precision only falls.
        min_precision = max(0.0, 1 - 4 * (1 - min(self.precision, self.f1, 0.995)))
        point_count = np.flatnonzero(precision >= min_precision).max(initial=-1) + 1
        recall, precision = recall[:point_count], precision[:point_count]
        return render_line_chart(
            {"scores": (np.append(recall[:1] * 0, recall), np.append(precision[:1], precision))},
            title="Precision and recall at each threshold",
            x_label="recall (fraction of matches that are linked)",
            y_label="precision (fraction of links that are matches)",
            x_range=(0, 1),
            y_range=(precision.min(initial=min_precision), 1),
            markers={f"as decided: F1 {self.f1:.3f}": (self.recall, self.precision)},
        )

    def __repr__(self) -> str:
        return f"Evaluation(precision={self.precision:.4f}, recall={self.recall:.4f}, f1={self.f1:.4f})"


def select_worst_errors(
    errors: Pairs, scored_pairs: Pairs, scores: Floats, limit: int, *, is_highest_first: bool
) -> tuple[Pairs, Floats]:
    """Return up to `limit` of `errors`, ordered by score, and their scores. An unscored pair (NaN) ranks lowest."""
    _, indices, score_indices = np.intersect1d(errors.keys, scored_pairs.keys, assume_unique=True, return_indices=True)
    error_scores = np.full(len(errors), np.nan)
    error_scores[indices] = scores[score_indices]
    sort_keys = np.where(np.isnan(error_scores), -np.inf, error_scores) * (-1 if is_highest_first else 1)
    order = np.argsort(sort_keys, kind="stable")
    # One misassigned record causes many errors, which would fill the result. So prefer each record's first error.
    repeated_record_counts = np.full(len(order), 2)
    for records in (errors.left, errors.right):
        repeated_record_counts[np.unique(records[order], return_index=True)[1]] -= 1
    selected_indices = order[np.sort(np.argsort(repeated_record_counts, kind="stable")[:limit])]
    return errors[selected_indices], error_scores[selected_indices]
