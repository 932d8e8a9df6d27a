import numpy as np
import polars as pl
import pytest
from rapidfuzz import fuzz

from frugalink.attributes.encoding import EncodedColumn
from frugalink.attributes.string_metrics import KERNEL_SCORERS, score_strings


@pytest.mark.parametrize("scorer", [*KERNEL_SCORERS, fuzz.token_set_ratio])
@pytest.mark.parametrize("alphabet", ["ab", "abcdefgh 1", "abcdefghé東"])
@pytest.mark.parametrize("max_length", [3, 12, 70])
def test_scores_equal_those_of_rapidfuzz(scorer, alphabet, max_length):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list(alphabet), rng.integers(1, max_length + 1))) for _ in range(150)]
    texts += [text[:k] + text[k : k + 2][::-1] + text[k + 3 :] for text in texts for k in [rng.integers(len(text))]]
    column = EncodedColumn.from_series(pl.Series(texts))
    pairs = [(i, j) for i in range(150) for j in (i + 150, *rng.integers(300, size=10)) if texts[i] != texts[j]]
    a, b = np.ascontiguousarray(column.codes[np.array(pairs).T])
    expected = np.float32([scorer(texts[i], texts[j]) for i, j in pairs])
    assert score_strings(column, a, b, scorer).tolist() == expected.tolist()
