import numpy as np
import pytest

from frugalink.engine.learning.monotone_regression import MonotoneRegression

VECTORS = np.random.default_rng(0).normal(size=(3000, 3)).astype(np.float32)
NAMES = ("similarity", "distance", "opposed")


def fit_regression(vectors, target_log_odds, segment_count=2):
    directions = np.array([1.0, -1.0, 1.0])
    return MonotoneRegression(vectors, directions, target_log_odds, np.ones(len(vectors)), segment_count=segment_count)


def test_regression_recovers_linear_scores():
    target_log_odds = VECTORS @ [2, -1, 0.5] - 1
    assert abs(fit_regression(VECTORS, target_log_odds).compute_log_odds() - target_log_odds).mean() < 0.05


def test_slope_never_opposes_its_direction():
    classifiers = fit_regression(VECTORS, VECTORS @ [2, -1, -2]).build_classifiers(NAMES, {})
    assert [np.sign(classifier.weights).tolist() for classifier in classifiers] == [[1, -1, 0]] * 2


@pytest.mark.parametrize("segment_count", [1, 2])
def test_classifiers_add_up_to_regression_score(segment_count):
    vectors = np.column_stack([VECTORS[:, :2], VECTORS[:, 2] > 0])
    vectors[::5, 1] = np.nan
    regression = fit_regression(vectors, abs(VECTORS[:, 0] + 2) - VECTORS[:, 1] + vectors[:, 2] - 2, segment_count)
    classifiers = regression.build_classifiers(NAMES, {2: ("different", "the same")})
    total = sum(classifier.log_odds(vectors) for classifier in classifiers)
    assert total == pytest.approx(regression.compute_log_odds(), abs=1e-4)
