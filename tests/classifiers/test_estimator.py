import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from frugalink import classifiers
from frugalink.classifiers.estimator import ADTreeClassifier
from frugalink.errors import InputError
from tests.classifiers.synthetic_data import ATTRIBUTES, CATEGORIES, compute_log_loss, simulate_pairs

VALUES, IS_MATCH, TRUE_LOG_ODDS = simulate_pairs(2000, 0)
COLUMNS = dict(zip(ATTRIBUTES, VALUES.T, strict=True))
COLUMNS["suffix"] = [None] + [CATEGORIES[3][int(code)] for code in VALUES[1:, 3]]


@parametrize_with_checks([ADTreeClassifier(), ADTreeClassifier.published(rounds=10)])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimator_validates_column_names():
    check_dataframe_column_names_consistency("ADTreeClassifier", ADTreeClassifier())


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"suffix": "category", "birthday": "Float32"}),
        pd.DataFrame(COLUMNS).astype({"suffix": object}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"suffix": pl.Categorical}).fill_nan(None),
    ],
)
def test_data_frame_predictions_equal_array_predictions(frame):
    cells = pd.DataFrame(COLUMNS).to_numpy(object)
    expected = ADTreeClassifier(categorical_features=[3]).fit(cells, IS_MATCH).predict_proba(cells)
    estimator = ADTreeClassifier().fit(frame, IS_MATCH)
    assert np.array_equal(estimator.predict_proba(frame), expected)
    assert 'If suffix is "differ": -' in classifiers.rules(estimator.tree_)
    constant, contributions = estimator.blame(frame)
    np.testing.assert_allclose(constant + contributions.sum(axis=1), estimator.decision_function(frame), atol=1e-11)


def test_categories_match_by_name_and_unseen_category_equals_none():
    frame = pd.DataFrame({"code": [10, 20, 30] * 50})
    estimator = ADTreeClassifier(categorical_features=["code"]).fit(frame, frame["code"] == 20)
    assert estimator.predict(pd.DataFrame({"code": [20.0, 30.0, 21.0]})).tolist() == [True, False, False]


def test_cost_ratio_shifts_decision_threshold_but_not_probability():
    test_values, is_match, true_log_odds = simulate_pairs(20_000, 1)
    equal_cost_estimator, high_fp_cost_estimator = (
        ADTreeClassifier(cost_ratio=ratio).fit(VALUES, IS_MATCH) for ratio in (1, 9)
    )

    def compute_cost(estimator):
        is_linked = estimator.predict(test_values)
        return 9 * (is_linked & ~is_match).sum() + (~is_linked & is_match).sum()

    assert compute_cost(high_fp_cost_estimator) < 0.7 * compute_cost(equal_cost_estimator)
    assert np.array_equal(
        high_fp_cost_estimator.predict(test_values), high_fp_cost_estimator.predict_proba(test_values)[:, 1] > 0.9
    )
    assert compute_log_loss(
        high_fp_cost_estimator.decision_function(test_values) + np.log(9), is_match
    ) < 1.15 * compute_log_loss(true_log_odds, is_match)


def test_json_round_trip_preserves_classes_cost_ratio_and_column_names():
    frame, labels = pl.DataFrame(COLUMNS), np.where(IS_MATCH, "same", "different")
    estimator = ADTreeClassifier(cost_ratio=3).fit(frame, labels)
    model = json.loads(json.dumps(estimator.to_json()))
    assert np.array_equal(ADTreeClassifier.from_json(model).predict(frame), estimator.predict(frame))
    with pytest.raises(ValueError, match="feature names"):
        ADTreeClassifier.from_json(model).predict(frame.rename({"noise": "other"}))
    with pytest.raises(InputError, match="two classes"):
        ADTreeClassifier.from_json(model | {"classes": []})


def test_cv_accepts_groups_and_must_hold_out_every_row():
    estimator = ADTreeClassifier(cv=GroupKFold(3)).fit(VALUES, IS_MATCH, groups=np.arange(2000) // 7)
    assert estimator.score(VALUES, IS_MATCH) > 0.85
    with pytest.raises(InputError, match="exactly once"):
        ADTreeClassifier(cv=ShuffleSplit(2, random_state=0)).fit(VALUES, IS_MATCH)
