"""The answers that split a cluster or join clusters."""

from itertools import product

import numpy as np

from frugalink.api.answer_log import Answer
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import AnswerChange
from frugalink.daemon.worker.answers import find_rows
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.job import JobState

MAX_ANSWERS_PER_ACTION = 10_000


def list_split_answers(state: JobState, record_ids: list[str]) -> list[AnswerChange]:
    """Separate `record_ids` from the rest of their cluster. Every pair is needed, or a remaining link rejoins them."""
    cluster_count, members = _list_cluster_members(state, record_ids)
    selected = set(record_ids)
    remaining = [member for member in members if member not in selected]
    if cluster_count != 1 or not remaining:
        raise ApiError(409, "To split a cluster, select some but not all of its records.")
    _validate_answer_count(len(selected) * len(remaining))
    return [(left_id, right_id, "no match") for left_id, right_id in product(dict.fromkeys(record_ids), remaining)]


def list_join_answers(state: JobState, answers: list[Answer], record_ids: list[str]) -> list[AnswerChange]:
    """Join the whole clusters of `record_ids`, and remove the `answers` that separate them."""
    cluster_count, members = _list_cluster_members(state, record_ids)
    if cluster_count < 2:
        raise ApiError(409, "These records are already in one cluster.")
    _validate_answer_count(len(members) - 1)
    member_set, first_id = set(members), record_ids[0]
    separating = (answer for answer in answers if answer.label == "no match" and member_set >= set(answer[:2]))
    removals: list[AnswerChange] = [(left_id, right_id, None) for left_id, right_id, _ in separating]
    return removals + [(first_id, member, "match") for member in members if member != first_id]


def _list_cluster_members(state: JobState, record_ids: list[str]) -> tuple[int, list[str]]:
    """Return the number of clusters that contain `record_ids`, and the ids of all their records."""
    if not isinstance(resolver := state.resolver, ClusterResolver):
        raise ApiError(409, "Only a deduplication job has clusters.")
    labels = resolver.cluster_labels
    selected_labels = np.unique(labels[find_rows(state.datasets.left, record_ids)])
    return len(selected_labels), state.datasets.ids.filter(np.isin(labels, selected_labels)).to_list()


def _validate_answer_count(answer_count: int) -> None:
    if answer_count > MAX_ANSWERS_PER_ACTION:
        raise ApiError(413, f"This needs {answer_count:,} answers, and the limit is {MAX_ANSWERS_PER_ACTION:,}.")
