import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.records.hash_sorting import argsort_hashes


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 7) | st.integers(2**64 - 4, 2**64 - 1)))
def test_order_is_that_of_a_stable_sort(hashes):
    assert argsort_hashes(np.uint64(hashes)).tolist() == sorted(range(len(hashes)), key=hashes.__getitem__)
