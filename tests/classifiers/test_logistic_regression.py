import numpy as np
import pytest

from frugalink.classifiers.logistic_regression import MAX_ROWS, fit_logistic_regression
from frugalink.log_odds import to_probability


@pytest.mark.parametrize("row_count", [MAX_ROWS // 2, MAX_ROWS * 2])
def test_fit_logistic_regression_recovers_coefficients_from_soft_labels_and_offset(row_count):
    rng = np.random.default_rng(0)
    design_matrix = np.c_[rng.normal(size=(row_count, 2)), np.ones(row_count)].astype(np.float32)
    expected, offset = np.array([2.0, -1.0, 0.5]), rng.normal(size=row_count)
    targets = to_probability(design_matrix @ expected + offset)
    coefficients = fit_logistic_regression(design_matrix, targets, np.ones(row_count), offset=offset)
    np.testing.assert_allclose(coefficients, expected, atol=0.03)
