"""A finished job with its blocking index: decide on new records without comparing the others again.

A decision depends on the connected component of its records in the graph of plausible pairs, and on the scores of
the other pairs of that component's records. So only the components that a new record touches are resolved again,
by the code of a full run.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.neighbours import PRUNING_LOG_ODDS
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.decision.cluster_ids import PreviousClusters, assign_cluster_ids
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.inference.belief_propagation import CardinalityModel
from frugalink.engine.inference.distinct_scorer import create_distinct_scorer
from frugalink.engine.inference.exact_duplicates import ExactDuplicates
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.inference.rules import RuleConstraints, build_constraints
from frugalink.engine.job import JobState
from frugalink.engine.matcher import ScoreCache, create_scorer
from frugalink.engine.matcher.blocking_index import BlockingIndex
from frugalink.engine.model import Model
from frugalink.engine.project import MatchRules
from frugalink.log_odds import Floats
from frugalink.parallel import map_chunks
from frugalink.records.concatenation import CombinedTable
from frugalink.records.connected_components import find_connected_components
from frugalink.records.datasets import Datasets
from frugalink.records.table import Indices, Labels, Pairs, Table

# Beyond this growth, the shards and the kinds of keys no longer suit the size, and the index is rebuilt.
MAX_GROWTH_FACTOR = 2
# A pair is plausible within this many log-odds of the threshold. With a wider margin, components coalesce.
PLAUSIBILITY_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class IndexedJob:
    """A frame's `row_key` is a pair key of row numbers within each table, as in `ScoreCache`."""

    model: Model
    costs: ErrorCosts
    rules: MatchRules
    index: BlockingIndex
    scores: ScoreCache
    # By record index: component; cluster, in deduplication; and duplicate_free, the number of such a source.
    records: pl.DataFrame
    links: pl.DataFrame  # row_key and probability. Empty in deduplication.
    answers: pl.DataFrame  # row_key and is_match.
    evidence: pl.DataFrame  # row_key, field_log_odds and evidence_log_odds of the pairs that have evidence.

    @classmethod
    def from_state(cls, state: JobState, rules: MatchRules) -> Self:
        datasets, problem, scores = state.datasets, state.problem, state.scores
        model = replace(state.model, cardinality_model=problem.cardinality_model)
        cache, offset = problem.scorer.export_score_cache(), datasets.right_offset
        records = pl.DataFrame({"component": _find_components(state)})
        if isinstance(resolver := state.resolver, ClusterResolver):
            clusters = assign_cluster_ids(resolver.cluster_labels, datasets.ids, state.previous_clusters)
            records = records.with_columns(clusters)
        if isinstance(table := datasets.left, CombinedTable) and table.duplicate_free:
            numbers = {name: number for number, name in enumerate(table.duplicate_free)}
            records = records.with_columns(duplicate_free=table.sources.replace_strict(numbers, default=None))
        labels = problem.answers or Labels(scores.pairs[:0], np.empty(0, np.bool_), False)
        answers = pl.DataFrame({"row_key": labels.pairs.keys - offset, "is_match": labels.is_match})
        mask = scores.evidence_log_odds != 0
        evidence = pl.DataFrame({"row_key": scores.pairs[mask].keys - offset}).with_columns(
            field_log_odds=scores.field_log_odds[mask], evidence_log_odds=scores.evidence_log_odds[mask]
        )
        distinct = problem.distinct_records
        index = build_index(model, datasets, distinct.duplicates if distinct else None)
        links = _list_links(state, np.arange(len(datasets), dtype=np.int32), offset)
        return cls(model, state.costs, rules, index, cache, records, links, answers, evidence)

    @property
    def datasets(self) -> Datasets:
        return self.index.datasets

    def match_record(self, record: Table, table_index: int) -> tuple[JobState, Indices]:
        """Return the state of `record` and its neighbourhood, and their record indices once `record` is appended.

        In linkage the other records of its own table do not compete with it.
        """
        job, new_indices, new_scores = self._append_records(record, table_index)
        rules = job._build_rules()
        indices = job._list_neighbours(new_indices, new_scores.get_pairs(job.datasets), rules)
        if job.datasets.is_deduplication:
            indices = job._expand_components(indices)
        else:
            indices = np.union1d(indices, job.index.list_copies(indices))
            job = replace(job, scores=new_scores)
        return job._resolve_records(indices, rules)

    def add_records(self, table: Table, table_index: int) -> tuple[Self, Indices]:
        """Return the job with `table` appended, and the sorted indices of the records that were resolved again."""
        job, new_indices, new_scores = self._append_records(table, table_index)
        datasets, rules, cardinality_model = job.datasets, job._build_rules(), job.model.cardinality_model
        is_plausible = _is_plausible(new_scores.log_odds, cardinality_model, job.costs)
        indices = job._expand_components(
            job._list_neighbours(new_indices, new_scores.get_pairs(datasets)[is_plausible], rules)
        )
        state, state_indices = job._resolve_records(indices, rules)
        positions, records = np.searchsorted(state_indices, indices), job.records
        components = np.unique(_find_components(state)[positions], return_inverse=True)[1]
        components += records["component"].to_numpy().max(initial=0) + 1
        records = records.with_columns(records["component"].clone().scatter(indices, components))
        if isinstance(state.resolver, ClusterResolver):
            cluster_ids = job._assign_cluster_ids(state.resolver.cluster_labels[positions], indices)
            records = records.with_columns(records["cluster"].clone().scatter(indices, cluster_ids))
        kept_links = job.links.filter(~np.isin(job.links["row_key"].to_numpy() >> 32, indices, kind="table"))
        links = pl.concat([kept_links, _list_links(state, state_indices, datasets.right_offset)]).sort("row_key")
        is_outgrown = len(datasets) > MAX_GROWTH_FACTOR * job.index.initial_record_count
        index = build_index(job.model, datasets) if is_outgrown else job.index
        return replace(job, index=index, records=records, links=links), indices

    def _append_records(self, table: Table, table_index: int) -> tuple[Self, Indices, ScoreCache]:
        """Return the job with `table` scored but not resolved, the indices of its records, and their scores."""
        index, new_scores = append_records(self.model, self.index, table, table_index)
        first_index = len(self.datasets) if table_index else len(self.datasets.left)
        first_component = self.records["component"].to_numpy().max(initial=0) + 1
        new_records = pl.DataFrame({"component": np.full(len(table), first_component)})
        records = pl.concat([self.records[:first_index], new_records, self.records[first_index:]], how="diagonal")
        job = replace(self, index=index, scores=self.scores.merge_scores(new_scores), records=records)
        return job, np.arange(first_index, first_index + len(table), dtype=np.int32), new_scores

    def _build_rules(self) -> RuleConstraints | None:
        rules = build_constraints(self.datasets, self.index.matcher.fields, self.rules)
        if "duplicate_free" not in self.records.columns:
            return rules
        sources, indices = self.records["duplicate_free"], np.arange(len(self.records), dtype=np.int32)
        codes = [np.where(sources.eq_missing(number), indices, -1) for number in sources.drop_nulls().unique()]
        rules = rules or RuleConstraints(np.empty((len(indices), 0), np.int32), Pairs(indices[:0], indices[:0]))
        return replace(rules, codes=np.column_stack([rules.codes, *codes]))

    def _list_neighbours(self, new_indices: Indices, pairs: Pairs, rules: RuleConstraints | None) -> Indices:
        """Return `new_indices`, the records of their `pairs`, and the records that a rule links them to."""
        chunks = [new_indices, pairs.left, pairs.right]
        if rules:
            linked = rules.must_link
            linked = linked[np.isin(linked.left, new_indices) | np.isin(linked.right, new_indices)]
            chunks += [linked.left, linked.right]
        return np.unique(np.concatenate(chunks))

    def _expand_components(self, indices: Indices) -> Indices:
        components = self.records["component"].to_numpy()
        is_selected = np.zeros(components.max(initial=0) + 1, np.bool_)
        is_selected[components[indices]] = True
        return np.flatnonzero(is_selected.take(components)).astype(np.int32)

    def _resolve_records(self, core_indices: Indices, rules: RuleConstraints | None) -> tuple[JobState, Indices]:
        """Return the state of the pairs among `core_indices`, and the sorted indices of the state's records.

        Those include the neighbours of `core_indices`, whose pairs affect the posterior but are not decided.
        """
        is_core, offset = np.zeros(len(self.datasets), np.bool_), self.datasets.right_offset
        is_core[core_indices], row_keys = True, self.scores.row_keys
        incident = np.flatnonzero(
            map_chunks(
                lambda rows: is_core.take(row_keys[rows] >> 32) | is_core[offset:].take(row_keys[rows] & 0xFFFFFFFF),
                len(row_keys),
            )
        )
        pairs, log_odds = Pairs.from_keys(row_keys[incident] + offset), self.scores.log_odds[incident]
        is_relevant = (log_odds > PRUNING_LOG_ODDS) | (is_core[pairs.left] & is_core[pairs.right])
        pairs, log_odds, is_selected = pairs[is_relevant], log_odds[is_relevant], is_core.copy()
        is_selected[pairs.left] = is_selected[pairs.right] = True
        indices = np.flatnonzero(is_selected).astype(np.int32)
        datasets, matcher = self.datasets.select_records(indices), self.index.matcher
        positions = np.full(len(self.datasets), -1, np.int32)
        positions[indices] = np.arange(len(indices))

        def select_pairs(row_keys: NDArray[np.int64], offset: int = offset) -> tuple[Pairs, NDArray[np.intp]]:
            """Return the pairs of two selected records in the new numbering, and their indices in `row_keys`."""
            selected = np.flatnonzero(positions[row_keys >> 32] >= 0)
            pairs = Pairs.from_keys(row_keys[selected] + offset)
            mask = positions[pairs.right] >= 0
            return Pairs(positions[pairs.left[mask]], positions[pairs.right[mask]]), selected[mask]

        cache = ScoreCache.from_scores(datasets, Pairs(positions[pairs.left], positions[pairs.right]), log_odds)
        scorer = (create_distinct_scorer if self.model.collapses_duplicates else create_scorer)(
            matcher, datasets, None, cache
        )
        pairs, selected = select_pairs(self.answers["row_key"].to_numpy())
        answers = Labels(pairs, self.answers["is_match"].to_numpy()[selected], False) if len(pairs) else None
        if rules:
            rules = replace(rules, codes=rules.codes[indices], must_link=select_pairs(rules.must_link.keys, 0)[0])
        problem = LinkageProblem(
            datasets, matcher.fields, scorer, *scorer.score_candidates(), self.model.cardinality_model, answers, rules
        )
        evidence_pairs, selected = select_pairs(self.evidence["row_key"].to_numpy())
        pairs, field_log_odds = problem.extend_candidates(evidence_pairs.keys)
        evidence_log_odds, evidence_indices = np.zeros(len(pairs)), pairs.find_keys(evidence_pairs.keys)[0]
        field_log_odds[evidence_indices] = self.evidence["field_log_odds"].to_numpy()[selected]
        evidence_log_odds[evidence_indices] = self.evidence["evidence_log_odds"].to_numpy()[selected]
        posterior = problem.compute_posterior(pairs, field_log_odds, evidence_log_odds).posterior_log_odds
        mask = is_core[indices[pairs.left]] & is_core[indices[pairs.right]]
        scores = PairScores(pairs[mask], field_log_odds[mask], evidence_log_odds[mask], posterior[mask])
        return JobState(problem, self.model, self.costs, scores, []), indices

    def _assign_cluster_ids(self, labels: Indices, indices: Indices) -> pl.Series:
        """Return the cluster id of each of `indices`. Clusters keep their ids, and no id in use is assigned again."""
        ids, clusters = self.datasets.ids.gather(indices), self.records["cluster"]
        previous = PreviousClusters(*pl.DataFrame([ids, clusters.gather(indices)]).drop_nulls())
        return assign_cluster_ids(labels, ids, previous, clusters)


