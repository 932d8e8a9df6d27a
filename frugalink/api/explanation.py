"""Why two records were linked, or why they were not."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from frugalink.api.field_statements import compare_field
from frugalink.attributes.names import ALL_FIELDS, ALL_NAMES
from frugalink.attributes.neighbours import NEIGHBOUR_ATTRIBUTES
from frugalink.connectors.base import Hit
from frugalink.engine.decision.cluster_ids import STABILITY_LOG_ODDS
from frugalink.engine.inference.blame import COMPETING_CANDIDATES, CONSTRAINT, INTERCEPT
from frugalink.engine.job import JobState
from frugalink.engine.matcher.scorer import NON_CANDIDATE_ADJUSTMENT, PREFILTER_ADJUSTMENT
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from frugalink.records.datasets import Datasets
from frugalink.records.table import Pairs, Table

MAX_SNIPPETS, MAX_VALUE_LENGTH, MIN_PRINTED_LOG_ODDS = 5, 60, 0.05
NEIGHBOURS = "neighbours"
# The statement for each group of attributes that is not a field: if it lowers the probability, and if it raises it.
GROUP_STATEMENTS = frozendict(
    {
        ALL_FIELDS: ("overall similarity of the records",) * 2,
        "evidence": ("acquired evidence is against a match", "acquired evidence supports a match"),
        NEIGHBOURS: ("their other candidates disagree", "their other candidates agree"),
        INTERCEPT: ("starting point for every pair",) * 2,
        NON_CANDIDATE_ADJUSTMENT: ("too unlike to be compared in full",) * 2,
        PREFILTER_ADJUSTMENT: ("so alike that the exact agreements alone decide",) * 2,
        COMPETING_CANDIDATES: ("other candidates compete for these records", "no better candidate for either record"),
        CONSTRAINT: ("excluded by an answer or a rule", "required by an answer or a rule"),
    }
)


@dataclass(frozen=True)
class Record:
    """A record's `id`, its display `name`, and its `fields` by column name."""

    id: str
    name: str
    fields: dict[str, str | None]

    @classmethod
    def from_index(cls, datasets: Datasets, names: list[str], record_index: int) -> Record:
        return cls(datasets.ids[record_index], names[record_index], datasets.get_record(record_index))

    @property
    def details(self) -> str:
        """The values outside the name, since the records of an uncertain pair often have the same name."""
        values = self.fields.values()
        return " | ".join(value[:60] for value in values if value and value != self.id and value not in self.name)

    def __str__(self) -> str:
        return f"{self.id}  {self.name}  {self.details}".rstrip()


@dataclass(frozen=True)
class Contribution:
    reason: str  # The attribute's name.
    log_odds: float
    value: float | str | None  # The attribute's value or category.


@dataclass(frozen=True)
class FieldComparison:
    """One line of an explanation: a field, or another term such as the evidence, which has no values."""

    field: str
    left: str | None
    right: str | None
    statement: str
    log_odds: float
    details: list[Contribution]  # They sum to `log_odds`.

    def format_line(self) -> str:
        values = (
            textwrap.shorten(value or "-", MAX_VALUE_LENGTH, placeholder="...") for value in (self.left, self.right)
        )
        text = "" if self.left is self.right is None else ": " + " | ".join(values)
        return f"{self.log_odds:+8.2f}  {self.statement}{text}"


