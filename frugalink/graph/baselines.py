"""The five baseline planners of Tan and Kan.

Each spends the budget even when the cost exceeds the benefit. The paper does not specify how they satisfy
dependencies. Here a vertex is added with its unselected ancestors, since otherwise selection by benefit could never
reach a leaf.

Every planner takes the `graph`, `benefit` and `budget` of `tabu`, and returns a `Plan`.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from frugalink.graph.benefit import Benefit
from frugalink.graph.local_search import MAX_OVER_BUDGET_CANDIDATES
from frugalink.graph.planner import Plan, PlanOptimizer
from frugalink.graph.resources import ResourceGraph
from frugalink.graph.sparse import Indices, get_row_indices
from frugalink.graph.state import EPSILON


def plan_randomly(graph: ResourceGraph, benefit: Benefit, budget: float, rng: np.random.Generator) -> Plan:
    """Add vertices in an order drawn from `rng`."""
    optimizer = PlanOptimizer(graph, benefit, budget)
    return optimizer.evaluate_plan(_select_in_order(graph, rng.permutation(len(graph)), budget))


def plan_by_least_cost(graph: ResourceGraph, benefit: Benefit, budget: float, rng: np.random.Generator) -> Plan:
    """Repeatedly add the cheapest vertex whose parents are selected. `rng` breaks ties."""
    is_selected, sort_keys = graph.acquired.copy(), graph.cost + EPSILON * rng.random(len(graph))
    ready_vertices = np.flatnonzero(~is_selected & (_sum_over_parents(graph, ~is_selected) == 0))
    sorted_vertices = iter(ready_vertices[np.argsort(sort_keys[ready_vertices])])
    heap: list[tuple[float, int]] = []
    plan_vertices: list[int] = []
    remaining_budget = budget
    while True:
        # Pushing one sorted vertex in each iteration keeps the cheapest of them in the heap.
        if (next_vertex := next(sorted_vertices, None)) is not None:
            heapq.heappush(heap, (sort_keys[next_vertex], int(next_vertex)))
        if not heap or graph.cost[vertex := heapq.heappop(heap)[1]] > remaining_budget:
            return PlanOptimizer(graph, benefit, budget).evaluate_plan(np.array(plan_vertices, np.int32))
        is_selected[vertex] = True
        plan_vertices.append(vertex)
        remaining_budget -= graph.cost[vertex]
        for child in graph.get_children(vertex).tolist():
            if not is_selected[child] and is_selected[graph.get_parents(child)].all():
                heapq.heappush(heap, (sort_keys[child], child))


def plan_by_best_benefit(graph: ResourceGraph, benefit: Benefit, budget: float) -> Plan:
    """Add vertices in descending order of initial marginal benefit."""
    optimizer = PlanOptimizer(graph, benefit, budget)
    return optimizer.evaluate_plan(_select_in_order(graph, np.argsort(-optimizer.state.marginal_benefit), budget))


def plan_by_best_ratio(graph: ResourceGraph, benefit: Benefit, budget: float) -> Plan:
    """Add vertices in descending order of initial benefit-cost ratio."""
    optimizer = PlanOptimizer(graph, benefit, budget)
    ratios = optimizer.state.marginal_benefit / (_compute_cost_with_parents(graph) + EPSILON)
    return optimizer.evaluate_plan(_select_in_order(graph, np.argsort(-ratios), budget))


def plan_by_best_type(graph: ResourceGraph, benefit: Benefit, budget: float) -> Plan:
    """Fill the budget with the cheapest vertices of one type, and choose the type with the highest objective."""
    optimizer = PlanOptimizer(graph, benefit, budget)
    sort_keys = _compute_cost_with_parents(graph) - EPSILON * optimizer.state.marginal_benefit
    orders = (span.start + np.argsort(sort_keys[span.start : span.stop]) for span in graph.vertex_ranges.values())
    plans = [optimizer.evaluate_plan(_select_in_order(graph, order, budget)) for order in orders]
    return max(plans, key=lambda plan: (len(plan.vertices) > 0, plan.objective))


def _sum_over_parents(graph: ResourceGraph, values: NDArray[np.float64] | NDArray[np.bool_]) -> NDArray:
    return np.bincount(get_row_indices(graph.parent_starts), values[graph.parents], len(graph))


def _compute_cost_with_parents(graph: ResourceGraph) -> NDArray[np.float64]:
    return graph.cost + _sum_over_parents(graph, graph.cost * ~graph.acquired)


def _select_in_order(graph: ResourceGraph, order: NDArray[np.integer], budget: float) -> Indices:
    """Select each vertex of `order` with its unselected ancestors, skipping those that exceed the remaining budget."""
    is_selected, over_budget_count = graph.acquired.copy(), 0
    for vertex in order[~is_selected[order]]:
        required_vertices, stack = set(), [vertex]
        while stack:
            if not is_selected[ancestor := stack.pop()] and ancestor not in required_vertices:
                required_vertices.add(ancestor)
                stack.extend(graph.get_parents(ancestor))
        cost = graph.cost[list(required_vertices)].sum()
        if cost <= budget:
            is_selected[list(required_vertices)] = True
            budget, over_budget_count = budget - cost, 0
        elif (over_budget_count := over_budget_count + 1) == MAX_OVER_BUDGET_CANDIDATES:
            break
    return np.flatnonzero(is_selected & ~graph.acquired).astype(np.int32)
