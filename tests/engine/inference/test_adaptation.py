import numpy as np
import pytest

from frugalink.engine.inference.adaptation import LabelAdapter, NoisyLabels
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.records.table import Pairs

PAIR_COUNT = 2000
PAIRS = Pairs(np.arange(PAIR_COUNT, dtype=np.int32), np.arange(PAIR_COUNT, dtype=np.int32) + PAIR_COUNT)
VECTORS = np.random.default_rng(0).normal(size=(PAIR_COUNT, 6)).astype(np.float32)
LOG_ODDS = 3.0 * VECTORS[:, 0].astype(float)
IS_MATCH = LOG_ODDS + 3 * VECTORS[:, 1] > -1  # The scores ignore the second attribute.


@pytest.fixture(scope="module")
def adapter():
    return LabelAdapter(PairScores(PAIRS, LOG_ODDS, np.zeros(PAIR_COUNT), LOG_ODDS), lambda pairs: VECTORS[pairs.left])


def make_labels(indices, is_match, weight=3.0):
    return NoisyLabels(PAIRS[np.array(indices, np.intp)], np.where(is_match, weight, -weight))


def test_selected_labels_halve_errors(adapter):
    indices = []
    for _ in range(6):
        adaptation = adapter.fit(make_labels(indices, IS_MATCH[indices]))
        indices += adaptation.select_pairs(10).left.tolist()
    assert len(set(indices)) == 60
    error_count = ((LOG_ODDS + adaptation.get_shifts(PAIRS) > 0) != IS_MATCH).sum()
    assert error_count < ((LOG_ODDS > 0) != IS_MATCH).sum() / 2


def test_wrong_labels_do_not_overturn_confident_scores(adapter):
    shifts = adapter.fit(make_labels(np.argsort(-LOG_ODDS)[:5], [False] * 5)).get_shifts(PAIRS)
    assert abs(shifts).max() < 1.5


def test_uninformative_labels_change_nothing(adapter):
    assert not adapter.fit(make_labels(range(50), IS_MATCH[:50], weight=0.0)).get_shifts(PAIRS).any()


def test_selection_skips_excluded_pairs(adapter):
    adaptation = adapter.fit(make_labels([0], [True]))
    assert sorted(adaptation.select_pairs(10, excluded=PAIRS[4:]).left) == [1, 2, 3]
