"""Output tables that carry the user's own columns: annotated records and unmatched records."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.api.field_statements import summarize_fields
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.inference.pair_scores import UNCERTAIN_LOG_ODDS
from frugalink.engine.job import JobState
from frugalink.log_odds import Floats
from frugalink.records.concatenation import CombinedTable
from frugalink.records.table import Table

MIN_CERTAIN_PROBABILITY = 0.9  # A weaker link needs review.


def get_output_ids(table: Table) -> pl.Series:
    """Return keys in the dtype of the input, so that a frame joins to it without a cast. Row numbers are text."""
    return (table.ids if table.has_generated_ids else table.original_ids).alias("id")


def get_output_columns(table: Table) -> pl.DataFrame:
    """Return the input's columns, with the key column in its original dtype."""
    if isinstance(table, CombinedTable) or table.id_column is None:
        return table.original_columns
    return table.original_columns.with_columns(table.original_ids.alias(table.id_column))


def avoid_collisions(frame: pl.DataFrame, reserved_names: Collection[str]) -> pl.DataFrame:
    """Append " (input)" to each column name of `frame` that is in `reserved_names`, in any letter case."""
    used_names = {name.casefold() for name in (*reserved_names, *frame.columns)}
    new_names = {}
    for name in frame.columns:
        if name.casefold() in map(str.casefold, reserved_names):
            new_names[name] = name
            while new_names[name].casefold() in used_names:
                new_names[name] += " (input)"
            used_names.add(new_names[name].casefold())
    return frame.rename(new_names)


def compute_review_status(state: JobState) -> tuple[Floats, NDArray[np.bool_]]:
    """Return, by record index, the probability of its strongest link or NaN, and whether it needs review.

    A record needs review if its strongest link is uncertain, or if one of its other candidates is not ruled out.
    """
    pairs, log_odds, is_linked = state.scores.pairs, state.scores.posterior_log_odds, get_linked_mask(state)
    is_contested = ~is_linked & (log_odds > -UNCERTAIN_LOG_ODDS)
    probability, needs_review = np.full(len(state.datasets), np.nan), np.zeros(len(state.datasets), bool)
    for side in (pairs.left, pairs.right):
        np.fmax.at(probability, side[is_linked], state.scores.probability[is_linked])
        needs_review[side[is_contested]] = True
    return probability, needs_review | (probability < MIN_CERTAIN_PROBABILITY)


def get_linked_mask(state: JobState) -> NDArray[np.bool_]:
    """Return, for each scored pair, whether it is linked or within one cluster."""
    pairs, resolver = state.scores.pairs, state.resolver
    if isinstance(resolver, ClusterResolver):
        return resolver.cluster_labels[pairs.left] == resolver.cluster_labels[pairs.right]
    return resolver.linked_pairs.find_keys(pairs.keys)[1]


def annotate_clusters(state: JobState, cluster_ids: pl.Series) -> pl.DataFrame:
    table, (probability, needs_review) = state.datasets.left, compute_review_status(state)
    added = pl.DataFrame({"cluster": cluster_ids}).with_columns(
        cluster_size=pl.len().over("cluster"),
        probability=pl.Series(probability.round(6), nan_to_null=True),
        needs_review=pl.Series(needs_review),
    )
    leading = [table.sources] if isinstance(table, CombinedTable) else []
    columns = avoid_collisions(get_output_columns(table), [*added.columns, *(column.name for column in leading)])
    return pl.DataFrame([*leading, *columns, *added])


def annotate_links(state: JobState) -> pl.DataFrame:
    """Return the left join of the left records with their matches."""
    datasets, links = state.datasets, state.resolver.linked_pairs
    probability = state.scores.probability[state.scores.pairs.find_keys(links.keys)[0]]
    matches = pl.DataFrame({"left": links.left, "right": links.right - datasets.right_offset, "p": probability})
    rows = pl.DataFrame({"left": np.arange(len(datasets.left), dtype=np.int32)}).join(matches, "left", how="left")
    rows = rows.sort("left", "p", "right", descending=[False, True, False])
    right = get_output_columns(datasets.right)
    if datasets.right.has_generated_ids:
        right = pl.DataFrame([get_output_ids(datasets.right), *avoid_collisions(right, ["id"])])
    needs_review = pl.Series(compute_review_status(state)[1]).gather(rows["left"]) | (
        rows["p"] < MIN_CERTAIN_PROBABILITY
    ).fill_null(False)
    added = [column.gather(rows["right"]).alias(f"right_{column.name}") for column in right]
    added += [rows["p"].round(6).alias("probability"), needs_review.alias("needs_review")]
    left = avoid_collisions(get_output_columns(datasets.left), [column.name for column in added])
    return pl.DataFrame([*left[rows["left"]], *added])


def list_unmatched(state: JobState) -> pl.DataFrame:
    """Return the records of both datasets without a link, each with its best candidate and why that lost."""
    datasets, scores, links = state.datasets, state.scores, state.resolver.linked_pairs
    match_indices = np.full(len(datasets), -1)
    match_indices[links.left], match_indices[links.right] = links.right, links.left
    names, frames = pl.Series(state.problem.names, dtype=pl.String), []
    unconstrained_log_odds = scores.field_log_odds + scores.evidence_log_odds
    for side_index, (side, table) in enumerate(datasets.iter_tables()):
        if isinstance(table, EntryTable):  # Most entries of a register are other records' candidates.
            continue
        own, other = (scores.pairs.left, scores.pairs.right)[:: -1 if side_index else 1]
        record_indices = np.flatnonzero((match_indices < 0) & (datasets.table_indices == side_index))
        candidates = np.flatnonzero(match_indices[own] < 0)
        candidates = candidates[np.argsort(-unconstrained_log_odds[candidates], kind="stable")]
        best = candidates[np.unique(own[candidates], return_index=True)[1]]
        winner_ids = datasets.ids.gather(pl.Series(match_indices[other[best]]).replace(-1, None))
        cause = (
            pl.when(pl.Series(np.isinf(scores.posterior_log_odds[best])))
            .then(pl.lit("excluded by an answer or a rule"))
            .when(winner_ids.is_not_null())
            .then(pl.format("the candidate is linked to {}", winner_ids))
            .otherwise(pl.lit("probability below the threshold"))
        )
        details = pl.DataFrame(
            {
                "index": own[best].astype(np.int64),
                "best_candidate_id": datasets.ids.gather(other[best]),
                "best_candidate_name": names.gather(other[best]),
                "probability": scores.probability[best].round(6),
                "reason": summarize_fields(datasets, state.problem.fields, scores.pairs[best]),
            }
        ).with_columns(reason=pl.format("{}: {}", cause, "reason").str.strip_suffix(": "))
        added = pl.DataFrame({"index": record_indices}).join(details, "index", how="left", maintain_order="left")
        added = added.drop("index").with_columns(pl.col("reason").fill_null("no similar record"))
        columns = table.original_columns.drop(table.id_column or "", strict=False)
        columns = avoid_collisions(columns, ["side", "id", *added.columns])
        rows = record_indices - side_index * datasets.right_offset
        leading = pl.repeat(side, len(rows), eager=True).alias("side"), get_output_ids(table).gather(rows)
        frames.append(pl.DataFrame([*leading, *columns[rows], *added]))
    frame = pl.concat(frames, how="diagonal_relaxed")
    return pl.DataFrame([*frame.drop(added.columns), *frame.select(added.columns)])
