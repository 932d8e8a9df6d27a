"""The baseline planners that Tabu search is compared with."""

from functools import partial

import numpy as np

from frugalink.graph import baselines


def create_baseline_planners():
    """Return Tan and Kan's five baselines by name. The randomized ones share one seeded generator."""
    rng = np.random.default_rng(0)
    return {
        "Random": partial(baselines.plan_randomly, rng=rng),
        "Least cost": partial(baselines.plan_by_least_cost, rng=rng),
        "Best benefit": baselines.plan_by_best_benefit,
        "Best ratio": baselines.plan_by_best_ratio,
        "Best type": baselines.plan_by_best_type,
    }