def build_index(model: Model, datasets: Datasets, duplicates: ExactDuplicates | None = None) -> BlockingIndex:
    """Index `datasets` as `model` sees them. Pass their exact `duplicates` if those are known."""
    matcher = model.matcher.bind(datasets)
    if duplicates is None and model.collapses_duplicates:
        duplicates = ExactDuplicates.from_datasets(datasets, matcher.fields)
    return BlockingIndex.from_datasets(matcher, datasets, None if duplicates is None else duplicates.representatives)


def append_records(
    model: Model, index: BlockingIndex, table: Table, table_index: int
) -> tuple[BlockingIndex, ScoreCache]:
    """Append `table` to `index`, with its columns aligned, and its exact duplicates collapsed if `model` does so."""
    table, representatives = index.align_table(table, table_index), None
    if model.collapses_duplicates and len(table) > 1:
        tables = [Table(other.source, other.ids.clear(), other.columns.clear()) for other in index.datasets.tables]
        tables[table_index] = table
        duplicates = ExactDuplicates.from_datasets(Datasets.from_tables(tables), index.matcher.fields)
        representatives = duplicates.representatives
    return index.append_records(table, table_index, representatives)


def _is_plausible(field_log_odds: Floats, model: CardinalityModel, costs: ErrorCosts) -> NDArray[np.bool_]:
    """A pair that is plausible at even odds competes with others, however high the threshold is."""
    return model.scale * field_log_odds + model.shift > min(costs.threshold_log_odds, 0) - PLAUSIBILITY_MARGIN


