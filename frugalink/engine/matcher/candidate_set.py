"""The input of supervised and unsupervised training: datasets after blocking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.local_backend import LocalBackend
from frugalink.engine.matcher.model import Matcher
from frugalink.engine.matcher.record_encoding import ComparisonSettings
from frugalink.records.blocking import BlockingParameters
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.table import Indices, Pairs
lazy from frugalink.engine.matcher.dask_backend import DaskCandidateSet

type AnyCandidateSet = CandidateSet | DaskCandidateSet


@dataclass(frozen=True, eq=False)
class CandidateSet:
    """Datasets, their comparator and their candidate pairs, none of which depends on labels."""

    datasets: Datasets
    comparator: PairComparator
    pairs: Pairs  # Sorted by key.

    @classmethod
    def from_datasets(
        cls, datasets: Datasets, fields: Sequence[Field], regions: Mapping[str, float] | None = None
    ) -> CandidateSet:
        comparator = PairComparator.from_datasets(_create_settings(datasets, fields, regions), datasets)
        return cls(datasets, comparator, comparator.find_candidates(BlockingParameters.from_datasets(datasets)))

    @property
    def pair_count(self) -> int:
        return len(self.pairs)

    def select_pairs(self, is_selected: NDArray[np.bool_]) -> Pairs:
        """Return the candidate pairs that have a record for which `is_selected` is true."""
        return self.pairs[is_selected[self.pairs.left] | is_selected[self.pairs.right]]

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        return self.comparator.compute_vectors(pairs)

    def compute_own_vectors(self, records: Indices) -> Matrix:
        return self.comparator.compute_own_vectors(records)

    def create_backend(self, matcher: Matcher, scores: tuple[Pairs, Scores] | None = None) -> LocalBackend:
        """Return a backend that reuses the encoded records, the candidates and, if they are known, their `scores`."""
        return LocalBackend(matcher, self.datasets, self.comparator, self.pairs, training_scores=scores)


def create_candidate_set(
    datasets: Datasets, fields: Sequence[Field], regions: Mapping[str, float] | None, scheduler_address: str | None
) -> AnyCandidateSet:
    """Run blocking in this process, or on the Dask cluster at `scheduler_address`."""
    if scheduler_address is None:
        return CandidateSet.from_datasets(datasets, fields, regions)
    return DaskCandidateSet(_create_settings(datasets, fields, regions), datasets, scheduler_address)


def _create_settings(
    datasets: Datasets, fields: Sequence[Field], regions: Mapping[str, float] | None
) -> ComparisonSettings:
    populations = {name: float(population) for name, population in (regions or {}).items()}
    return ComparisonSettings(tuple(fields), datasets.is_deduplication, len(datasets), populations)
