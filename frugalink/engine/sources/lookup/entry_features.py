"""The attributes that show whether an entry of a look-up result is the entity of the record that was looked up."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from frugalink.attributes.name_matching import NameMatcher, Overlap, Words, split_name
from frugalink.connectors.lookup import Entry
from frugalink.log_odds import Floats

# Log-odds against "none of these". benchmarks/lookup_prior.py fits them.
COEFFICIENTS = frozendict(
    constant=-2.0,
    log_rank=-2.1,
    score_deficit=0.0,
    score_lead=1.6,
    is_flagged=0.7,
    is_other_flagged=-0.5,
    is_entry_name_covered=0.9,
    entry_name_coverage=1.3,
    joint_coverage=1.6,
    part_similarity=0.0,
    part_similarity_deficit=0.0,
    is_phrase=0.0,
    field_agreement=0.5,
    field_agreement_deficit=-0.3,
    has_field_conflict=-1.0,
    is_opaque=2.1,
    is_opaque_and_alone=3.0,
    length=-2.5,
    length_log_rank=1.4,
    length_joint_coverage=1.1,
    length_part_similarity=3.1,
    length_is_phrase=1.6,
    length_similarity=-0.7,
)
DEFAULT_COEFFICIENTS = np.array(list(COEFFICIENTS.values()))
MAX_COMPARED_ALIASES, MAX_FIELD_VALUES, MAX_NAME_PARTS = 3, 20, 12
_SEPARATOR_PATTERN = re.compile(r"[,;:/()\[\]|]|\s[-–—]\s")


class NameComparison(NamedTuple):
    """Between a record's name and the entry's name or alias that fits it best."""

    part_similarity: float  # With the most similar part of the record's name, between commas or in brackets.
    overlap: Overlap  # The entry's name is the first.
    words: Words  # Of the entry's name.


def list_described_names(entry: Entry) -> list[Words]:
    """Many services begin the description with the alias that matched. A last part with a comma is a place."""
    first_part, separator, _ = entry.fields.get("description", "").partition(";")
    return [words] if (words := split_name(first_part)) and (separator or "," not in first_part) else []


def compute_entry_features(matcher: NameMatcher, name: str, values: Iterable[str], entries: Sequence[Entry]) -> Floats:
    """Return a column for each of COEFFICIENTS and a row for each of `entries`, for a record's `name` and `values`."""
    words = split_name(name)
    parts = list(
        dict.fromkeys([words, *filter(None, map(split_name, _SEPARATOR_PATTERN.split(name)[:MAX_NAME_PARTS]))])
    )
    other_words = tuple(word for value in values for word in split_name(value) if word not in words)
    comparisons = [_compare_names(matcher, parts, entry) for entry in entries]
    length = min(math.log1p(len(words)) / 2.5, 1.0)  # A long name has more than the entity in it, such as an address.
    agreements = [_compute_field_agreement(matcher, entry, words + other_words) for entry in entries]
    scores = [max(entry.score or 0.0, 0.0) for entry in entries]
    scores = [score / max(scores) if max(scores) else 1.0 for score in scores]
    rows = []
    for rank, (entry, (part_similarity, overlap, entry_words)) in enumerate(zip(entries, comparisons, strict=True)):
        lead = scores[rank] - max(scores[:rank] + scores[rank + 1 :], default=0.0)
        # The register matched on something that it does not show.
        is_opaque = rank == 0 and overlap.similarity < 0.3 and fuzz.ratio(" ".join(entry_words), " ".join(words)) < 50
        field_words = [*split_name(value) for value in entry.fields.values()]
        features: dict[str, float] = {
            "constant": 1,
            "log_rank": math.log1p(rank),
            "score_deficit": 1 - scores[rank],
            "score_lead": min(max(lead, 0.0), 0.5) * (len(entries) > 1),
            "is_flagged": bool(entry.is_match),
            "is_other_flagged": not entry.is_match and any(other.is_match for other in entries),
            "similarity": overlap.similarity,
            "is_entry_name_covered": overlap.first > 0.95,
            "entry_name_coverage": overlap.first**2,
            "joint_coverage": matcher.compare_words((*entry_words, *field_words), words).second,
            "part_similarity": part_similarity**2,
            "part_similarity_deficit": max(other.part_similarity for other in comparisons) - part_similarity,
            "is_phrase": f" {' '.join(entry_words)} " in f" {' '.join(words)} ",
            "field_agreement": agreements[rank] or 0.0,
            "field_agreement_deficit": max(other or 0.0 for other in agreements) - (agreements[rank] or 0.0),
            "has_field_conflict": bool(other_words) and agreements[rank] == 0,
            "is_opaque": is_opaque,
            "is_opaque_and_alone": is_opaque and lead > 0.3,
        }
        features |= {"length": length} | {f"length_{name}": length * value for name, value in features.items()}
        rows.append([features[name] for name in COEFFICIENTS])
    return np.array(rows, float).reshape(-1, len(COEFFICIENTS))


def _compare_names(matcher: NameMatcher, parts: list[Words], entry: Entry) -> NameComparison:
    """`parts` are the record's whole name, and then its parts."""
    aliases = [split_name(alias) for alias in entry.aliases]
    if len(aliases) > 2 * MAX_COMPARED_ALIASES:
        texts = [" ".join(alias) for alias in aliases]
        aliases = [
            aliases[index]
            for scorer in (fuzz.token_set_ratio, fuzz.ratio)
            for _, _, index in process.extract(" ".join(parts[0]), texts, scorer=scorer, limit=MAX_COMPARED_ALIASES)
        ]
    names = [split_name(entry.name), split_name(entry.name.partition(" (")[0]), *aliases, *list_described_names(entry)]
    overlaps = {words: matcher.compare_words(words, parts[0]) for words in names}
    words = max(overlaps, key=lambda words: overlaps[words].first ** 2 * overlaps[words].similarity)
    similarities = (
        matcher.compare_words(words, part).similarity for part in parts[1:] if not set(part).isdisjoint(words)
    )
    return NameComparison(max([overlaps[words].similarity, *similarities]), overlaps[words], words)


def _compute_field_agreement(matcher: NameMatcher, entry: Entry, record_words: Words) -> float | None:
    """Return how much of two of the entry's field values the record has besides the name, or None without fields."""
    name_words = set(split_name(entry.name))
    parts = [*re.split("[;,]", value) for value in entry.fields.values()][:MAX_FIELD_VALUES]
    values = [words for part in parts if (words := split_name(part)) and not name_words.issuperset(words)]
    fractions = sorted(matcher.compare_words(words, record_words).first ** 2 for words in values)
    return sum(fractions[-2:]) / 2 if values else None
