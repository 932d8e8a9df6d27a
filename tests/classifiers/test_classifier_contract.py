"""The `Classifier` contract, tested on both implementations."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from frugalink import classifiers
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from tests.classifiers.synthetic_data import ATTRIBUTES, compute_log_loss, fit_classifier, simulate_pairs

VALUES, IS_MATCH, TRUE_LOG_ODDS = simulate_pairs(4000, 0)
TEST_VALUES, TEST_IS_MATCH, TEST_LOG_ODDS = simulate_pairs(20_000, 1)
BAYES_LOSS = compute_log_loss(TEST_LOG_ODDS, TEST_IS_MATCH)


@pytest.fixture(scope="module", params=["adtree", "svm"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def classifier(kind):
    return fit_classifier(kind, VALUES, IS_MATCH).classifier


def round_trip_json(classifier):
    return classifiers.from_json(json.loads(json.dumps(classifier.to_json(), allow_nan=False)))


@pytest.mark.parametrize("cost_ratio", [1, 4, 0.25])
def test_log_odds_are_accurate_and_calibrated_at_any_cost_ratio(kind, cost_ratio):
    log_odds = fit_classifier(kind, VALUES, IS_MATCH, cost_ratio=cost_ratio).classifier.log_odds(TEST_VALUES)
    assert compute_log_loss(log_odds, TEST_IS_MATCH) < BAYES_LOSS * 1.06
    probabilities = to_probability(log_odds)
    for lower_bound in (0, 0.25, 0.5, 0.75):
        in_bin = (lower_bound <= probabilities) & (probabilities < lower_bound + 0.25)
        assert TEST_IS_MATCH[in_bin].mean() == pytest.approx(probabilities[in_bin].mean(), abs=0.04)


@pytest.mark.parametrize("cost_ratio", [1, 4])
def test_quick_fit_loss_is_near_bayes_loss(kind, cost_ratio):
    log_odds = fit_classifier(kind, VALUES, IS_MATCH, quick=True, cost_ratio=cost_ratio).classifier.log_odds(
        TEST_VALUES
    )
    assert compute_log_loss(log_odds, TEST_IS_MATCH) < BAYES_LOSS * 1.15


def test_held_out_scores_exclude_own_group(kind):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    values, is_match = rng.random((60, 60), np.float32)[groups], (rng.random(60) < 0.5)[groups]
    names = [f"x{index}" for index in range(60)]
    ungrouped_scores = classifiers.fit(kind, values, is_match, attributes=names).held_out
    grouped_scores = classifiers.fit(kind, values, is_match, attributes=names, groups=groups).held_out
    assert compute_log_loss(ungrouped_scores, is_match) < 0.1
    assert compute_log_loss(grouped_scores, is_match) > 0.6


def test_fit_learns_residual_of_offset(kind):
    masked_values = VALUES.copy()
    masked_values[:, 1] = np.nan
    offset = TRUE_LOG_ODDS - 6 * VALUES[:, 0]
    fitted = fit_classifier(kind, masked_values, IS_MATCH, offset=offset)
    assert np.abs(fitted.classifier.log_odds(TEST_VALUES) - 6 * TEST_VALUES[:, 0]).mean() < 0.35
    assert compute_log_loss(offset + fitted.held_out, IS_MATCH) < compute_log_loss(TRUE_LOG_ODDS, IS_MATCH) * 1.04
    assert (
        np.abs(fit_classifier(kind, VALUES, IS_MATCH, offset=TRUE_LOG_ODDS).classifier.log_odds(TEST_VALUES)).mean()
        < 0.15
    )


def test_weights_correct_sampling_bias(kind):
    is_sampled = IS_MATCH | (np.arange(len(VALUES)) % 4 == 0)
    fitted = fit_classifier(
        kind, VALUES[is_sampled], IS_MATCH[is_sampled], weights=np.where(IS_MATCH, 1, 4)[is_sampled]
    )
    assert to_probability(fitted.classifier.log_odds(TEST_VALUES)).mean() == pytest.approx(
        TEST_IS_MATCH.mean(), abs=0.02
    )


def test_subsampling_preserves_calibration(kind):
    values, is_match, true_log_odds = simulate_pairs(60_000, 2, log_odds_shift=-5)
    fitted = fit_classifier(kind, values, is_match, settings=Hyperparameters(max_rows=8000))
    assert compute_log_loss(fitted.held_out, is_match) < compute_log_loss(true_log_odds, is_match) * 1.06
    assert to_probability(fitted.held_out).sum() == pytest.approx(is_match.sum(), rel=0.08)


def test_blame_sums_to_log_odds_and_identifies_informative_attribute(classifier):
    constant, contributions = classifier.blame(TEST_VALUES)
    np.testing.assert_allclose(
        constant + contributions.sum(axis=1), classifier.log_odds(TEST_VALUES), rtol=0, atol=1e-11
    )
    assert np.corrcoef(contributions[:, 0], TEST_VALUES[:, 0])[0, 1] > 0.9
    assert contributions[:, 4].std() < contributions[:, 0].std() / 5


def test_lazy_log_odds_equals_log_odds_and_reads_each_cell_once(classifier):
    read_counts = np.zeros(TEST_VALUES.shape, int)

    def read_column(index, rows):
        read_counts[rows, index] += 1
        return TEST_VALUES[rows, index]

    np.testing.assert_allclose(
        classifier.lazy_log_odds(len(TEST_VALUES), read_column), classifier.log_odds(TEST_VALUES), atol=1e-11
    )
    assert np.array_equal(read_counts, classifier.could_read(TEST_VALUES, np.zeros(TEST_VALUES.shape, bool)))


def test_could_read_excludes_constant_attribute(kind):
    values = VALUES.copy()
    values[:, 4] = np.nan
    reachable_mask = fit_classifier(kind, values, IS_MATCH).classifier.could_read(
        TEST_VALUES[:50], np.ones((50, 5), bool)
    )
    assert reachable_mask[:, :4].all()
    assert not reachable_mask[:, 4].any()


def test_fit_is_deterministic_and_json_round_trips(kind, classifier):
    assert fit_classifier(kind, VALUES, IS_MATCH).classifier.to_json() == classifier.to_json()
    assert round_trip_json(classifier).attributes == ATTRIBUTES
    assert np.array_equal(round_trip_json(classifier).log_odds(TEST_VALUES), classifier.log_odds(TEST_VALUES))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(data=st.data(), row_count=st.integers(1, 40), column_count=st.integers(0, 3))
def test_fit_gives_finite_model_for_any_small_input(kind, data, row_count, column_count):
    values = data.draw(arrays(np.float32, (row_count, column_count), elements=st.floats(width=32)))
    is_match = data.draw(arrays(bool, row_count))
    offset = data.draw(st.none() | arrays(float, row_count, elements=st.floats(allow_nan=False)))
    fitted = classifiers.fit(kind, values, is_match, attributes="abc"[:column_count], offset=offset)
    constant, contributions = fitted.classifier.blame(values)
    assert np.isfinite(fitted.held_out).all()
    np.testing.assert_allclose(
        constant + contributions.sum(1), round_trip_json(fitted.classifier).log_odds(values), atol=1e-6
    )
    assert fitted.classifier.log_odds(values[:0]).shape == (0,)


def iter_json_entries(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 4)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_entries(value[key])


def test_from_json_rejects_corrupt_model_or_loads_usable_one(classifier):
    model, rejected_count = classifier.to_json(), 0
    model.get("rules", [])[4:] = []
    for container, key in list(iter_json_entries(model)):
        original_value = container[key]
        for invalid_value in (None, "x", -1, 10**400, 1e300, 99, float("nan"), [], {}, [[]]):
            container[key] = invalid_value
            try:
                loaded = classifiers.from_json(model)
            except InputError:
                rejected_count += 1
            else:
                assert np.isfinite(loaded.log_odds(TEST_VALUES[:20])).all()
                assert classifiers.rules(loaded).startswith("Start")
        container[key] = original_value
    assert rejected_count > 300


def test_from_json_rejects_unsupported_version(classifier):
    with pytest.raises(InputError, match="version 2"):
        classifiers.from_json(classifier.to_json() | {"version": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(3)}, r"weights must have shape \(4000,\), got \(3,\)"),
        ({"weights": -np.ones(4000)}, "negative"),
        ({"weights": np.zeros(4000)}, "one weight must be above zero"),
        ({"offset": np.full(4000, np.nan)}, "offset"),
        ({"cost_ratio": 0}, "cost_ratio"),
    ],
)
def test_fit_error_names_invalid_argument(kind, options, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(kind, VALUES, IS_MATCH, **options)


def test_log_odds_rejects_wrong_column_count(classifier):
    with pytest.raises(InputError, match="5 attributes"):
        classifier.log_odds(TEST_VALUES[:, :3])


def test_text_and_svg_exports_escape_attribute_names(classifier):
    model = classifier.to_json()
    model["attributes"][0]["name"] = "<b>&\x1b\nname"
    renamed = classifiers.from_json(model)
    assert "If <b>&  name is" in classifiers.rules(renamed, most=8)
    svg_root = ElementTree.fromstring(classifiers.svg(renamed, most=8))
    assert "If <b>&  name is" in "".join(svg_root.itertext())


def test_fit_load_and_score_do_not_import_scikit_learn(kind):
    program = f"""
import sys
from frugalink import classifiers
fitted = classifiers.fit("{kind}", [[k] for k in range(40)], [k > 20 for k in range(40)], attributes=["x"])
print(classifiers.from_json(fitted.classifier.to_json()).log_odds([[0], [39]]) > 0, "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[False  True] False\n"
