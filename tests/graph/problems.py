"""Small random planning problems, and brute-force reference implementations that evaluate and solve them."""

import numpy as np

from frugalink.graph import ResourceType, TableBenefit, TypeGraph


def make_random_problem(seed):
    """Draw up to 15 vertices in up to four levels, with substitutes, complements, negative benefits and zero costs."""
    rng = np.random.default_rng(seed)

    def draw_price(is_expensive):
        return float(rng.choice([1, 2, 3, 5, 8] if is_expensive else [0, 0, 0.5, 1, 2]))

    def draw_subset(*names):
        return tuple(name for name in names if rng.random() < 0.6)

    types = TypeGraph(
        [
            ResourceType("a", "left", draw_price(True)),
            ResourceType("page", "left", draw_price(False), ("a",)),
            ResourceType("b", "right", draw_price(True)),
            ResourceType("ab", "pair", draw_price(True), draw_subset("a", "b")),
            ResourceType("value", "pair", draw_price(False), draw_subset("page", "b", "ab")),
            ResourceType("batch", "group", draw_price(True)),
        ]
    )
    graph = types.expand(2, 2, ([0, 0, 1], [0, 1, 1]), {"batch": int(rng.integers(4))})
    graph.cost[:] *= rng.choice([1, 1, 0.5, 1.5], len(graph))
    graph.acquired[:2] = rng.random(2) < 0.15

    instance_count, entry_count = int(rng.integers(2, 8)), int(rng.integers(6, 25))
    bits = (np.arange(8)[:, None] >> np.arange(3) & 1).T
    weights = rng.exponential(1, (instance_count, 3)) * rng.choice([1, 1, 1, 0], (instance_count, 3))
    tables = (weights @ bits / (weights.sum(1, keepdims=True) + 0.1)) ** rng.choice([0.5, 1, 3], (instance_count, 1))
    for table in tables:
        if rng.random() < 0.2:
            table[:] = np.arange(8) & 3 == 3
        if rng.random() < 0.2:
            table -= 0.2 * bits[2]
    benefit = TableBenefit(
        rng.integers(len(graph), size=entry_count),
        rng.integers(instance_count, size=entry_count),
        rng.integers(3, size=entry_count),
        tables,
        scale=rng.uniform(3, 40, instance_count),
    )
    return graph, benefit, float(rng.uniform(0.1, 0.7) * graph.cost.sum())


def compute_benefits(graph, benefit, selections):
    """Return the benefit of each row of `selections`, a mask with a column for each vertex."""
    is_selected = np.vstack([graph.acquired, selections | graph.acquired])
    masks = np.zeros((len(is_selected), len(benefit.scale)), int)
    for vertex, instance, bit in zip(benefit.vertex, benefit.instance, benefit.bit, strict=True):
        masks[:, instance] |= is_selected[:, vertex].astype(int) << bit
    totals = benefit.tables[benefit.table_of, masks] @ benefit.scale
    return totals[1:] - totals[0]


def compute_optimum(graph, benefit, budget):
    """Return the maximum objective, by enumerating every subset."""
    selections = (np.arange(2 ** len(graph))[:, None] >> np.arange(len(graph)) & 1).astype(bool)
    selections = selections[(selections @ graph.cost <= budget) & ~(selections & graph.acquired).any(1)]
    for vertex in range(len(graph)):
        selections = selections[
            ~selections[:, vertex] | (selections | graph.acquired)[:, graph.get_parents(vertex)].all(1)
        ]
    return (compute_benefits(graph, benefit, selections) - selections @ graph.cost).max()


def assert_valid_plan(graph, benefit, budget, plan):
    """Assert that `plan` is in topological order, is within `budget`, and reports its cost and benefit correctly."""
    is_selected = graph.acquired.copy()
    for vertex in plan.vertices:
        assert not is_selected[vertex]
        assert is_selected[graph.get_parents(vertex)].all()
        is_selected[vertex] = True
    assert np.isclose(plan.cost, graph.cost[plan.vertices].sum())
    assert plan.cost <= budget + 1e-9
    assert np.isclose(plan.benefit, compute_benefits(graph, benefit, is_selected[None])[0])
