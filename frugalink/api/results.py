"""The result of a job: its links or clusters, the match probability of every pair, and explanations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import overload

import numpy as np
import polars as pl

from frugalink.api.field_statements import summarize_fields
from frugalink.api.output_tables import annotate_clusters, annotate_links, get_output_ids, list_unmatched
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.job import JobState
from frugalink.engine.model import Model
from frugalink.engine.summary import Summary
from frugalink.errors import InputError
from frugalink.records.concatenation import CombinedTable
from frugalink.records.datasets import Side
from frugalink.records.table import Indices, Pairs
lazy from frugalink.api.explanation import Explanation, explain_pair, find_pair
lazy from frugalink.api.previous_clusters import build_crosswalk, describe_changes
lazy from frugalink.api.record_explanation import RecordExplanation, explain_record, find_record
lazy from frugalink.api.report import REPORT_PAIR_COUNT, render_report
lazy from frugalink.api.survivorship import merge_records
lazy from frugalink.engine.decision.cluster_ids import assign_cluster_ids

MIN_SUPPORTING_LOG_ODDS = 0.5


class Result:
    """An immutable snapshot of a job. Its tables are polars frames with the columns of the output files.

    Args:
        state: The output of a stage of `LinkageJob`.
        previous_clusters: The cluster id of each record id in a previous run.
        survivorship: The rule for each column of `merged`.
    """

    def __init__(
        self,
        state: JobState,
        previous_clusters: Mapping[str, str] = frozendict(),
        survivorship: Mapping[str, str] = frozendict(),
    ) -> None:
        self.state = replace(state, previous_clusters=previous_clusters) if previous_clusters else state
        self._survivorship = survivorship

    @property
    def model(self) -> Model:
        """The model that was given or fitted."""
        return self.state.model

    @cached_property
    def links(self) -> pl.DataFrame:
        """left_id, right_id, probability, left_name, right_name, reasons; with an evidence source, also evidence."""
        state = self._get_linkage_state("links")
        pairs, names = state.resolver.linked_pairs, pl.Series(state.problem.names, dtype=pl.String)
        indices = state.scores.pairs.find_keys(pairs.keys)[0]
        other_reasons = {
            "required by an answer or a rule": state.scores.posterior_log_odds[indices] == np.inf,
            "supported by evidence": state.scores.evidence_log_odds[indices] > MIN_SUPPORTING_LOG_ODDS,
        }
        reasons = [pl.when(pl.Series(mask)).then(pl.lit(reason)) for reason, mask in other_reasons.items()]
        field_reasons = summarize_fields(state.datasets, state.problem.fields, pairs).replace("", None)
        right = state.datasets.right  # The user has no other copy of a register's entries.
        entry_columns = right.columns.drop("name") if isinstance(right, EntryTable) else pl.DataFrame()
        entry_columns = entry_columns.rename(lambda name: f"right_{name}")
        return self._build_pair_frame(pairs, 6).select(
            pl.exclude("evidence"),
            names.gather(pairs.left).alias("left_name"),
            names.gather(pairs.right).alias("right_name"),
            pl.concat_str(*reasons, field_reasons, separator="; ", ignore_nulls=True).alias("reasons"),
            pl.col("^evidence$"),
            *(column.gather(pairs.right - state.datasets.right_offset) for column in entry_columns),
        )

    @cached_property
    def clusters(self) -> pl.DataFrame:
        """id and cluster of every record; before them source, for several files; and evidence, if a request failed."""
        table, evidence = self.state.datasets.left, self.state.evidence
        sources = [table.sources] if isinstance(table, CombinedTable) else []
        clusters = pl.DataFrame([*sources, get_output_ids(table), self._cluster_ids])
        if evidence and evidence.failed_record_mask.any():
            has_failed = pl.Series(evidence.failed_record_mask)
            return clusters.with_columns(evidence=pl.when(has_failed).then(pl.lit("failed")))
        return clusters

    @cached_property
    def annotated(self) -> pl.DataFrame:
        """Every input row with its cluster, or every left row with its match; and probability and needs_review."""
        if self.state.datasets.is_deduplication:
            return annotate_clusters(self.state, self._cluster_ids)
        return annotate_links(self.state)

    @cached_property
    def unmatched(self) -> pl.DataFrame:
        """The rows of both datasets without a link, each with its best candidate and the reason why that lost."""
        return list_unmatched(self._get_linkage_state("unmatched records"))

    @cached_property
    def merged(self) -> pl.DataFrame:
        """One record for each cluster, by the job's survivorship rules."""
        return self.merge_clusters(self._survivorship)

    def merge_clusters(self, survivorship: Mapping[str, str]) -> pl.DataFrame:
        """Merge the records of each cluster into one.

        Args:
            survivorship: For each column name, or "*" for all others: "most-frequent" (the default), "longest",
                "first", "newest:DATE_COLUMN" or "source:NAME,NAME".

        Returns:
            cluster, cluster_size, the surviving values, and in COLUMN_from the id of the record that gave each.

        Raises:
            InputError: If this is the result of `link`, or a rule is invalid.
        """
        return merge_records(self.state.datasets.left, self._get_cluster_labels(), self._cluster_ids, survivorship)

    @cached_property
    def crosswalk(self) -> pl.DataFrame:
        """previous_cluster, cluster, change and record_count: what became of the clusters of `earlier`."""
        return build_crosswalk(self.state.datasets.ids, self._cluster_ids, self.state.previous_clusters)

    @cached_property
    def scores(self) -> pl.DataFrame:
        """left_id, right_id and probability of every candidate pair; with an evidence source, also evidence."""
        return self._build_pair_frame(self.state.scores.pairs, 10)

    @cached_property
    def summary(self) -> Summary:
        """Counts, expected errors and spending."""
        state, is_deduplication = self.state, self.state.datasets.is_deduplication
        previous = state.previous_clusters
        changes = [describe_changes(state.datasets.ids, self._cluster_ids, previous)] if previous else []
        return replace(
            summarize_problem(state.problem),
            candidates=len(state.scores.pairs),
            links=None if is_deduplication else len(state.resolver.linked_pairs),
            clusters=int(np.count_nonzero(np.bincount(self._get_cluster_labels()))) if is_deduplication else None,
            in_doubt=state.scores.count_uncertain_pairs(),
            expected_errors=round(state.compute_expected_errors(), 1),
            spending=state.spending,
            notes=[*state.notes, *changes],
        )

    @overload
    def explain(self, left_id: str, right_id: str) -> Explanation: ...
    @overload
    def explain(self, left_id: str, *, side: Side | None = None, limit: int = 5) -> RecordExplanation: ...
    def explain(
        self, left_id: str, right_id: str | None = None, *, side: Side | None = None, limit: int = 5
    ) -> Explanation | RecordExplanation:
        """Explain the decision on a pair of records, or on the best candidates of one record.

        Args:
            left_id: The id of a record of the left dataset. Without `right_id`, the id or the name of any record.
            right_id: The id of a record of the right dataset; in deduplication, of another record.
            side: For one record, the dataset to find it in. Default: "left", and then "right".
            limit: For one record, the maximum number of candidates.

        Returns:
            The decision, the comparison of each field, and the evidence; for one record, those of each candidate.

        Raises:
            InputError: If no record has the id or name, or several records have the name.
        """
        if right_id is None:
            return explain_record(self.state, find_record(self.state, str(left_id), side), limit)
        return explain_pair(self.state, find_pair(self.state.datasets, str(left_id), str(right_id)))

    def doubtful(self, most: int = 20, skip: Pairs | None = None) -> list[Explanation]:
        """Explain the pairs without an answer whose match probability is nearest to the threshold.

        Args:
            most: The maximum number of pairs.
            skip: Pairs to exclude.

        Returns:
            The explanations, the most uncertain pair first.
        """
        scores = self.state.scores
        distances = np.abs(scores.posterior_log_odds - self.state.costs.threshold_log_odds)
        if skip is not None:
            distances[np.isin(scores.pairs.keys, skip.keys)] = np.inf
        indices = np.argsort(distances, kind="stable")[: min(most, int(np.isfinite(distances).sum()))]
        return [explain_pair(self.state, scores.pairs[index : index + 1]) for index in indices]

    def report(self) -> str:
        """Return the report, as one self-contained HTML page."""
        return render_report(self.state, self.summary, self.doubtful(REPORT_PAIR_COUNT))

    def __repr__(self) -> str:
        return str(self.summary)

    @cached_property
    def _cluster_ids(self) -> pl.Series:
        return assign_cluster_ids(self._get_cluster_labels(), self.state.datasets.ids, self.state.previous_clusters)

    def _get_cluster_labels(self) -> Indices:
        if not isinstance(self.state.resolver, ClusterResolver):
            raise InputError("link gives links, not clusters.")
        return self.state.resolver.cluster_labels

    def _get_linkage_state(self, table_name: str) -> JobState:
        if self.state.datasets.is_deduplication:
            raise InputError(f"dedupe gives clusters, not {table_name}.")
        return self.state

    def _build_pair_frame(self, pairs: Pairs, decimals: int) -> pl.DataFrame:
        datasets, scores, evidence = self.state.datasets, self.state.scores, self.state.evidence
        indices = slice(None) if pairs is scores.pairs else scores.pairs.find_keys(pairs.keys)[0]
        left_ids, right_ids = (
            table.ids if isinstance(table, CombinedTable) else get_output_ids(table)
            for table in (datasets.left, datasets.right)
        )
        columns = {
            "left_id": left_ids.gather(pairs.left),
            "right_id": right_ids.gather(pairs.right - datasets.right_offset),
        }
        columns["probability"] = pl.Series(scores.probability[indices].round(decimals))
        if evidence:
            columns["evidence"] = pl.Series(evidence.get_pair_states()[indices], dtype=pl.String)
        return pl.DataFrame(columns)


def summarize_problem(problem: LinkageProblem) -> Summary:
    """Return the part of the summary that precedes any decision."""
    tables = problem.datasets.tables
    unused_columns = (
        name
        for side, table in problem.datasets.iter_tables()
        for name in table.column_names
        if name != table.id_column and not any(name in field.get_columns(side) for field in problem.fields)
    )
    return Summary(
        [len(table) for table in tables],
        {field.label: field.kind for field in problem.fields},
        problem.cardinality_model.cardinality,
        len(problem.candidates),
        not_compared=list(dict.fromkeys(unused_columns)),
        # Row numbers are the obvious ids of a plain list of names, so they need no remark.
        numbered=[table.source for table in tables if table.has_generated_ids and len(table.column_names) > 1],
    )
