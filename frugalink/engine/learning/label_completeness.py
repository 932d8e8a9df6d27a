"""Detect a list of matches that omits many matches. Training would take those as non-matches and learn to link none."""

import numpy as np

from frugalink.engine.inference.exact_duplicates import hash_records
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.records.table import Labels

MIN_TOP_PAIR_COUNT, TOP_PAIR_FRACTION = 10, 0.25  # The best-scoring pairs, as a fraction of the listed matches.
MIN_LISTED_FRACTION = 0.75
CONFIDENT_PROBABILITY = 0.95
MIN_UNLISTED_COUNT, MIN_UNLISTED_FRACTION = 5, 0.25


def may_omit_matches(problem: LinkageProblem, labels: Labels) -> bool:
    """Return whether many of the best-scoring pairs, or of the pairs of identical records, are not in `labels`.

    `problem` holds the held-out scores of supervised training. This test is cheap, but very hard data also fails it.
    A few identical non-matches prove nothing, since they may be namesakes.
    """
    scores = problem.compute_field_posterior()
    is_listed = labels.get_labels(scores.pairs) == 1
    top_count = max(MIN_TOP_PAIR_COUNT, int(TOP_PAIR_FRACTION * is_listed.sum()))
    hashes = hash_records(problem.datasets, problem.fields)
    is_identical = hashes[scores.pairs.left] == hashes[scores.pairs.right]
    samples = is_listed[np.argsort(-scores.posterior_log_odds)[:top_count]], is_listed[is_identical]
    return any(len(sample) >= top_count and sample.mean() < MIN_LISTED_FRACTION for sample in samples)


def describe_omitted_matches(problem: LinkageProblem, labels: Labels) -> str | None:
    """Return a note if `labels` omit many of the confident matches of `problem`, which was fitted without them."""
    scores = problem.compute_field_posterior()
    is_listed = labels.get_labels(scores.pairs[scores.probability > CONFIDENT_PROBABILITY]) == 1
    unlisted_count = int((~is_listed).sum())
    if unlisted_count < max(MIN_UNLISTED_COUNT, MIN_UNLISTED_FRACTION * len(is_listed)):
        return None
    return (
        f"The list of matches is incomplete: it lacks {unlisted_count:,} of the {len(is_listed):,} pairs that clearly "
        "match by their fields. Its pairs were used as positive examples only, so the classifier option does not "
        "apply. If those pairs are non-matches, add a column `label` and list at least 300 pairs, including them."
    )
