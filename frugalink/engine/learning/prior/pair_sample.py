"""The pairs that unsupervised training uses: all candidates or, in large datasets, those of a sample of the records."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix
from frugalink.engine.learning.prior.context_features import CandidateGraph
from frugalink.engine.learning.prior.pair_features import Column, PairFeatureEncoder
from frugalink.engine.matcher.candidate_set import AnyCandidateSet
from frugalink.log_odds import Floats
from frugalink.records.table import Indices, Pairs

MAX_PAIR_COUNT = 300_000
# If there are more candidates, the sample and the pairs of its seed records are at most these fractions of that.
SAMPLE_FRACTION, SEED_FRACTION = 0.5, 0.12
MIN_SEED_COUNT = 20
# The neighbours of a seed record are its best candidates and all similar ones. Their own candidates are sampled too.
NEIGHBOUR_COUNT, NEIGHBOUR_SIMILARITY = 2, 0.45
OWN_VECTOR_COUNT = 500


@dataclass(frozen=True, eq=False)
class PairSample:
    """A pair that has no seed record has a weight of 0. It only describes the competition for the others."""

    graph: CandidateGraph
    vectors: Matrix
    encoder: PairFeatureEncoder
    own_vectors: Matrix  # Of some records, each compared with itself.

    @property
    def pairs(self) -> Pairs:
        return self.graph.pairs

    @property
    def weights(self) -> Floats:
        return self.graph.weights

    @classmethod
    def from_candidates(cls, candidates: AnyCandidateSet) -> PairSample:
        """The order of the records must be random, as it is in `DistinctRecords`: the first ones are the seeds."""
        datasets, comparator, pair_count = candidates.datasets, candidates.comparator, candidates.pair_count
        sizes = tuple(map(len, datasets.tables))
        rate = 1 if pair_count <= MAX_PAIR_COUNT else SEED_FRACTION * MAX_PAIR_COUNT / pair_count / 2
        seeds = _select_seeds(sizes, rate)
        own_vectors = [candidates.compute_own_vectors(records[:OWN_VECTOR_COUNT]) for records in seeds]
        encoder = PairFeatureEncoder(comparator.settings.fields, comparator.attribute_names, own_vectors, len(datasets))
        if rate < 1:
            seeds, pairs = _sample_pairs(candidates, encoder, rate)
        else:
            pairs = candidates.select_pairs(np.ones(len(datasets), bool))
        graph = CandidateGraph(pairs, seeds, sizes)
        return cls(graph, candidates.compute_vectors(pairs), encoder, np.vstack(own_vectors))


def _select_seeds(table_sizes: tuple[int, ...], rate: float) -> tuple[Indices, ...]:
    starts = (0, table_sizes[0])
    return tuple(
        np.arange(start, start + np.ceil(rate * size), dtype=np.int32)
        for start, size in zip(starts, table_sizes, strict=False)
    )


def _sample_pairs(
    candidates: AnyCandidateSet, encoder: PairFeatureEncoder, rate: float
) -> tuple[tuple[Indices, ...], Pairs]:
    """Return the seed records, at no more than `rate`, and all pairs of those and of their neighbours."""
    datasets, max_count = candidates.datasets, SAMPLE_FRACTION * MAX_PAIR_COUNT
    while True:
        seeds, is_seed = _select_seeds(tuple(map(len, datasets.tables)), rate), np.zeros(len(datasets), bool)
        is_seed[np.concatenate(seeds)] = True
        seed_pairs = candidates.select_pairs(is_seed)
        similarity = encoder.compute_mean_similarity(candidates.compute_vectors(seed_pairs))
        pairs = candidates.select_pairs(_add_neighbours(is_seed, seed_pairs, similarity))
        if len(pairs) <= max_count or len(seeds[0]) <= MIN_SEED_COUNT:
            return seeds, pairs
        rate *= 0.8 * max_count / len(pairs)


def _add_neighbours(is_seed: NDArray[np.bool_], pairs: Pairs, similarity: Column) -> NDArray[np.bool_]:
    records, neighbours = np.append(pairs.left, pairs.right), np.append(pairs.right, pairs.left)
    order = np.lexsort((-np.tile(similarity, 2), records))
    records, neighbours = records[order], neighbours[order]
    ranks = np.arange(len(records)) - np.searchsorted(records, records)
    is_selected = is_seed.copy()
    is_near = (ranks < NEIGHBOUR_COUNT) | (np.tile(similarity, 2)[order] > NEIGHBOUR_SIMILARITY)
    is_selected[neighbours[is_seed[records] & is_near]] = True
    return is_selected
