import numpy as np
from sklearn.svm import LinearSVC

from frugalink.classifiers.calibration import fit_platt_scaling
from frugalink.classifiers.svm import minimize_hinge_loss
from frugalink.classifiers.training_set import TrainingSet
from tests.classifiers.synthetic_data import fit_classifier, simulate_pairs


def test_minimize_hinge_loss_agrees_with_liblinear():
    values, is_match, _ = simulate_pairs(500, 0)
    design_matrix, weights = np.nan_to_num(values).astype(float), np.linspace(0.1, 3, 500)
    oracle = LinearSVC(C=0.5, fit_intercept=False, tol=1e-12).fit(design_matrix, is_match, weights)
    hyperplane = minimize_hinge_loss(
        design_matrix * np.where(is_match, 1, -1)[:, None], np.ones(500), 0.5 * weights, np.zeros(5)
    )
    np.testing.assert_allclose(hyperplane, oracle.coef_[0], atol=1e-5)


def test_svm_weights_are_log_odds_and_missing_value_has_separate_weight():
    svm = fit_classifier("svm", *simulate_pairs(20_000, 0)[:2]).classifier
    np.testing.assert_allclose(svm.weights, [6, 3, -3, 0, 0], atol=0.3)
    np.testing.assert_allclose(svm.missing_scores, [0, 0, 3.5, 0, 0], atol=0.3)
    np.testing.assert_allclose(svm.category_scores[3] - svm.category_scores[3][0], [0, 1.5, -2], atol=0.2)


def test_platt_scaling_recovers_affine_map_and_never_has_negative_slope():
    values, is_match, true_log_odds = simulate_pairs(20_000, 0)
    training_set = TrainingSet((), {}, values, is_match, np.ones(20_000), np.zeros(20_000))
    np.testing.assert_allclose(fit_platt_scaling((true_log_odds - 1) / 3, training_set), [3, 1], atol=0.1)
    assert fit_platt_scaling(-true_log_odds, training_set)[0] == 0
