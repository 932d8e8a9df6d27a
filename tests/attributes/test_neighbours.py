import numpy as np
import pytest

from frugalink.attributes.neighbours import PRUNING_LOG_ODDS, NeighbourGraph
from frugalink.log_odds import to_probability


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("record_count", "density"), [(12, 0.3), (40, 0.8)], ids=["sparse", "with hubs"])
def test_neighbour_attributes_match_dense_matrix(seed, record_count, density):
    rng = np.random.default_rng(seed)
    left, right = np.int32(np.nonzero(np.triu(rng.random((record_count, record_count)) < density, 1)))
    log_odds = rng.uniform(-6, 6, len(left))
    matrix = np.full((record_count, record_count), -np.inf)
    matrix[left, right] = matrix[right, left] = log_odds
    probability = to_probability(matrix)
    rows = NeighbourGraph(left, right, log_odds, False).compute_attributes(slice(None))
    for a, b, pair_log_odds, row in zip(left, right, log_odds, rows, strict=True):
        shared, degrees = (
            probability[a] @ probability[b],
            [probability[record].sum() - probability[a, b] for record in (a, b)],
        )
        competitors = [np.delete(matrix[a], b), np.delete(matrix[b], a)]
        assert row == pytest.approx(
            [
                *(pair_log_odds, shared, shared / (min(degrees) + 0.1), shared / (max(degrees) + 0.1)),
                (probability[a] * probability[b]).max(),
                *(degree - shared for degree in degrees),
                *(pair_log_odds - max(side.max(), PRUNING_LOG_ODDS) for side in competitors),
                *((side > pair_log_odds).sum() for side in competitors),
            ],
            abs=1e-5,
        )
