"""Similarities from search hit counts. An unknown count is NaN, which propagates."""

import numpy as np
from numpy.typing import ArrayLike

from frugalink.log_odds import Floats


def compute_dice(left_count: ArrayLike, right_count: ArrayLike, joint_count: ArrayLike) -> Floats:
    return _compute_ratio(joint_count, np.add(left_count, right_count) / 2)


def compute_cosine(left_count: ArrayLike, right_count: ArrayLike, joint_count: ArrayLike) -> Floats:
    return _compute_ratio(joint_count, np.sqrt(np.multiply(left_count, right_count)))


def _compute_ratio(joint_count: ArrayLike, mean_count: Floats) -> Floats:
    # Providers estimate their counts, so `joint_count` may exceed the individual counts.
    return np.minimum(np.divide(joint_count, np.maximum(mean_count, 1)), 1.0)
