"""The sequence of classifiers that scores a pair."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Classifier, Matrix, Scores
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.prefilter import Prefilter
from frugalink.engine.matcher.record_encoding import ComparisonSettings
from frugalink.parallel import map_chunks
from frugalink.records.blocking import LARGE_RECORD_COUNT
from frugalink.records.table import Pairs

SIZE_OFFSET_EXPONENT = 0.2


@dataclass(frozen=True)
class ClassifierCascade:
    prefilter: Prefilter | None  # Reads the low-cost attributes, so that clear pairs never need the others.
    classifier: Classifier  # Reads every attribute.
    linear_term: Classifier | None  # A weighted sum of the same attributes, whose log-odds are added.
    collective: Classifier | None  # Adds log-odds from the scores of neighbouring pairs.

    def compute_log_odds(self, vectors: Matrix) -> Scores:
        return self.classifier.log_odds(vectors) + (self.linear_term.log_odds(vectors) if self.linear_term else 0.0)

    def compute_blame(self, vectors: Matrix) -> tuple[float, Scores]:
        constant, contributions = self.classifier.blame(vectors)
        linear_constant, linear_contributions = self.linear_term.blame(vectors) if self.linear_term else (0.0, 0.0)
        return constant + linear_constant, contributions + linear_contributions

    def get_prefilter(self, record_count: int) -> Prefilter | None:
        """The prefilter applies only if `record_count`, the size of the whole datasets, is large."""
        return self.prefilter if record_count > LARGE_RECORD_COUNT else None

    def score_pairs(self, comparator: PairComparator, pairs: Pairs, record_count: int) -> tuple[Pairs, Scores]:
        """Return the `pairs` that pass the prefilter, and their log-odds before the collective classifier."""
        offset = compute_size_offset(comparator.settings, record_count)
        if (prefilter := self.get_prefilter(record_count)) is None:
            return pairs, self.classify_pairs(comparator, pairs) + offset
        pairs, log_odds, undecided = prefilter.filter_pairs(comparator, pairs, offset)
        log_odds[undecided] = self.classify_pairs(comparator, pairs[undecided]) + offset
        return pairs, log_odds

    def mark_accepted(self, vectors: Matrix, offset: float, record_count: int) -> NDArray[np.bool_]:
        """Return a mask of the `vectors` whose pairs keep the prefilter's score, given the size `offset`."""
        if (prefilter := self.get_prefilter(record_count)) is None:
            return np.zeros(len(vectors), np.bool_)
        indices = [self.classifier.attributes.index(name) for name in prefilter.classifier.attributes]
        return prefilter.mark_accepted(prefilter.classifier.log_odds(vectors[:, indices]) + offset)

    def classify_pairs(self, comparator: PairComparator, pairs: Pairs) -> Scores:
        return map_chunks(lambda rows: self.compute_log_odds(comparator.compute_chunk(pairs[rows])), len(pairs))


def compute_size_offset(settings: ComparisonSettings, record_count: int) -> float:
    """Return the log-odds to add to every pair of datasets that are large, and larger than those of training.

    Chance similarities per record grow with the number of records, whereas matches and hard non-matches such as
    relatives do not. So the odds fall with a power of the size ratio, between 0 and 1.
    A model of version 1 keeps its odds, so that it keeps its links.
    """
    if settings.fields[0].version == 1:
        return 0.0
    ratio = record_count / max(settings.training_record_count, LARGE_RECORD_COUNT)
    return -SIZE_OFFSET_EXPONENT * float(np.log(max(ratio, 1)))
