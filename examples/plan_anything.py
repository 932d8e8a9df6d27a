"""The planner on a problem that is not linkage: which laboratory tests to order within a budget.

A blood sample is expensive and has no benefit by itself. Two cheap assays depend on it, and give a diagnosis only
together. A scan gives one alone. The patients and the value of each diagnosis are simulated.
"""

from frugalink.graph import ResourceType, TableBenefit, TypeGraph, greedy, tabu

diagnosis_values = {"Patient A": 200, "Patient B": 120, "Patient C": 90, "Patient D": 15}
graph = TypeGraph(
    [
        ResourceType("blood sample", "left", price=10),
        ResourceType("first assay", "left", price=4, parents=("blood sample",)),
        ResourceType("second assay", "left", price=4, parents=("blood sample",)),
        ResourceType("scan", "left", price=45),
    ]
).expand(n_left=len(diagnosis_values))

# Each test sets one bit of its patient's mask. The table gives the probability of a diagnosis for each mask.
incidence = [
    (vertex, patient_index, bit)
    for bit, test in enumerate(["first assay", "second assay", "scan"])
    for patient_index, vertex in enumerate(graph.vertices(test))
]
diagnosis_probabilities = [0, 0, 0, 0.9, 1, 1, 1, 1]
benefit = TableBenefit(
    *zip(*incidence, strict=True),
    tables=[diagnosis_probabilities],
    table_of=[0] * len(diagnosis_values),
    scale=list(diagnosis_values.values()),
)

for planner in (greedy, tabu):
    plan = planner(graph, benefit, budget=60)
    print(f"{planner.__name__}: benefit {plan.benefit:.0f} for a cost of {plan.cost:.0f}")
    for vertex in plan.vertices:
        test = graph.types[graph.type_of[vertex]].name
        print(f"  {test} for {list(diagnosis_values)[graph.vertices(test).index(vertex)]}")
