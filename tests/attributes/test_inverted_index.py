import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes.inverted_index import InvertedIndex, tokenize_names
from frugalink.attributes.name_matching import NameMatcher, split_name
from frugalink.tokenization import tokenize_text

NAMES = st.lists(st.text("aB1 _-.'\0éß中K", max_size=6), max_size=8)


@settings(derandomize=True, deadline=None)
@given(NAMES)
def test_vectorized_tokenization_equals_that_of_each_name(names):
    texts = tokenize_names(pl.Series(names, dtype=pl.String))
    assert texts.to_list() == [" ".join(tokenize_text(name)) for name in names]
    expected_words = [(index, word) for index, name in enumerate(names) for word in split_name(name)]
    assert NameMatcher(names).words.rows() == expected_words


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("abc"), max_size=10))
def test_inverted_index_equals_linear_search(keys):
    index = InvertedIndex(pl.Series(keys, dtype=pl.String))
    expected = {key: [position for position, other in enumerate(keys) if other == key] for key in "abcd"}
    assert index.count_indices(list(expected)).tolist() == list(map(len, expected.values()))
    assert index.find_indices(list(expected), 3) == {key: rows for key, rows in expected.items() if 0 < len(rows) <= 3}
    assert index.compute_groups().tolist() == list(map(keys.index, keys))