@dataclass(frozen=True)
class Explanation:
    """The decision on one pair.

    Attributes:
        left: The left record.
        right: The right record.
        linked: Whether they are linked, or in one cluster.
        probability: The match probability.
        log_odds: The match probability as log-odds.
        why: The reason for the decision, as a sentence.
        shares: The contribution of each attribute, the largest first. They sum to `log_odds`.
        evidence: "found", "nothing found", "failed" or "not bought".
        snippets: The search hits, register entries and verdicts about the records.
        fields: One line for each field, with its two values, and then the other terms. They sum to `log_odds`.
    """

    left: Record
    right: Record
    linked: bool
    probability: float
    log_odds: float
    why: str
    shares: list[Contribution]
    evidence: str
    snippets: list[Hit]
    fields: list[FieldComparison]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `explain --json` prints. Infinite log-odds become null."""

        def replace_infinities(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: None if value in (math.inf, -math.inf) else value for key, value in items}

        return asdict(self, dict_factory=replace_infinities)

    def format_text(self, details: bool = False) -> str:
        """Return one line for each field, with the attributes of each beneath it if `details`."""
        lines = [str(self.left), str(self.right), "", self.why, ""]
        for line in self.fields:
            if details or line.left or line.right or abs(line.log_odds) > MIN_PRINTED_LOG_ODDS:
                lines.append(line.format_line())
            for item in line.details if details else ():
                value = f"{item.value:,.4g}" if isinstance(item.value, float) else item.value
                lines.append(f"{item.log_odds:+16.2f}  {item.reason}{'' if value is None else f' = {value}'}")
        lines.append(f"{self.log_odds:+8.2f}  in all (log-odds)")
        if self.evidence != "not bought":
            lines += ["", f"Evidence: {self.evidence}."]
        for hit in self.snippets:
            lines += [f"  {hit.title}{f' <{hit.url}>' if hit.url else ''}", f"    {hit.snippet[:400]}"]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.format_text()


def find_pair(datasets: Datasets, left_id: str, right_id: str) -> Pairs:
    """Return the pair with these ids, or raise `InputError` if they do not name two records."""
    indices = sorted([_find_row(datasets.left, left_id), datasets.right_offset + _find_row(datasets.right, right_id)])
    if indices[0] == indices[1]:
        raise InputError(f"{left_id!r} is one record. Name two.")
    return Pairs(np.array(indices[:1], np.int32), np.array(indices[1:], np.int32))


def explain_pair(state: JobState, pair: Pairs) -> Explanation:
    blame, classifier = state.compute_blame(pair), state.model.matcher.classifier
    categories = {classifier.attributes[index]: names for index, names in classifier.categories.items()}

    def decode_value(name: str, value: float) -> float | str | None:
        if not math.isfinite(value):
            return "missing" if name in classifier.attributes else None
        return categories[name][int(value)] if name in categories else value

    columns = zip(blame.attribute_names, blame.contributions[0].tolist(), blame.values[0].tolist(), strict=True)
    contributions = [
        Contribution(name, amount, decode_value(name, value)) for name, amount, value in columns if abs(amount) > 1e-9
    ]
    contributions.sort(key=lambda contribution: -abs(contribution.log_odds))
    log_odds = float(blame.contributions.sum())
    (index,), (is_candidate,) = state.scores.pairs.find_keys(pair.keys)
    is_linked = bool(state.resolver.linked_pairs.find_keys(pair.keys)[1][0])
    evidence_state, snippets = "not bought", []
    if state.evidence:
        snippets = state.evidence.get_snippets(int(pair.left[0]), int(pair.right[0]))[:MAX_SNIPPETS]
        evidence_state = str(state.evidence.get_pair_states()[index]) if is_candidate else evidence_state
    reason = _describe_decision(state, pair, log_odds, is_linked, bool(is_candidate))
    left, right, probability = *_get_records(state, pair), float(to_probability(log_odds))
    lines = _group_contributions(state, pair, contributions)
    return Explanation(
        left, right, is_linked, probability, log_odds, reason, contributions, evidence_state, snippets, lines
    )


def _group_contributions(state: JobState, pair: Pairs, contributions: list[Contribution]) -> list[FieldComparison]:
    """The attributes of a field are correlated, so only the sum of their contributions is meaningful."""
    fields = {field.label: field for field in state.problem.fields}
    groups: dict[str, list[Contribution]] = {label: [] for label in fields}
    person_label = next((label for label, field in fields.items() if field.kind == "person"), ALL_NAMES)
    for item in contributions:
        labels = (label for label in fields if item.reason.startswith((f"{label}: ", f"{label}, ")))
        default = NEIGHBOURS if item.reason in NEIGHBOUR_ATTRIBUTES else item.reason.partition(": ")[0]
        name = max(labels, key=len, default=default)
        groups.setdefault(person_label if name == ALL_NAMES else name, []).append(item)
    lines = []
    for name, items in groups.items():
        log_odds = sum((item.log_odds for item in items), 0.0)
        if name in fields:
            left, right, _, statement = compare_field(state.datasets, fields[name], pair).row(0)
        else:
            left, right, statement = None, None, GROUP_STATEMENTS.get(name, (name, name))[log_odds > 0]
        lines.append(FieldComparison(name, left, right, statement, log_odds, items))
    return lines


def _describe_decision(state: JobState, pair: Pairs, log_odds: float, is_linked: bool, is_candidate: bool) -> str:
    threshold, links = state.costs.threshold_log_odds, state.resolver.linked_pairs
    if math.isinf(log_odds) and is_linked == (log_odds > 0):
        answers = state.problem.answers
        authority = "a person" if answers and pair.keys[0] in answers.pairs.keys else "a rule"
        return f"{'Linked' if is_linked else 'Not linked'}, as {authority} decided."
    is_above = log_odds > threshold
    comparison = f"{'above' if is_above else 'not above'} the threshold of {to_probability(threshold):.3g}"
    score = f"the probability is {to_probability(log_odds):.3f}, {comparison}"
    if state.previous_clusters and is_linked != is_above and abs(log_odds - threshold) < STABILITY_LOG_ODDS:
        previous = [state.previous_clusters.get(record.id) for record in _get_records(state, pair)]
        if None not in previous and is_linked == (previous[0] == previous[1]):
            return f"{'Linked' if is_linked else 'Not linked'}, as in the earlier run, though {score}."
    if is_linked:
        return f"Linked: {score}." if is_above else f"In one cluster through other records, though {score}."
    if not is_candidate:
        return "Not linked: they were never candidates. They share too little, and no evidence joined them."
    shares_record = links.left == pair.left[0], links.right == pair.right[0]
    for mask, extra_match_factor in zip(
        shares_record, state.problem.cardinality_model.extra_match_factors, strict=True
    ):
        if extra_match_factor < 0.5 and mask.any():
            left, right = _get_records(state, links[mask])
            winner = f"{left.id} ({left.name}) is linked to {right.id} ({right.name})"
            return f"Not linked: {score}. A competing candidate won: {winner}."
    return f"Not linked: {score}{', but the other records of their two clusters do not agree' * is_above}."


def _get_records(state: JobState, pair: Pairs) -> list[Record]:
    return [Record.from_index(state.datasets, state.problem.names, int(side[0])) for side in (pair.left, pair.right)]


def _find_row(table: Table, record_id: str) -> int:
    if (row_index := table.ids.index_of(record_id)) is None:
        raise InputError(f"{table.source} has no record with the id {record_id!r}.")
    return row_index
