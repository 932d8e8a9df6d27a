"""Select the resources that maximize benefit minus cost, subject to a budget and their dependencies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from frugalink.errors import InputError
from frugalink.graph.benefit import Benefit, Incidence
from frugalink.graph.benefit_propagation import propagate_benefits
from frugalink.graph.local_search import construct_greedily, run_tabu_search
from frugalink.graph.resources import ResourceGraph
from frugalink.graph.sparse import Indices
from frugalink.graph.state import GraphArrays, SearchState, accumulate_benefits, evaluate_move
from frugalink.graph.tournament_tree import BLOCK_SIZE, apply_move, raise_priorities


@dataclass(frozen=True, eq=False)
class Plan:
    """A set of resources to acquire.

    Attributes:
        vertices: The vertex indices in topological order, parents first. None of them is acquired yet.
        cost: The total cost of `vertices`.
        benefit: The increase in benefit from acquiring `vertices`.
    """

    vertices: Indices
    cost: float
    benefit: float

    @property
    def objective(self) -> float:
        """The benefit minus the cost."""
        return self.benefit - self.cost


def greedy(graph: ResourceGraph, benefit: Benefit, budget: float) -> Plan:
    """Plan by repeatedly adding the vertex, with its unselected ancestors, that has the highest benefit-cost ratio.

    Args:
        graph: The resources, with their costs and dependencies.
        benefit: The benefit function, in the same unit as the costs.
        budget: The maximum total cost.

    Returns:
        A plan within `budget`.

    Raises:
        InputError: `budget` is negative or NaN, or `benefit` refers to a vertex outside `graph`.
    """
    return PlanOptimizer(graph, benefit, budget).construct_plan(use_surrogate=False)


def tabu(graph: ResourceGraph, benefit: Benefit, budget: float) -> Plan:
    """Plan by Tan and Kan's Tabu search, from two initial plans.

    The first is the plan of `greedy`, so the result is never worse than that. The second is constructed with the
    surrogate benefit, which finds vertices that are profitable only jointly: an expensive root with many cheap
    leaves, or two complements.

    Args:
        graph: The resources, with their costs and dependencies.
        benefit: The benefit function, in the same unit as the costs.
        budget: The maximum total cost.

    Returns:
        The best plan found within `budget`.

    Raises:
        InputError: `budget` is negative or NaN, or `benefit` refers to a vertex outside `graph`.
    """
    optimizer = PlanOptimizer(graph, benefit, budget)
    has_surrogate_benefit = optimizer.state.propagated_benefit.any() or optimizer.state.synergy.any()
    plans = [optimizer.improve_plan(optimizer.construct_plan(use_surrogate=False))]
    if has_surrogate_benefit:
        optimizer.reset_selection()
        plans.append(optimizer.improve_plan(optimizer.construct_plan(use_surrogate=True)))
    return max(plans, key=lambda plan: plan.objective)


class PlanOptimizer:
    """Owns the arrays of one planning problem, and runs the search kernels on them."""

    def __init__(self, graph: ResourceGraph, benefit: Benefit, budget: float) -> None:
        if not budget >= 0:
            raise InputError(f"budget must be non-negative, got {budget}.")
        vertex_count, self.type_count = len(graph), len(graph.types)
        self.budget = float(budget) * (1 + 1e-12)  # A rounding tolerance, so that three costs of 0.1 fit in 0.3.
        self.graph = GraphArrays(*(_view_as_unsigned(getattr(graph, name)) for name in GraphArrays._fields))
        self.incidence = Incidence(*(_view_as_unsigned(array) for array in benefit.touches(vertex_count)))
        self.state = SearchState(
            is_selected=graph.acquired.copy(),
            marginal_benefit=np.zeros(vertex_count),
            synergy=np.zeros(vertex_count),
            propagated_benefit=np.zeros(vertex_count),
            priority=np.zeros(vertex_count),
            tournament_tree=np.zeros(vertex_count // BLOCK_SIZE * 2 + 2),
            is_popped=np.zeros(vertex_count, np.bool_),
            is_marked=np.zeros(vertex_count, np.bool_),
            move=np.arange(vertex_count, dtype=np.uint32),
        )
        accumulate_benefits(self.incidence, self.state, np.arange(len(self.incidence.scale), dtype=np.uint32), 1.0)
        propagate_benefits(self.graph, self.state, self.state.priority)
        raise_priorities(self.graph, self.state, self.state.move)  # The move buffer initially lists every vertex.

    def construct_plan(self, use_surrogate: bool) -> Plan:
        return self._build_plan(*construct_greedily(self.graph, self.incidence, self.state, self.budget, use_surrogate))

    def improve_plan(self, plan: Plan) -> Plan:
        """Run Tabu search from `plan`, which must be the latest result of `construct_plan`."""
        self._restore_priorities()
        arguments = plan.vertices, plan.cost, plan.benefit, self.budget, self.type_count
        return self._build_plan(*run_tabu_search(self.graph, self.incidence, self.state, *arguments))

    def reset_selection(self) -> None:
        """Deselect every planned vertex. This is much faster than evaluating the graph again."""
        planned_vertices = np.flatnonzero(self.state.is_selected != self.graph.acquired)
        self.state.move[: len(planned_vertices)] = planned_vertices
        apply_move(self.graph, self.incidence, self.state, len(planned_vertices))
        self._restore_priorities()

    def evaluate_plan(self, vertices: Indices) -> Plan:
        """Return the plan that adds exactly `vertices`."""
        self.state.move[: len(vertices)] = vertices
        return self._build_plan(vertices, evaluate_move(self.incidence, self.state, len(vertices)))

    def _restore_priorities(self) -> None:
        raise_priorities(self.graph, self.state, np.flatnonzero(self.state.is_popped).astype(np.uint32))

    def _build_plan(self, vertices: Indices, benefit: float) -> Plan:
        return Plan(np.sort(vertices), float(self.graph.cost[vertices].sum()), benefit)


def _view_as_unsigned(array: Any) -> Any:
    """Avoid numba's negative-index check on signed indices, which slows the kernels by a quarter."""
    return array.view(np.uint32) if array.dtype == np.int32 else array
