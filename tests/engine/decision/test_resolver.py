from types import SimpleNamespace

import numpy as np
import pytest

from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.log_odds import to_log_odds
from frugalink.records.table import Pairs


@pytest.mark.parametrize(
    ("probabilities", "expected_errors"),
    [
        ({}, 0),
        ({(0, 1): 0.9}, 0.1),
        ({(0, 1): 0.2}, 0.2),
        # Two clusters of three records have nine pairs between them, of which blocking should find six.
        ({(0, 1): 1, (0, 2): 1, (0, 3): 0.1, (1, 2): 1, (2, 4): 0.3, (3, 4): 1, (3, 5): 1, (4, 5): 1}, 9 * 0.4 / 6),
    ],
)
def test_expected_errors_of_clusters(probabilities, expected_errors):
    pairs = Pairs(*np.int32(list(probabilities)).reshape(-1, 2).T.copy())
    log_odds = to_log_odds(list(probabilities.values()))
    problem = SimpleNamespace(datasets=range(6), rules=None, answers=None, distinct_records=None)
    resolver = ClusterResolver(problem, PairScores(pairs, log_odds, np.zeros(len(pairs)), log_odds), 0.0)
    assert resolver.compute_expected_errors(np.zeros(6)) == pytest.approx(expected_errors)
