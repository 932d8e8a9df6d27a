import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes.normalization import normalize_words


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.text("aZ09 '-._\t\n,", max_size=12), min_size=20, max_size=40))
def test_ascii_values_are_normalized_like_other_values(texts):
    def normalize(suffix):
        return pl.DataFrame({"text": texts}).select(normalize_words(pl.col("text") + suffix)).to_series().to_list()

    assert normalize("") == normalize("\N{EM DASH}")
