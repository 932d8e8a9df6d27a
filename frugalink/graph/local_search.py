"""Greedy construction and Tan and Kan's Tabu search. Both maximize benefit minus cost.

The current plan is `plan[:plan_size]`, unordered.
"""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from frugalink.graph.benefit import Incidence
from frugalink.graph.benefit_propagation import compute_propagated_benefit
from frugalink.graph.sparse import Indices
from frugalink.graph.state import EPSILON, ZERO, GraphArrays, SearchState, clear_marks, evaluate_move, extend_move
from frugalink.graph.tournament_tree import apply_move, pop_best_vertex, raise_priorities
from frugalink.jit import kernel, non_allocating_kernel

TRUE = cast(bool, np.True_)  # Avoids a specialization for the literal, like ZERO.
TABU_TENURE = 7
MAX_STALL_ITERATIONS = 20  # Stop after this many iterations without a better plan.
MAX_CANDIDATES = 32  # The number of top-priority vertices that one iteration considers adding.
MAX_OVER_BUDGET_CANDIDATES = 256  # Construction stops after this many consecutive vertices exceed the budget.


@kernel
def construct_greedily(
    graph: GraphArrays, incidence: Incidence, state: SearchState, budget: float, use_surrogate: bool
) -> tuple[Indices, float]:
    """Add the vertex with the highest benefit-cost ratio while it exceeds 1. Return the plan and its benefit."""
    plan = np.empty(len(graph.cost), np.int32)
    plan_size, spent, benefit, over_budget_count = 0, 0.0, 0.0, 0
    while over_budget_count < MAX_OVER_BUDGET_CANDIDATES:
        vertex = pop_best_vertex(graph, incidence, state, use_surrogate, 1.0)
        if vertex < 0:
            break
        move_size, cost = extend_move(graph, state, vertex, ZERO)
        clear_marks(state, ZERO, move_size)
        if spent + cost > budget:
            over_budget_count += 1
            continue
        benefit += apply_move(graph, incidence, state, move_size)
        spent += cost
        over_budget_count = 0
        for k in range(move_size):
            plan[plan_size + k] = state.move[k]
        plan_size += move_size
    return plan[:plan_size], benefit


@non_allocating_kernel
def _build_move(
    graph: GraphArrays, state: SearchState, move_id: int, candidates: Indices, remaining_budget: float
) -> tuple[int, float]:
    """Build Add or Remove for vertex `move_id`, or AddType for type `~move_id`. Return its size and signed cost."""
    move_size, cost = ZERO, 0.0
    if move_id >= 0:
        move_size, cost = extend_move(graph, state, move_id, move_size)
    else:
        for vertex in candidates:
            if graph.type_of[vertex] == ~move_id:
                extended_size, added_cost = extend_move(graph, state, ZERO + vertex, move_size)
                if cost + added_cost <= remaining_budget:
                    move_size, cost = extended_size, cost + added_cost
                else:
                    clear_marks(state, move_size, extended_size)
    clear_marks(state, ZERO, move_size)
    return move_size, -cost if move_id >= 0 and state.is_selected[move_id] else cost


@kernel
def run_tabu_search(
    graph: GraphArrays,
    incidence: Incidence,
    state: SearchState,
    initial_plan: Indices,
    spent: float,
    benefit: float,
    budget: float,
    type_count: int,
) -> tuple[Indices, float]:
    """Search from `initial_plan`, whose cost is `spent`. Return the best plan within `budget`, and its benefit."""
    plan, plan_size = np.empty(len(graph.cost), np.int32), len(initial_plan)
    for k in range(plan_size):
        plan[k] = initial_plan[k]
    tolerance = EPSILON * (1 + abs(benefit))
    best_plan, best_benefit, best_objective = initial_plan, benefit, benefit - spent
    if best_objective <= 0:
        best_plan, best_benefit, best_objective = plan[:0].copy(), 0.0, 0.0
    tabu_until: NDArray[np.int32] = np.zeros(len(graph.cost), np.int32)
    candidates: NDArray = np.empty(MAX_CANDIDATES, np.uint32)
    # The penalty for each unit over budget starts at the mean benefit of a unit, and doubles while over budget.
    penalty = base_penalty = max(benefit / (spent + EPSILON), 1.0) if spent else 1.0
    iteration = stall_count = 0
    while stall_count < MAX_STALL_ITERATIONS:
        iteration += 1
        stall_count += 1
        candidate_count = 0
        while candidate_count < MAX_CANDIDATES:
            vertex = pop_best_vertex(graph, incidence, state, TRUE, 0.0)
            if vertex < 0:
                break
            candidates[candidate_count] = vertex
            candidate_count += 1
        raise_priorities(graph, state, candidates[:candidate_count])

        best_move_id, best_score, meets_aspiration = 0, -np.inf, False
        for k in range(-type_count, candidate_count + plan_size):
            move_id = k if k < 0 else candidates[k] if k < candidate_count else plan[k - candidate_count]
            move_size, cost = _build_move(graph, state, move_id, candidates[:candidate_count], budget - spent)
            if move_size == 0 or cost > budget:
                continue
            score = evaluate_move(incidence, state, move_size) - cost
            # Aspiration criterion: accept even a tabu move if its plan beats the best, or ties it with fewer vertices.
            is_smaller = k >= candidate_count and plan_size - move_size < len(best_plan)
            aspiration_level = best_objective + (-tolerance if is_smaller else tolerance)
            if spent + cost <= budget and benefit - spent + score > aspiration_level:
                if not meets_aspiration:
                    best_score, meets_aspiration = -np.inf, True
            elif meets_aspiration:
                continue
            else:
                for vertex in state.move[:move_size]:
                    if tabu_until[vertex] >= iteration:
                        score = -np.inf
                if 0 <= k < candidate_count:
                    score += state.synergy[move_id] + compute_propagated_benefit(graph, state, move_id)
                score -= penalty * max(spent + cost - budget, 0.0)
            if score > best_score:
                best_move_id, best_score = move_id, score
        if best_score == -np.inf:
            continue

        move_size, cost = _build_move(graph, state, best_move_id, candidates[:candidate_count], budget - spent)
        benefit += apply_move(graph, incidence, state, move_size)
        spent += cost
        for vertex in state.move[:move_size]:
            tabu_until[vertex] = iteration + TABU_TENURE
            if state.is_selected[vertex]:
                plan[plan_size] = vertex
                plan_size += 1
        selected_count = 0
        for vertex in plan[:plan_size]:
            plan[selected_count] = vertex
            selected_count += state.is_selected[vertex]
        plan_size = selected_count
        penalty = 2 * penalty if spent > budget else base_penalty
        if meets_aspiration:
            best_plan, best_benefit, best_objective, stall_count = plan[:plan_size].copy(), benefit, benefit - spent, 0
    return best_plan, best_benefit
