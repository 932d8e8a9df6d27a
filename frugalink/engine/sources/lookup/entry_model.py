"""Estimate, without labels, which entry of a register each record is.

A conditional logit model gives each entry of a look-up a probability, and leaves the rest to "none of these". Its
default coefficients are adapted to the job by EM on a second, independent view: a correct entry has the name of a
record in the other dataset far more often than an incorrect one.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.sources.lookup.entry_features import DEFAULT_COEFFICIENTS
from frugalink.engine.sources.lookup.entry_index import Indices, Listings, NameMatches, create_name_matcher
from frugalink.log_odds import Floats

ITERATION_COUNT = 4
L2_PENALTY = 2.0  # Towards DEFAULT_COEFFICIENTS.
# The prior fraction of correct, and of incorrect, entries that have a counterpart, and its pseudo-count.
DEFAULT_COUNTERPART_RATES, PRIOR_STRENGTH = (0.5, 0.1), 10
MIN_PROBABILITY = 0.003
MAX_RECORDS_PER_ENTRY = 20  # Each record of an entry is paired with this many others, so that pairs grow linearly.


@dataclass(frozen=True, eq=False)
class Resolution:
    """The pairs of records that may be one entry, sorted by key, and how far each record is resolved."""

    keys: Indices
    probability: Floats  # That both records are the same entry.
    ranks: Floats  # The best rank of their entry in either record's look-up, or NaN if only names match.
    needs_details: Floats  # 1 if only an alias from the details joins the records.
    resolved_probability: Floats  # By record: that its look-up lists its entry.


def compute_entry_probability(groups: Indices, log_odds: Floats) -> Floats:
    """Return the softmax of `log_odds` within each of `groups`, where "none of these" has log-odds zero."""
    odds = np.exp(np.minimum(log_odds, 30))
    return odds / (1 + np.bincount(groups, odds))[groups]


def resolve_records(records: RecordIndex, listings: Listings, matches: NameMatches) -> Resolution:
    name_matches = _normalize_matches(records, matches)
    # If the right dataset consists of the entries, every entry has a counterpart.
    if isinstance(records.datasets.right, EntryTable) or not len(listings.records):
        probability = compute_entry_probability(listings.records, listings.features @ DEFAULT_COEFFICIENTS)
    else:
        counterparts = _find_counterparts(records, listings, name_matches)
        probability = _run_em(listings, counterparts, records.table_indices[listings.records])
    listed = pl.DataFrame({"record": listings.records, "entry": listings.entries, "rank": listings.ranks})
    # A record's own look-up supersedes the match of its name, unless the look-up left that entry out.
    resolved = np.minimum(np.bincount(listings.records, probability, len(records)), 1.0)
    unlisted = name_matches.join(listed, ["record", "entry"], "anti", maintain_order="left")
    unlisted = unlisted.with_columns(pl.col("probability") * (1 - resolved[unlisted["record"].to_numpy()]))
    memberships = pl.concat([listed.with_columns(probability=probability, needs_details=0.0), unlisted], how="diagonal")
    pairs = _pair_records(records, memberships.filter(pl.col("probability") > MIN_PROBABILITY))
    ranks = pairs["rank"].cast(pl.Float64).to_numpy()
    return Resolution(
        pairs["key"].to_numpy(), pairs["probability"].to_numpy(), ranks, pairs["needs_details"].to_numpy(), resolved
    )


def _normalize_matches(records: RecordIndex, matches: NameMatches) -> pl.DataFrame:
    """Let the entries of one record compete, and the differently named records of one entry and table."""
    frame = pl.DataFrame(
        {
            "record": matches.records,
            "entry": matches.entries,
            "probability": matches.probability,
            "needs_details": matches.needs_details,
        }
    )
    probability, odds = pl.col("probability"), pl.col("probability") / (1.001 - pl.col("probability"))
    frame = frame.with_columns(side=records.table_indices[matches.records]).sort("record", "probability")
    frame = frame.with_columns(probability=odds / (1 + odds.sum().over("record")))
    if not records.datasets.is_deduplication:
        frame = frame.with_columns(probability * (1 - probability.max().over("entry", "side") + probability))
    return frame.drop("side")


def _find_counterparts(records: RecordIndex, listings: Listings, name_matches: pl.DataFrame) -> Floats:
    """Return, for each listing, the probability that its entry is a record that the looked-up one could match."""
    is_deduplication = records.datasets.is_deduplication
    groups = records.get_index(create_name_matcher).groups if is_deduplication else records.table_indices
    best = (
        name_matches.with_columns(other_group=groups[name_matches["record"].to_numpy()])
        .group_by("entry", "other_group")
        .agg(pl.col("probability").max())
        .sort("probability", descending=True)
        .group_by("entry")
        .head(2)
    )
    rows = pl.DataFrame({"entry": listings.entries, "group": groups[listings.records]}).with_row_index()
    joined = rows.join(best, "entry").filter(pl.col("group") != pl.col("other_group"))
    counterparts = np.zeros(len(rows))
    np.maximum.at(counterparts, joined["index"].to_numpy(), joined["probability"].to_numpy())
    return counterparts


def _run_em(listings: Listings, counterparts: Floats, sides: Indices) -> Floats:
    """Return the posterior probability of each listing. The rates of counterparts are estimated for each side."""
    features, coefficients = listings.features, DEFAULT_COEFFICIENTS
    starts, groups = np.unique(listings.records, return_index=True, return_inverse=True)[1:]
    posterior = compute_entry_probability(groups, features @ coefficients)
    for _ in range(ITERATION_COUNT):
        correct, incorrect = (
            (np.bincount(sides, weights * counterparts, 2) + PRIOR_STRENGTH * default)
            / (np.bincount(sides, weights, 2) + PRIOR_STRENGTH)
            for weights, default in zip((posterior, 1 - posterior), DEFAULT_COUNTERPART_RATES, strict=True)
        )
        correct = np.maximum(correct, incorrect)
        ratios = counterparts * (correct / incorrect)[sides]
        ratios += (1 - counterparts) * ((1 - correct) / (1 - incorrect))[sides]
        prior = compute_entry_probability(groups, log_odds := features @ coefficients)
        posterior = compute_entry_probability(groups, log_odds + np.log(ratios))
        # One Newton step towards the coefficients under which `posterior` is most likely.
        means = np.add.reduceat(features * prior[:, None], starts)
        hessian = (features.T * prior) @ features - means.T @ means + L2_PENALTY * np.eye(len(coefficients))
        gradient = features.T @ (posterior - prior) - L2_PENALTY * (coefficients - DEFAULT_COEFFICIENTS)
        coefficients = coefficients + np.linalg.solve(hessian, gradient)
    return compute_entry_probability(groups, features @ coefficients + np.log(ratios))


def _pair_records(records: RecordIndex, memberships: pl.DataFrame) -> pl.DataFrame:
    memberships = memberships.with_columns(side=records.table_indices[memberships["record"].to_numpy()])
    ranked = memberships.sort("probability", "record", descending=[True, False])
    joined = memberships.join(ranked.group_by("entry", "side").head(MAX_RECORDS_PER_ENTRY), "entry", suffix="_other")
    column = "record" if records.datasets.is_deduplication else "side"
    both = "record", "record_other"
    return (
        joined.filter(pl.col(column) != pl.col(f"{column}_other"))
        .select(
            "entry",
            key=pl.min_horizontal(both) * (1 << 32) + pl.max_horizontal(both),
            probability=pl.col("probability") * pl.col("probability_other"),
            needs_details=pl.max_horizontal("needs_details", "needs_details_other"),
            rank=pl.min_horizontal("rank", "rank_other"),
        )
        .unique(["key", "entry"])
        .group_by("key")
        .agg(pl.col("probability").sum().round(9), pl.col("rank", "needs_details").min())
        .filter(pl.col("probability") > MIN_PROBABILITY)
        .sort("key")
    )
