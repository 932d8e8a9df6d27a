"""Select the threshold with the highest recall at which held-out labels guarantee a target precision."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import betaincinv

from frugalink.errors import InputError
from frugalink.log_odds import Floats
from frugalink.records.connected_components import find_connected_components
from frugalink.records.table import Labels, Pairs

CONFIDENCE = 0.95
THRESHOLD_STEP = 0.05  # The resolution of thresholds, in log-odds.
MIN_THRESHOLD, MAX_THRESHOLD = -4.0, 30.0


@dataclass(frozen=True)
class LinkCounts:
    """Counts of the labelled links at one threshold.

    Links that share a record are correlated: one false merge creates many false positives. So errors are counted by
    connected component.
    """

    true_positives: float
    false_positives: float
    squared_false_positives: float  # The sum, over components, of the squared number of false positives.
    component_size: float  # The mean, over links, of the number of links in the same component.

    @classmethod
    def from_links(cls, links: Pairs, labels: Labels) -> Self:
        link_labels = labels.get_labels(links)
        if not (link_labels >= 0).any():
            return cls(0, 0, 0, 1)
        components = find_connected_components(int(links.right.max()) + 1, links)[links.left]
        sizes, errors = np.bincount(components, link_labels >= 0), np.bincount(components, link_labels == 0)
        component_size = float(sizes @ sizes / sizes.sum())
        return cls(int((link_labels == 1).sum()), errors.sum(), float(errors @ errors), component_size)

    @property
    def precision(self) -> float:
        return float(self.true_positives / max(self.true_positives + self.false_positives, 1))

    def compute_lower_bound(self, scale: float = 1.0) -> float:
        """Return the Clopper-Pearson lower bound on precision for `scale` times as many labels.

        That bound assumes one more error than was observed. Here it is one more false component, as in the Fay-Feuer
        bound for weighted counts, and the counts are divided by the design effect of the correlated errors.
        """
        if not self.true_positives:
            return 0.0
        errors = scale * self.false_positives + self.component_size
        design_effect = (scale * self.squared_false_positives + self.component_size**2) / errors
        return float(betaincinv(scale * self.true_positives / design_effect, errors / design_effect, 1 - CONFIDENCE))

    def has_too_few_links(self, target_precision: float) -> bool:
        """Return whether the links are precise, but too few to guarantee `target_precision` even without errors."""
        # A threshold so low that all records form one cluster also has few components, but it is not precise.
        error_free_counts = LinkCounts(self.true_positives + self.false_positives, 0, 0, self.component_size)
        is_precise = self.precision >= target_precision * bool(self.false_positives)
        return is_precise and error_free_counts.compute_lower_bound() < target_precision


@dataclass(frozen=True)
class ThresholdSelection:
    """A threshold and its metrics on the held-out labels."""

    target_precision: float
    threshold_log_odds: float
    precision: float
    lower_bound: float
    recall: float
    match_count: int
    required_match_count: int | None  # For a guarantee. None if `is_guaranteed`, or if no count is sufficient.

    @property
    def is_guaranteed(self) -> bool:
        return self.lower_bound >= self.target_precision

    @property
    def cost_ratio(self) -> float:
        """The ratio `fp_cost / fn_cost` at which this threshold is optimal."""
        return math.exp(self.threshold_log_odds)

    def __str__(self) -> str:
        metrics = (
            f"On held-out labels precision is {self.precision:.4f} (at least {self.lower_bound:.4f} with "
            f"{CONFIDENCE:.0%} confidence) and recall {self.recall:.4f}."
        )
        if self.is_guaranteed:
            return f"A false positive now costs as much as {self.cost_ratio:.3g} false negatives. {metrics}"
        failure = f"Precision {self.target_precision:g} cannot be guaranteed"
        if self.required_match_count is None:
            return f"{failure}: no threshold does better than that. {metrics}"
        requirement = f"about {self.required_match_count:,} are required"
        return f"{failure} from {self.match_count:,} labelled matches: {requirement}. {metrics}"


def check_precision(precision: float) -> None:
    if not 0 < precision < 1:
        raise InputError(f"precision must be above 0 and below 1, such as 0.99, got precision={precision:g}.")


def select_threshold(
    target_precision: float, pairs: Pairs, log_odds: Floats, labels: Labels, resolve_links: Callable[[float], Pairs]
) -> ThresholdSelection:
    """Select a threshold by bisection.

    Args:
        target_precision: The precision to guarantee with confidence `CONFIDENCE`.
        pairs: The scored pairs.
        log_odds: Their held-out posterior log-odds.
        labels: The ground truth.
        resolve_links: Maps a threshold in log-odds to the links, or to the pairs within clusters.
    """
    check_precision(target_precision)
    thresholds = _list_thresholds(log_odds, labels.get_labels(pairs) == 1)
    evaluated: dict[float, LinkCounts] = {}

    def count_links(threshold: float) -> LinkCounts:
        if threshold not in evaluated:
            evaluated[threshold] = LinkCounts.from_links(resolve_links(threshold), labels)
        return evaluated[threshold]

    def bisect_thresholds(candidates: list[float], is_high_enough: Callable[[LinkCounts], bool]) -> None:
        bisect_left(candidates, True, key=lambda threshold: is_high_enough(count_links(threshold)))

    def is_guaranteed(counts: LinkCounts) -> bool:
        return counts.compute_lower_bound() >= target_precision

    # The bound is too low either because of errors, which a higher threshold removes, or because of too few links.
    bisect_thresholds(thresholds, lambda counts: is_guaranteed(counts) or counts.has_too_few_links(target_precision))
    if not any(map(is_guaranteed, evaluated.values())):  # With few labels the bound is not monotonic, so scan a grid.
        non_negative = sorted({0.0, *(threshold for threshold in thresholds if threshold > 0)})
        for threshold in non_negative[:: max(1, len(non_negative) // 8)]:
            count_links(threshold)
        bisect_thresholds(non_negative, lambda c: c.precision > target_precision or not c.false_positives)
    match_count, required_count = int(labels.is_match.sum()), None
    if guaranteed := [(c.true_positives, -c.false_positives, t) for t, c in evaluated.items() if is_guaranteed(c)]:
        *_, threshold = max(guaranteed)
    else:
        *_, threshold = max(
            (c.precision > target_precision, c.compute_lower_bound(), t) for t, c in evaluated.items() if t >= 0
        )
        required_count = _compute_required_match_count(evaluated[threshold], target_precision, match_count)
    counts = evaluated[threshold]
    bound, recall = counts.compute_lower_bound(), counts.true_positives / max(match_count, 1)
    return ThresholdSelection(target_precision, threshold, counts.precision, bound, recall, match_count, required_count)


def _list_thresholds(log_odds: Floats, is_match: np.ndarray) -> list[float]:
    """Return ascending thresholds, each halfway between a match and the next lower pair. No other adds recall."""
    bins = np.floor(np.clip(log_odds, MIN_THRESHOLD - 1, MAX_THRESHOLD) / THRESHOLD_STEP)
    occupied_bins = np.unique(np.append(bins, MIN_THRESHOLD / THRESHOLD_STEP - 1))
    match_bins = np.unique(bins[is_match & (log_odds > MIN_THRESHOLD)])
    gap_starts = occupied_bins[np.searchsorted(occupied_bins, match_bins) - 1] + 1
    return np.round((match_bins + gap_starts) / 2 * THRESHOLD_STEP - 1e-6, 6).tolist()


def _compute_required_match_count(counts: LinkCounts, target_precision: float, match_count: int) -> int | None:
    sizes = range(match_count, 10**9)
    if counts.precision <= target_precision or counts.compute_lower_bound(sizes[-1] / match_count) < target_precision:
        return None
    return sizes[bisect_left(sizes, target_precision, key=lambda size: counts.compute_lower_bound(size / match_count))]
