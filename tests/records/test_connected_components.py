import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.records.connected_components import find_connected_components
from frugalink.records.table import Pairs


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=15))
def test_label_is_the_lowest_connected_index(edges):
    expected = list(range(12))
    for a, b in edges * 12:
        expected[a] = expected[b] = min(expected[a], expected[b])
    assert find_connected_components(12, Pairs(*np.int32(edges).reshape(-1, 2).T)).tolist() == expected
