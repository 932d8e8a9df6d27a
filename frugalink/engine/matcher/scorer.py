"""A matcher applied to datasets."""

from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.neighbours import NEIGHBOUR_ATTRIBUTES, PRUNING_LOG_ODDS, NeighbourGraph
from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.matcher.cascade import compute_size_offset
from frugalink.engine.matcher.local_backend import LocalBackend, ScoreCache
from frugalink.engine.matcher.model import Matcher
from frugalink.parallel import map_chunks
from frugalink.records.datasets import Datasets
from frugalink.records.fields import check_fields
from frugalink.records.table import Pairs
lazy from frugalink.engine.matcher.dask_backend import DaskCandidateSet

# The blame entry that moves a non-candidate from the sum of its contributions to the log-odds of all non-candidates.
NON_CANDIDATE_ADJUSTMENT = "reset to the usual odds of records so unlike"
# The blame entry that moves a pair that the prefilter accepted from the sum of its contributions to its actual score.
PREFILTER_ADJUSTMENT = "reset to the prefilter's odds of a clear match"
MAX_NON_CANDIDATE_ODDS = 0.02  # Even in tiny tables, a pair that shares no blocking key is unlikely to match.


class ScoringBackend(Protocol):
    def score_candidates(self) -> tuple[Pairs, Scores]:
        """Return the candidates, sorted by key, and their log-odds before the collective classifier."""

    def compute_vectors(self, pairs: Pairs) -> Matrix: ...


def create_scorer(
    matcher: Matcher, datasets: Datasets, scheduler_address: str | None = None, score_cache: ScoreCache | None = None
) -> Scorer:
    """Apply `matcher` to `datasets`, in this process or on the Dask cluster at `scheduler_address`.

    In this process, a `score_cache` of the tables' first rows leaves only the later rows to be compared.
    """
    check_fields(matcher.fields, datasets)
    if scheduler_address is None:
        return Scorer(matcher, datasets, LocalBackend(matcher, datasets, score_cache=score_cache))
    candidates = DaskCandidateSet(matcher.settings, datasets, scheduler_address)
    return Scorer(matcher, datasets, candidates.create_backend(matcher))


class Scorer:
    def __init__(self, matcher: Matcher, datasets: Datasets, backend: ScoringBackend) -> None:
        self._matcher, self._datasets, self._backend = matcher, datasets, backend
        # Neighbouring pairs support a pair in deduplication but compete with it in linkage.
        is_same_task = matcher.settings.is_symmetric == datasets.is_deduplication
        self._collective = matcher.cascade.collective if is_same_task else None

    def score_candidates(self) -> tuple[Pairs, Scores]:
        """Return the candidates, sorted by key, and their log-odds."""
        return self._backend_scores[0], self._candidate_log_odds.copy()

    def score_pairs(self, pairs: Pairs) -> Scores:
        """Return the log-odds of any `pairs`. Non-candidates get the match rate that they had in training."""
        is_candidate, indices = self._locate_candidates(pairs)
        non_candidate_count = self._datasets.pair_count - len(self._candidate_log_odds)
        missed_count = self._matcher.missed_matches_per_record * max(len(self._datasets), 1)
        log_odds = np.full(len(pairs), np.log(min(missed_count / max(non_candidate_count, 1), MAX_NON_CANDIDATE_ODDS)))
        log_odds[is_candidate] = self._candidate_log_odds[indices]
        return log_odds

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        return self._backend.compute_vectors(pairs)

    def compute_blame(self, pairs: Pairs) -> tuple[tuple[str, ...], float, Scores, Matrix]:
        """Return the attribute names, a constant, and each attribute's contribution and value for each pair."""
        is_candidate, indices = self._locate_candidates(pairs)
        names, values = self._matcher.classifier.attributes, self.compute_vectors(pairs)
        constant, contributions = self._matcher.cascade.compute_blame(values)
        offset = compute_size_offset(self._matcher.settings, len(self._datasets))
        constant += offset
        is_accepted = is_candidate & self._matcher.cascade.mark_accepted(values, offset, len(self._datasets))
        if self._collective is not None:
            is_in_graph = self._backend_scores[1] > PRUNING_LOG_ODDS
            rows = np.flatnonzero(is_candidate)[is_in_graph[indices]]
            graph_indices = (np.cumsum(is_in_graph) - 1)[indices[is_in_graph[indices]]]
            graph_values = np.full((len(pairs), len(NEIGHBOUR_ATTRIBUTES)), np.nan, np.float32)
            graph_values[rows] = self._neighbour_graph.compute_attributes(graph_indices)
            graph_contributions = np.zeros(graph_values.shape)
            graph_constant, graph_contributions[rows] = self._collective.blame(graph_values[rows])
            graph_contributions[rows, 0] += graph_constant
            names += NEIGHBOUR_ATTRIBUTES
            values, contributions = np.hstack([values, graph_values]), np.hstack([contributions, graph_contributions])
        remainder = self.score_pairs(pairs) - constant - contributions.sum(axis=1)
        contributions = np.column_stack([contributions, remainder * is_accepted, remainder * ~is_candidate])
        values = np.column_stack([values, np.full((len(pairs), 2), np.nan)]).astype(np.float32)
        return (*names, PREFILTER_ADJUSTMENT, NON_CANDIDATE_ADJUSTMENT), constant, contributions, values

    def export_score_cache(self) -> ScoreCache:
        return ScoreCache.from_scores(self._datasets, *self._backend_scores)

    def diagnose_empty_candidates(self) -> str:
        """Return a message that explains why blocking found no candidate pair."""
        fields = self._matcher.fields
        for side, table in self._datasets.iter_tables():
            if len(table) < (2 if self._datasets.is_deduplication else 1):
                return f"{table.source} holds {'only one record' if len(table) else 'no records'}."
            names = [getattr(field, side) for field in fields]
            if not any(table.select_columns([name]).to_series().count() for name in names):
                return f"In {table.source}, every compared column is empty: {', '.join(names)}."
        field_list = ", ".join(f"{field.label} (as {field.kind})" for field in fields)
        return (
            f"No two records have enough in common in {field_list}. Check that both sides describe the same type "
            "of entity. If matching records share no token, only a search can pair them."
        )

    @cached_property
    def _backend_scores(self) -> tuple[Pairs, Scores]:
        return self._backend.score_candidates()

    @cached_property
    def _candidate_keys(self) -> NDArray[np.int64]:
        return np.append(self._backend_scores[0].keys, np.iinfo(np.int64).max)

    @cached_property
    def _neighbour_graph(self) -> NeighbourGraph:
        pairs, log_odds = self._backend_scores
        mask = log_odds > PRUNING_LOG_ODDS
        return NeighbourGraph(pairs.left[mask], pairs.right[mask], log_odds[mask], self._datasets.is_deduplication)

    @cached_property
    def _candidate_log_odds(self) -> Scores:
        log_odds = self._backend_scores[1].copy()
        if (collective := self._collective) is not None:
            graph, mask = self._neighbour_graph, log_odds > PRUNING_LOG_ODDS
            log_odds[mask] += map_chunks(
                lambda rows: collective.log_odds(graph.compute_attributes(rows)), int(mask.sum())
            )
        return log_odds

    def _locate_candidates(self, pairs: Pairs) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Return a mask of the `pairs` that are candidates, and the index of each of those among the candidates."""
        keys = pairs.keys
        indices = np.searchsorted(self._candidate_keys, keys)
        is_candidate = self._candidate_keys[indices] == keys
        return is_candidate, indices[is_candidate]
