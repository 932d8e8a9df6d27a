"""One record of a result, with its cluster and its best candidates."""

from collections.abc import Callable

import numpy as np

from frugalink.api.answer_log import Answer
from frugalink.api.explanation import Explanation, explain_pair
from frugalink.api.results import Result
from frugalink.daemon.schemas import JsonObject
from frugalink.daemon.worker.answers import AnswerLookup, find_rows
from frugalink.daemon.worker.result_browser import serialize_record
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.records.datasets import Datasets
from frugalink.records.table import Pairs

CANDIDATE_COUNT, MAX_CLUSTER_RECORDS = 5, 200


def describe_record(
    result: Result,
    answers: list[Answer],
    side: str,
    record_id: str,
    included_id: str | None,
    serialize_explanation: Callable[[Explanation], JsonObject],
) -> JsonObject:
    """`included_id` names a record of the other side that is listed even if it is not among the best candidates."""
    state, datasets = result.state, result.state.datasets
    record_index, pairs = _find_record(datasets, side, record_id), state.scores.pairs
    pair_indices = np.flatnonzero((pairs.left == record_index) | (pairs.right == record_index))
    # A candidate that an answer or a competitor has ruled out stays visible, by its score before those.
    scores = state.scores
    unconstrained_log_odds = scores.field_log_odds[pair_indices] + scores.evidence_log_odds[pair_indices]
    log_odds = unconstrained_log_odds, scores.posterior_log_odds[pair_indices]
    ranked = pairs[pair_indices[np.argsort(-np.maximum(*log_odds), kind="stable")]]
    others = np.where(ranked.left == record_index, ranked.right, ranked.left)
    description: JsonObject = {"record": serialize_record(state, record_index), "cluster": None}
    selected = others[:CANDIDATE_COUNT].tolist()
    if isinstance(resolver := state.resolver, ClusterResolver):
        labels = resolver.cluster_labels
        members = np.flatnonzero(labels == labels[record_index])
        records = [serialize_record(state, member) for member in members[:MAX_CLUSTER_RECORDS].tolist()]
        description["cluster"] = {
            "id": result.clusters["cluster"][record_index],
            "size": len(members),
            "records": records,
        }
        selected += others[~np.isin(others, members)][: CANDIDATE_COUNT - 2].tolist()  # Clusters that could be joined.
    if included_id is not None:
        selected.append(_find_record(datasets, "right" if side == "left" else "left", included_id))
    lookup = AnswerLookup(answers, datasets.is_deduplication)

    def describe_candidate(other_index: int) -> JsonObject:
        left, right = sorted((record_index, other_index))
        explanation = explain_pair(state, Pairs(np.array([left], np.int32), np.array([right], np.int32)))
        return {
            "record": serialize_record(state, other_index),
            "answer": lookup.get_answer(datasets.ids[left], datasets.ids[right])[2],
            "explanation": serialize_explanation(explanation),
        }

    candidates = [describe_candidate(other) for other in dict.fromkeys(selected) if other != record_index]
    return description | {"candidates": candidates}


def _find_record(datasets: Datasets, side: str, record_id: str) -> int:
    table, offset = (datasets.left, 0) if side == "left" else (datasets.right, datasets.right_offset)
    return offset + find_rows(table, [record_id])[0]
