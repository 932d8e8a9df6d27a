import numpy as np
import pytest

from frugalink import classifiers
from frugalink.engine.paper_benefit import ATTRIBUTES, PAPER_TYPES, get_attribute_vertices, svm_benefit
from frugalink.graph import TypeGraph, tabu
from frugalink.log_odds import to_probability


def test_svm_benefit_equals_reduction_in_expected_misclassification_cost():
    rng = np.random.default_rng(0)
    training_values = rng.random((600, 6), np.float32)
    is_match = training_values[:, 3] + 0.3 * training_values[:, 0] + rng.normal(0, 0.1, 600) > 0.9
    svm = classifiers.fit("svm", training_values, is_match, attributes=ATTRIBUTES).classifier
    graph = TypeGraph(PAPER_TYPES).expand(2, 3)
    vertices = get_attribute_vertices(graph)
    graph.acquired[[graph.vertices("search(a)")[0], graph.vertices("hitcount(a)")[0]]] = True
    values = np.where(graph.acquired[vertices], np.float32(0.9), np.float32("nan"))

    plan = tabu(graph, svm_benefit(svm, training_values.std(axis=0), values, vertices, 50, 500), 30)

    weights = svm.weights * training_values.std(axis=0)
    probabilities = to_probability(svm.log_odds(values))
    error_cost = np.where(probabilities > 50 / 550, (1 - probabilities) * 50, probabilities * 500)

    def compute_expected_cost():
        unacquired_fraction = 1 - np.linalg.norm(weights * graph.acquired[vertices], axis=1) / np.linalg.norm(weights)
        return unacquired_fraction @ error_cost

    initial_cost = compute_expected_cost()
    graph.acquired[plan.vertices] = True
    assert plan.benefit == pytest.approx(initial_cost - compute_expected_cost(), rel=1e-4)
    assert graph.acquired[graph.vertices("snippetcount(a to b)")].all()
