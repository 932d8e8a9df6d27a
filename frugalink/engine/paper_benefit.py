"""Tan and Kan's original formulation: the type graph of their Figure 4, and their benefit function for an SVM.

The benchmarks use it to reproduce the paper's experiment. Jobs use `engine.evidence.value_of_information` instead.
"""

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix, Scores
from frugalink.classifiers.svm import SVM
from frugalink.graph import ResourceGraph, ResourceType, TableBenefit
from frugalink.log_odds import to_probability

PAPER_TYPES = (
    ResourceType("search(a)", "left", 10),
    ResourceType("search(b)", "right", 10),
    ResourceType("search(a and b)", "pair", 10),
    ResourceType("hitcount(a)", "left", 1, ("search(a)",)),
    ResourceType("hitcount(b)", "right", 1, ("search(b)",)),
    ResourceType("hitcount(a and b)", "pair", 1, ("search(a and b)",)),
    ResourceType("snippetcount(a to b)", "pair", 1, ("search(a)",)),
    ResourceType("snippetcount(b to a)", "pair", 1, ("search(b)",)),
    ResourceType("cosine(a, b)", "pair", 1, ("search(a)", "search(b)", "search(a and b)")),
)
ATTRIBUTE_TYPES = tuple(resource_type for resource_type in PAPER_TYPES if resource_type.parents)
ATTRIBUTES = tuple(resource_type.name for resource_type in ATTRIBUTE_TYPES)


def get_attribute_vertices(graph: ResourceGraph) -> NDArray[np.int32]:
    """Return the vertex of each attribute (column) for each pair (row) in the Cartesian product of the datasets."""
    record_counts = [len(graph.vertices(name)) for name in ("search(a)", "search(b)")]
    left_rows, right_rows = np.indices(record_counts).reshape(2, -1)
    rows = {"left": left_rows, "right": right_rows, "pair": np.arange(len(left_rows))}
    columns = [graph.vertices(resource_type.name).start + rows[resource_type.per] for resource_type in ATTRIBUTE_TYPES]
    return np.stack(columns, axis=1, dtype=np.int32)


def compute_norm_fractions(weights: Scores) -> Scores:
    """For each bit mask of attributes, return the norm of their weights divided by the norm of all `weights`."""
    bits = np.arange(2 ** len(weights))[:, None] >> np.arange(len(weights)) & 1
    return np.sqrt(bits @ weights**2) / (np.linalg.norm(weights) or 1)


def build_shared_table_benefit(vertices: NDArray[np.int32], table: Scores, scale: Scores) -> TableBenefit:
    """Return the benefit in which `vertices[i, k]` sets bit `k` of instance `i`, and every instance uses `table`."""
    instances, bits = np.indices(vertices.shape, np.int32).reshape(2, -1)
    return TableBenefit(vertices.ravel(), instances, bits, table[None], np.zeros(len(vertices)), scale)


def svm_benefit(
    svm: SVM, spreads: Scores, values: Matrix, vertices: NDArray[np.int32], false_link: float, missed_link: float
) -> TableBenefit:
    """Build the benefit of the paper's section 5: the expected reduction in misclassification cost.

    A pair's expected cost is the product of the unacquired fraction of the weight norm, the probability that the
    current decision is wrong, and the cost of that error. The paper prints the probability that it is correct.

    Args:
        svm: The fitted linear SVM.
        spreads: The standard deviation of each attribute in training, by which the SVM standardized it.
        values: The attributes of each pair, with NaN where not acquired.
        vertices: The vertex index of each cell of `values`.
        false_link: The cost of a false positive.
        missed_link: The cost of a false negative.

    Returns:
        A benefit with one instance for each pair.

    Raises:
        InputError: The shapes of `values` and `vertices` do not fit the SVM.
    """
    probabilities = to_probability(svm.log_odds(values))
    expected_costs = np.minimum(probabilities * missed_link, (1 - probabilities) * false_link)
    return build_shared_table_benefit(vertices, compute_norm_fractions(svm.weights * spreads), expected_costs)