def _find_components(state: JobState) -> NDArray[np.int64]:
    """Return the component of each record."""
    scores, indices = state.scores, np.arange(len(state.datasets), dtype=np.int32)
    is_plausible = _is_plausible(scores.field_log_odds, state.model.cardinality_model, state.costs)
    edges = [scores.pairs[is_plausible | (scores.evidence_log_odds > 0) | (scores.posterior_log_odds == np.inf)]]
    if distinct := state.problem.distinct_records:
        edges.append(Pairs(distinct.duplicates.representatives, indices))
    if isinstance(state.resolver, ClusterResolver):
        edges.append(Pairs(state.resolver.cluster_labels, indices))
    left, right = np.concatenate([(pairs.left, pairs.right) for pairs in edges], axis=1)
    return find_connected_components(len(indices), Pairs(left, right)).astype(np.int64)


def _list_links(state: JobState, indices: Indices, right_offset: int) -> pl.DataFrame:
    """Return the links of `state`, whose records are `indices` of datasets with this `right_offset`."""
    pairs = state.scores.pairs[:0] if state.datasets.is_deduplication else state.resolver.linked_pairs
    probability = state.scores.probability[state.scores.pairs.find_keys(pairs.keys)[0]]
    row_keys = Pairs(indices[pairs.left], indices[pairs.right]).keys - right_offset
    return pl.DataFrame({"row_key": row_keys, "probability": probability})
