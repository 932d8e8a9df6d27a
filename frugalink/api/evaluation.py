"""Compare links, clusters or scores with the ground truth."""

import math
import textwrap
from collections.abc import Callable

import numpy as np
import polars as pl

from frugalink.engine.metrics import Evaluation, Misclassification, PrecisionRecallCurve, select_worst_errors
from frugalink.errors import InputError
from frugalink.log_odds import Floats
from frugalink.records.datasets import SIDES, Datasets
from frugalink.records.format_dispatch import read_raw_table
from frugalink.records.labels import build_labels, find_pairs, find_row_indices, get_pair_ids, read_label_table
from frugalink.records.raw_table import RawTable
from frugalink.records.table import Labels, Pairs, Table
lazy from frugalink.api.inputs import read_datasets
lazy from frugalink.engine.config import DataSource, JobConfig
lazy from frugalink.records.connected_components import list_cluster_pairs

PAIR_COLUMNS = ("left_id", "right_id", "probability")


def evaluate(
    found: DataSource,
    matches: DataSource,
    *,
    scores: DataSource = None,
    left: DataSource = None,
    right: DataSource = None,
    id: str | None = None,
    one_list: bool | None = None,
    threshold: float | None = None,
    fp_cost: float = 1.0,
    fn_cost: float = 1.0,
    errors: int = 10,
) -> Evaluation:
    """Measure precision and recall against the ground truth.

    Args:
        found: A `Result`, or a table of links, clusters or scores. A table of pairs without names or reasons
            holds scores.
        matches: The ground truth (left_id, right_id, and optionally label).
        scores: The match probability of every candidate pair, for the precision-recall curve.
        left: The left dataset, or the only one, so that errors show the records' names.
        right: The right dataset.
        id: The key column of `left` and `right`, as in `JobConfig`.
        one_list: Whether the pairs are within one dataset, and so unordered. Default: inferred.
        threshold: The probability above which a score counts as a link. Default: from the two costs.
        fp_cost: The cost of a false positive.
        fn_cost: The cost of a false negative.
        errors: The number of false positives, and of false negatives, to list.

    Returns:
        The metrics, the curve and the worst errors.

    Raises:
        InputError: If a table or an argument is invalid, or `matches` holds no match.
    """
    if not (0 < fp_cost < math.inf and 0 < fn_cost < math.inf):
        raise InputError(f"fp_cost and fn_cost must be above 0, got fp_cost={fp_cost}, fn_cost={fn_cost}.")
    if errors < 0 or math.isnan(threshold or 0):
        raise InputError(f"errors must be 0 or more and threshold a number, got {errors=}, {threshold=}.")
    if right is not None and left is None:
        raise InputError("`right` requires `left`: give both datasets, or neither.")
    records = None if left is None else read_datasets(left, right, JobConfig(id=id))
    if hasattr(type(found), "clusters"):  # A Result, whose module is slow to import.
        records, scores = found.state.datasets, found.scores
        found = found.clusters if records.is_deduplication else found.links
    output, truth = read_raw_table(found, "the links", PAIR_COLUMNS), read_label_table(matches)
    has_clusters = output.find_column("cluster") is not None and output.find_column("left_id") is None
    score_table = None if has_clusters else output
    if scores is not None:
        score_table = read_raw_table(scores, "the scores", PAIR_COLUMNS)
    if has_clusters or (records is not None and one_list is None):
        one_list = has_clusters or (records is not None and records.is_deduplication)

    if records is not None:
        datasets = Datasets((records.left,) if one_list else (records.left, records.right))
    elif has_clusters:
        datasets = Datasets((Table(output.source, _get_record_ids(output).drop_nulls(), pl.DataFrame()),))
    else:
        datasets = _collect_ids([output, truth, score_table or output], bool(one_list))
    labels = build_labels(truth, datasets)
    if not labels.is_match.any():
        raise InputError(f"{truth.source} lists no match, so there is nothing to measure against.")

    pairs, probabilities = _parse_scores(score_table, datasets) if score_table else (labels.pairs[:0], None)
    if has_clusters:
        if threshold is not None:
            raise InputError("A threshold cannot change clusters. Evaluate the scores instead.")
        links = _parse_clusters(output, datasets.left)
    else:
        links, link_scores = (pairs, probabilities) if score_table is output else _parse_scores(output, datasets)
        if threshold is None and score_table is output and not {"left_name", "reasons"} & set(output.cells.columns):
            threshold = fp_cost / (fp_cost + fn_cost)
        if link_scores is None:
            threshold = None
        elif threshold is not None:
            links = links[link_scores > threshold]
        if one_list is None:
            _check_pair_order(links, labels, datasets.ids)

    link_labels, ids = labels.get_labels(links), datasets.ids
    false_positives, false_negatives = (
        links[link_labels == 0],
        labels.matches[~np.isin(labels.matches.keys, links.keys)],
    )
    get_name = _create_name_lookup(datasets, output, has_records=records is not None)

    def list_errors(error_pairs: Pairs, is_highest_first: bool) -> tuple[Misclassification, ...]:
        values = np.full(len(pairs), np.nan) if probabilities is None else probabilities
        worst, worst_scores = select_worst_errors(error_pairs, pairs, values, errors, is_highest_first=is_highest_first)
        return tuple(
            Misclassification(ids[a], ids[b], None if math.isnan(score) else score, get_name(a), get_name(b))
            for a, b, score in zip(worst.left.tolist(), worst.right.tolist(), worst_scores.tolist(), strict=True)
        )

    return Evaluation(
        true_positive_count=int((link_labels == 1).sum()),
        false_positive_count=len(false_positives),
        false_negative_count=len(false_negatives),
        unlabelled_count=int((link_labels < 0).sum()),
        threshold=threshold,
        cost=fp_cost * len(false_positives) + fn_cost * len(false_negatives),
        curve=None if probabilities is None else PrecisionRecallCurve.from_scores(pairs, probabilities, labels),
        worst_wrong=list_errors(false_positives, is_highest_first=True),
        worst_missed=list_errors(false_negatives, is_highest_first=False),
    )


