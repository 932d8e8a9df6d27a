"""Select the pairs for supervised training."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.errors import InputError
from frugalink.records.table import Indices, Labels, Pairs

MAX_TRAINING_PAIR_COUNT = 300_000
MIN_NON_MATCH_COUNT = 20


@dataclass(frozen=True, eq=False)
class TrainingPairs:
    pairs: Pairs
    is_match: NDArray[np.bool_]
    groups: Indices  # The pairs of one entity are held out together.
    candidate_indices: NDArray[np.intp]  # Of the leading pairs. The remaining pairs are not candidates.


def select_training_pairs(
    candidates: Pairs, pair_labels: NDArray[np.int8], labels: Labels, entities: Indices, is_deduplication: bool
) -> TrainingPairs:
    """Select the labelled candidates, since only candidates are classified, and add non-matches if they are scarce.

    `pair_labels` holds the label of each candidate. `entities` is equal for records that known matches connect.
    """
    matches = labels.matches
    if not labels.is_complete and (pair_labels == 0).sum() < (pair_labels == 1).sum() / 4:
        if not is_deduplication:
            # Nearly all labels are matches, so their competing candidates serve as non-matches.
            is_competing = np.isin(candidates.left, matches.left) & np.isin(candidates.right, matches.right)
            is_competing &= entities[candidates.left] != entities[candidates.right]
            pair_labels = np.where(is_competing, np.int8(0), pair_labels)
        elif labels.is_match.all():
            raise InputError(
                "The labels contain no non-match. Label some similar pairs that do not match, or "
                "remove the label column if the file contains all matches."
            )
    indices = np.flatnonzero(pair_labels >= 0)
    indices = indices[entities[candidates.left[indices]] % (len(indices) // MAX_TRAINING_PAIR_COUNT + 1) == 0]
    pairs, is_match = candidates[indices], pair_labels[indices] == 1
    if (~is_match).sum() < max(is_match.sum() / 4, MIN_NON_MATCH_COUNT):
        negatives = _list_easy_negatives(labels, entities)
        negatives = negatives[~np.isin(negatives.keys, candidates.keys)][: max(len(indices), 100)]
        pairs = Pairs(np.append(pairs.left, negatives.left), np.append(pairs.right, negatives.right))
        is_match = np.append(is_match, np.zeros(len(negatives), np.bool_))
    if not len(pairs):
        raise InputError("The labels are too few to learn from: they contain no candidate pair and only one match.")
    return TrainingPairs(pairs, is_match, entities[pairs.left], indices)


def _list_easy_negatives(labels: Labels, entities: Indices) -> Pairs:
    """Return the labelled non-matches, and each match's left record paired with the previous match's right record."""
    matches, non_matches = labels.matches, labels.pairs[~labels.is_match]
    left, right = matches.left, np.roll(matches.right, 1)
    is_non_match = entities[left] != entities[right]
    left, right = np.append(non_matches.left, left[is_non_match]), np.append(non_matches.right, right[is_non_match])
    return Pairs.from_unordered(left, right)
