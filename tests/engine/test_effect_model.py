import numpy as np
import pytest

from frugalink.engine.costs import ErrorCosts
from frugalink.engine.effect_model import ShiftDistribution
from frugalink.log_odds import to_log_odds


@pytest.mark.parametrize("costs", [ErrorCosts(100, 100), ErrorCosts(400, 50)])
def test_cost_reduction_equals_that_of_optimal_decision_for_each_outcome(costs):
    match_counts, non_match_counts = np.array([2, 6, 8]), np.array([12, 3, 1])  # Of 16, for three outcomes.
    shifts = np.log(match_counts / non_match_counts)
    effect = ShiftDistribution(np.repeat(shifts, match_counts), np.repeat(shifts, non_match_counts), 0.0)
    probability = np.linspace(0.01, 0.99, 50)[:, None]
    fn_costs, fp_costs = probability * costs.fn_cost, (1 - probability) * costs.fp_cost
    posterior_costs = np.minimum(fn_costs * match_counts, fp_costs * non_match_counts).sum(axis=1) / 16
    expected = np.minimum(fn_costs, fp_costs)[:, 0] - posterior_costs
    assert effect.compute_cost_reduction(to_log_odds(probability[:, 0]), costs) == pytest.approx(expected, abs=1e-9)