def _collect_ids(pair_tables: list[RawTable], is_deduplication: bool) -> Datasets:
    """Return datasets without columns that hold the ids in `pair_tables`."""

    def build_id_table(*columns: pl.Series) -> Table:
        return Table("the records", pl.concat(columns).drop_nulls().unique().sort(), pl.DataFrame())

    left_ids, right_ids = zip(*map(get_pair_ids, pair_tables), strict=True)
    if is_deduplication:
        return Datasets((build_id_table(*left_ids, *right_ids),))
    return Datasets((build_id_table(*left_ids), build_id_table(*right_ids)))


def _parse_scores(table: RawTable, datasets: Datasets) -> tuple[Pairs, Floats | None]:
    """Return the distinct pairs of `table` and their scores, if it has any. A repeated pair keeps its highest."""
    pairs = find_pairs(table, datasets)
    is_pair = table.non_empty_mask & pl.Series(pairs.left != pairs.right)
    keys, key_indices = np.unique(pairs.keys[is_pair.to_numpy()], return_inverse=True)
    if (texts := table.find_column("probability", "score")) is None:
        return Pairs.from_keys(keys), None
    # A spreadsheet may write a decimal comma. In a probability it cannot be a thousands separator.
    numbers = texts.str.replace(r"^(-?[01]),", "$1.").cast(pl.Float64, strict=False)
    is_invalid = is_pair & ~numbers.is_finite().fill_null(False)
    table.check_rows(is_invalid, f"the {texts.name} {{}} is not a number.", texts.fill_null(""))
    scores = np.full(len(keys), -np.inf)
    np.maximum.at(scores, key_indices, numbers.filter(is_pair).to_numpy())
    return Pairs.from_keys(keys), scores


def _get_record_ids(clusters: RawTable) -> pl.Series:
    """Return the ids of a table of clusters: "SOURCE:ID" if it is the output for several files."""
    if (ids := clusters.find_column("id")) is None:
        raise InputError(f"{clusters.source} has no column 'id', to say which records its clusters hold.")
    if clusters.cells.columns[:3] == ["source", "id", "cluster"]:
        return (clusters.cells["source"] + ":" + ids).alias("id")
    clusters.check_rows(ids.is_not_null() & ~ids.is_first_distinct(), "the id {} is a duplicate.", ids)
    return ids


def _parse_clusters(table: RawTable, records: Table) -> Pairs:
    """Return the pairs within clusters. A record without a cluster is a singleton."""
    ids, clusters = _get_record_ids(table), table.find_column("cluster")
    assert clusters is not None
    labels, has_cluster = -1 - np.arange(len(records)), clusters.is_not_null().to_numpy()
    labels[find_row_indices(table, records.resolve_ids(ids, table.source), records)[has_cluster]] = (
        clusters.drop_nulls().rank("dense").to_numpy()
    )
    return list_cluster_pairs(labels, table.source)


def _check_pair_order(links: Pairs, labels: Labels, ids: pl.Series) -> None:
    """Links that match only when reversed suggest deduplication, but two datasets may also share their ids."""
    others, matches = links[labels.get_labels(links) != 1], labels.matches
    match_ids = pl.DataFrame({"a": ids.gather(matches.left), "b": ids.gather(matches.right)})
    reversed_ids = pl.DataFrame({"a": ids.gather(others.right), "b": ids.gather(others.left)})
    if (reversed_count := reversed_ids.join(match_ids, on=["a", "b"], how="semi").height) > 0.05 * len(others):
        raise InputError(
            f"{reversed_count:,} of the links are matches with their ids in the other order. Say whether they are "
            "within one dataset (--one-list, one_list=True) or between two (--two-lists, one_list=False)."
        )


def _create_name_lookup(datasets: Datasets, output: RawTable, has_records: bool) -> Callable[[int], str]:
    """Return a function from record index to name. Without the records, only `output` can supply a name."""

    def get_name(record_index: int) -> str:
        if has_records:
            values = dict.fromkeys(filter(None, datasets.get_record(record_index).values()))
            return textwrap.shorten(", ".join(values), 70, placeholder="...")
        for side in SIDES if datasets.is_deduplication else [SIDES[datasets.table_indices[record_index]]]:
            ids, names = output.find_column(f"{side}_id"), output.find_column(f"{side}_name")
            if ids is not None and names is not None and len(found := names.filter(ids == datasets.ids[record_index])):
                return found[0] or ""
        return ""

    return get_name
