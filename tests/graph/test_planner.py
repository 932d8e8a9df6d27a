from itertools import product

import numpy as np
import pytest

from frugalink.errors import InputError
from frugalink.graph import ResourceType, TableBenefit, TypeGraph, baselines, greedy, tabu
from frugalink.graph.planner import PlanOptimizer
from tests.graph.problems import assert_valid_plan, compute_optimum, make_random_problem


def make_independent_graph(*costs):
    graph = TypeGraph([ResourceType("item", "group", 1)]).expand(0, groups={"item": len(costs)})
    graph.cost[:] = costs
    return graph


def make_root_leaf_graph(root_count, leaf_count, leaf_price=1):
    types = [ResourceType("root", "left", 10), ResourceType("leaf", "pair", leaf_price, ("root",))]
    return TypeGraph(types).expand(root_count, leaf_count)


def make_additive_benefit(vertices, benefits):
    count = len(vertices)
    return TableBenefit(vertices, range(count), [0] * count, [[0, 1]], [0] * count, benefits)


def test_tabu_is_feasible_never_below_greedy_and_near_optimum():
    optimality_ratios = []
    for seed in range(300):
        problem = make_random_problem(seed)
        optimum_objective, plan, greedy_plan = compute_optimum(*problem), tabu(*problem), greedy(*problem)
        assert_valid_plan(*problem, plan)
        assert_valid_plan(*problem, greedy_plan)
        assert greedy_plan.objective - 1e-9 <= plan.objective <= optimum_objective + 1e-9
        if optimum_objective > 0:
            optimality_ratios.append(plan.objective / optimum_objective)
    assert len(optimality_ratios) > 250
    assert np.mean(optimality_ratios) >= 0.99


def test_tabu_solves_knapsack_where_greedy_is_suboptimal():
    graph, benefit = make_independent_graph(6, 5, 5), make_additive_benefit([0, 1, 2], [70, 50, 50])
    assert greedy(graph, benefit, 10).vertices.tolist() == [0]
    assert tabu(graph, benefit, 10).vertices.tolist() == [1, 2]


def test_tabu_selects_expensive_root_with_many_profitable_leaves():
    graph = make_root_leaf_graph(1, 200)
    benefit = make_additive_benefit(graph.vertices("leaf"), [3] * 200)
    assert greedy(graph, benefit, 1000).objective == 0
    assert tabu(graph, benefit, 1000).objective == pytest.approx(200 * 3 - 200 - 10)


def test_tabu_finds_complements_among_thousands_of_vertices():
    count = 5000
    tables = [[0, 2, 2, 4], [0, 0, 0, 50]]
    table_of = np.arange(count) % 100 == 99
    benefit = TableBenefit(
        np.arange(2 * count), np.tile(np.arange(count), 2), np.repeat([0, 1], count), tables, table_of
    )
    assert tabu(make_independent_graph(*[1] * 2 * count), benefit, 100).benefit == pytest.approx(50 * 50)


def test_tabu_selects_one_substitute_even_at_zero_cost():
    benefit = TableBenefit([0, 1, 2, 2], [0, 0, 0, 0], [0, 0, 0, 0], [[0, 9]])
    assert len(tabu(make_independent_graph(0, 0, 0), benefit, 10).vertices) == 1


def test_acquired_vertices_add_no_cost_or_benefit():
    graph = make_root_leaf_graph(1, 2)
    graph.acquired[:2] = True
    plan = tabu(graph, TableBenefit([1, 2], [0, 0], [0, 1], [[0, 5, 5, 8]]), 1)
    assert (plan.vertices.tolist(), plan.cost, plan.benefit) == ([2], 1, 3)


def test_propagated_benefit_follows_definition_7_without_unprofitable_child():
    graph = make_root_leaf_graph(1, 4)
    optimizer = PlanOptimizer(graph, make_additive_benefit(graph.vertices("leaf"), [21, 11, 5, 0]), 100)
    assert optimizer.state.propagated_benefit[0] == pytest.approx(0.5 * 20 + 0.1 * (0.5 * 10 + 0.5 * 4))


def test_tabu_handles_boundary_budgets():
    graph, benefit = make_independent_graph(0.1, 0.1, 0.1, 0), make_additive_benefit(range(4), [5] * 4)
    assert tabu(graph, benefit, 0).vertices.tolist() == [3]
    assert len(tabu(graph, benefit, 0.3).vertices) == len(tabu(graph, benefit, np.inf).vertices) == 4
    assert len(tabu(make_independent_graph(), make_additive_benefit([], []), 5).vertices) == 0
    with pytest.raises(InputError, match="budget"):
        tabu(graph, benefit, -1)


@pytest.mark.parametrize(
    "arguments",
    [
        ([9], [0], [0], [[0, 1]]),
        ([0], [1], [0], [[0, 1]]),
        ([0], [0], [1], [[0, 1]]),
        ([0], [0], [0], [[0, 1, 2]]),
        ([0], [0], [0], [[0, np.nan]]),
        ([0], [0], [0], [[0, 1]], [1]),
    ],
)
def test_table_benefit_rejects_invalid_arrays(arguments):
    with pytest.raises(InputError, match="benefit"):
        tabu(make_independent_graph(1), TableBenefit(*arguments), 1)


def test_tabu_solves_grid_coverage_problem():
    """Nine towers that each cover 3 x 3 cells can tile a 9 x 9 grid in exactly one way."""
    cells = list(product(range(9), repeat=2))
    coverage = [
        (tower, cell)
        for (tower, tower_position), (cell, cell_position) in product(enumerate(cells), repeat=2)
        if max(abs(tower_position[0] - cell_position[0]), abs(tower_position[1] - cell_position[1])) <= 1
    ]
    benefit = TableBenefit(*zip(*coverage, strict=True), [0] * len(coverage), [[0, 1]], [0] * 81)
    plan = tabu(make_independent_graph(*[1] * 81), benefit, 9)
    assert [cells[tower] for tower in plan.vertices] == list(product([1, 4, 7], repeat=2))


def test_baselines_return_valid_plans():
    rng = np.random.default_rng(0)
    for problem in map(make_random_problem, range(40)):
        for plan in (
            baselines.plan_randomly(*problem, rng),
            baselines.plan_by_least_cost(*problem, rng),
            baselines.plan_by_best_benefit(*problem),
            baselines.plan_by_best_ratio(*problem),
            baselines.plan_by_best_type(*problem),
        ):
            assert_valid_plan(*problem, plan)


def test_each_baseline_follows_its_selection_rule():
    problem = make_independent_graph(4, 2, 1, 3), make_additive_benefit(range(4), [9, 8, 1, 7]), 4
    assert baselines.plan_by_best_benefit(*problem).vertices.tolist() == [0]
    assert baselines.plan_by_best_ratio(*problem).vertices.tolist() == [1, 2]
    graph = make_root_leaf_graph(2, 3)
    benefit = make_additive_benefit(graph.vertices("leaf"), [1, 1, 1, 1, 1, 30])
    assert baselines.plan_by_best_type(graph, benefit, 11).vertices.tolist() == [1, 7]
    least_cost_plan = baselines.plan_by_least_cost(graph, benefit, 22, np.random.default_rng(0))
    assert least_cost_plan.vertices.tolist() in ([0, 2, 3, 4], [1, 5, 6, 7])
