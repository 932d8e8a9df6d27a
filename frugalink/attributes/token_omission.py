"""Token omission weights: how rarely a matching record omits each word, learned from known matches.

One shop appends "free shipping" to every title, so its omission is uninformative. "Upgrade" is equally frequent,
but a title without it describes a different product. IDF cannot distinguish the two.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from frugalink.attributes.comparators import Comparator, Float32s, create_bidirectional_comparator
from frugalink.attributes.encoding import EncodedColumn, Indices, TokenSets
from frugalink.attributes.token_overlap import compute_omitted_weights

# For the left and the right side: the negative log-probability that the matching record omits each word.
type OmissionWeights = Sequence[Mapping[str, float]]

MAX_VOCABULARY_SIZE = 5000
PRIOR_OMITTED_COUNT, PRIOR_RETAINED_COUNT = 0.5, 1.0
DEFAULT_OMISSION_WEIGHT = float(np.log1p(PRIOR_RETAINED_COUNT / PRIOR_OMITTED_COUNT))


def fit_omission_weights(titles: EncodedColumn, left: Indices, right: Indices, is_symmetric: bool) -> OmissionWeights:
    """Fit the weights to known matches, whose record indices are `left` and `right`."""
    if is_symmetric:
        return [_fit_directed_weights(titles, np.append(left, right), np.append(right, left))] * 2
    return [_fit_directed_weights(titles, left, right), _fit_directed_weights(titles, right, left)]


def _fit_directed_weights(titles: EncodedColumn, source: Indices, target: Indices) -> dict[str, float]:
    a, b = (titles.distinct_values.gather(titles.codes[records]).str.split(" ") for records in (source, target))
    totals = a.list.unique().explode().alias("word").value_counts(name="total")
    omissions = a.list.set_difference(b).explode().alias("word").value_counts(name="omitted")
    frequent_words = totals.sort("total", "word", descending=[True, False]).head(MAX_VOCABULARY_SIZE).drop_nulls()
    smoothed_total = pl.col("total") + PRIOR_OMITTED_COUNT + PRIOR_RETAINED_COUNT
    omission_rate = (pl.col("omitted").fill_null(0) + PRIOR_OMITTED_COUNT) / smoothed_total
    counts = frequent_words.join(omissions, on="word", how="left", maintain_order="left")
    return dict(counts.select("word", -omission_rate.log().round(3)).iter_rows())


def create_omission_comparator(
    label: str, titles: EncodedColumn, weights_by_fold: Sequence[OmissionWeights], folds: Indices, is_symmetric: bool
) -> Comparator:
    """Record `r` uses `weights_by_fold[folds[r]]`, so that training can hold out the record's own matches."""
    sets = TokenSets.from_words(titles)

    def to_weight_array(weights: Mapping[str, float]) -> Float32s:
        return np.array([weights.get(word, DEFAULT_OMISSION_WEIGHT) for word in sets.vocabulary], np.float32)

    weights_by_side = np.array([[to_weight_array(weights[side]) for weights in weights_by_fold] for side in (0, 1)])

    def compare_directed(side: int, source: Indices, target: Indices) -> Float32s:
        a, b = sets.codes[source], sets.codes[target]
        return compute_omitted_weights(a, b, sets.starts, sets.tokens, weights_by_side[side], folds[source])[::2]

    names = [f"{label}: words that a match would keep, {metric}" for metric in ("all", "the surest")]
    return create_bidirectional_comparator(names, compare_directed, is_symmetric)
