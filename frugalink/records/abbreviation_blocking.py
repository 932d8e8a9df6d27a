"""Blocking for abbreviations: candidate pairs in which one name may abbreviate the other.

The short forms are stored in a trie. Each long form runs a uniform-cost search of the trie over its possible
abbreviations, and prunes a path whose cost exceeds a limit. The work for one long form is therefore bounded,
whatever the number of short forms.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.jit import kernel, non_allocating_kernel
from frugalink.name_words import (
    compute_offsets,
    flatten_words,
    get_substitute_symbols,
    split_words,
    to_code_points,
    to_short_forms,
)
from frugalink.parallel import map_parallel, split_range
from frugalink.records.blocking import merge_pairs
from frugalink.records.table import Pairs
from frugalink.tokenization import LEGAL_FORMS, STOP_WORDS

type Ints = NDArray[np.int32]
type Names = Sequence[str | None]

MAX_SHORT_FORM_LENGTH = 12
MAX_LONG_FORM_LENGTH = 120
MAX_CANDIDATES = 12  # A pair is a candidate if it ranks this high for either of its records.
MAX_RESULTS = 48  # Short forms returned by the search of one long form.
MAX_STEPS = 4000  # Paths expanded by the search of one long form.

# Costs of the next letter of a short form, approximately in nats. The initial of a word costs 0.
ADJACENT_LETTER_COST, INNER_LETTER_COST, SKIPPED_WORD_COST, UNMATCHED_LETTER_COST = 2, 3, 3, 7
INNER_LETTER, SUBSTITUTE_INITIAL = -1, -2  # Sentinels in `skip_costs`, for letters that do not start a word.
LETTER_REWARD = 3  # Score of each letter of a short form.
BASE_COST_LIMIT = 8  # The cost limit of a path is this plus its length.


def find_abbreviation_candidates(names: Names, right_offset: int | None) -> Pairs:
    """Return the candidate pairs, sorted by key. Either dataset may contain the short forms.

    `names` is indexed by record index. `right_offset` is the index of the first right record, or None in deduplication.
    """
    if right_offset is None:
        short_rows, long_rows = _match_short_forms(names, names)
        return merge_pairs([Pairs.from_unordered(short_rows, long_rows)[short_rows != long_rows]])
    left_names, right_names = names[:right_offset], names[right_offset:]
    forward = Pairs(*_match_short_forms(left_names, right_names))
    backward = Pairs(*_match_short_forms(right_names, left_names)[::-1])
    return Pairs.from_keys(merge_pairs([forward, backward]).keys + right_offset)


def _detect_short_forms(names: Names) -> pl.Series:
    """Return a mask of the names that look like abbreviations: by their capitals, or because most names are short."""
    text = pl.Series(names, dtype=pl.String).str.replace(rf"(?i)[ ,]+(?:{'|'.join(LEGAL_FORMS)})\.?$", "")
    lengths = text.str.count_matches(r"[\p{L}\d]")
    is_short = lengths.is_between(1, MAX_SHORT_FORM_LENGTH) & text.str.contains(r"\p{L}")
    is_one_word = ~text.str.contains(r"\w{4}\s+\w|\w\s+\w{4}")
    is_acronym = text.str.contains(r"\p{Lu}.*[\p{Lu}\d]|\d\p{Lu}|^(?:\p{L}\.){2}|^[b-df-hj-np-tv-xz]+$")
    if 2 * (lengths <= 4).sum() > lengths.count():
        is_acronym |= True
    elif 2 * text.str.contains(r"\p{Ll}").sum() < lengths.count():  # In an upper-case column, case is uninformative.
        is_acronym &= lengths <= 4
    return (is_short & is_one_word & is_acronym).fill_null(False)


def _match_short_forms(short_names: Names, long_names: Names) -> tuple[Ints, Ints]:
    """Return the index in `short_names` and the index in `long_names` of each candidate pair."""
    rows = _detect_short_forms(short_names).arg_true()
    if not len(rows):
        return np.empty(0, np.int32), np.empty(0, np.int32)
    forms = to_short_forms(split_words(pl.Series([short_names[row] for row in rows])))
    short_records = pl.DataFrame({"form": forms, "short_row": rows.cast(pl.Int32)})
    unique_forms = forms.unique().sort()
    trie = _build_trie(unique_forms.to_list())

    def search_chunk(rows: range) -> Ints:
        form_indices, chunk_rows, scores = _search_trie(*trie, *_encode_names(long_names[rows.start : rows.stop]))
        return np.stack([form_indices, chunk_rows + np.int32(rows.start), scores])

    form_indices, long_rows, scores = np.hstack(map_parallel(search_chunk, split_range(0, len(long_names))))
    results = pl.DataFrame({"form": unique_forms.gather(form_indices), "long_row": long_rows, "score": scores})
    # Thousands of records may have the same short form. They are paired only with its top-ranked long forms.
    rank = pl.col("score").rank("ordinal", descending=True)
    results = results.join(short_records.group_by("form").len(), on="form", maintain_order="left").filter(
        (rank.over("form") <= MAX_CANDIDATES)
        | ((rank.over("long_row") <= MAX_CANDIDATES) & (pl.col("len") <= MAX_CANDIDATES))
    )
    pairs = results.join(short_records, on="form")
    return pairs["short_row"].to_numpy(), pairs["long_row"].to_numpy()


def _build_trie(forms: list[str]) -> tuple[Ints, Ints, Ints]:
    """Return each node's letter, its first child (siblings are contiguous), and its index in `forms` or -1."""
    unique_prefixes = {form[:length] for form in forms for length in range(len(form) + 1)}
    prefixes = sorted(unique_prefixes, key=lambda prefix: (len(prefix), prefix))
    nodes = {prefix: node for node, prefix in enumerate(prefixes)}
    parents = [nodes[prefix[:-1]] for prefix in prefixes[1:]]
    node_forms = np.full(len(prefixes), -1, np.int32)
    node_forms[[nodes[form] for form in forms]] = np.arange(len(forms))
    node_letters = np.array([0] + [ord(prefix[-1]) for prefix in prefixes[1:]], np.int32)
    return node_letters, (1 + np.searchsorted(parents, np.arange(len(prefixes) + 1))).astype(np.int32), node_forms


def _encode_names(names: Names) -> tuple[Ints, Ints, Ints]:
    """Return the concatenated letters, the offset of each name, and for each initial the cost of skipping its word."""
    words, first_words = flatten_words(
        split_words(pl.Series(names, dtype=pl.String).str.head(MAX_LONG_FORM_LENGTH).str.to_lowercase())
    )
    initials, substitutes = words.str.head(1), get_substitute_symbols(words)
    has_substitute = substitutes != initials
    texts = (initials + substitutes + words.str.slice(1)).zip_with(has_substitute, words)
    word_starts = compute_offsets(texts.str.len_chars())
    skip_costs = np.full(word_starts[-1], INNER_LETTER, np.int32)
    skip_costs[word_starts[:-1]] = np.where(words.is_in([*STOP_WORDS, *LEGAL_FORMS]), 0, SKIPPED_WORD_COST)
    skip_costs[word_starts[:-1][has_substitute.to_numpy()] + 1] = SUBSTITUTE_INITIAL
    return to_code_points(texts), word_starts[first_words].astype(np.int32), skip_costs


@kernel
def _search_trie(
    node_letters: Ints, first_children: Ints, node_forms: Ints, letters: Ints, starts: Ints, skip_costs: Ints
) -> tuple[Ints, Ints, Ints]:
    """Return the short form index, long form row and score of the best results for each long form."""
    forms = np.empty((len(starts) - 1) * MAX_RESULTS, np.int32)
    long_rows, scores = np.empty_like(forms), np.empty_like(forms)
    result_count = 0
    node_slots = np.full(len(node_forms), -1, np.int64)
    child_masks = np.zeros(len(node_forms), np.int64)  # One bit for the letter of each child, modulo 64.
    for node in range(len(node_forms)):
        for child in range(first_children[node], first_children[node + 1]):
            child_masks[node] |= 1 << (node_letters[child] & 63)
    # A bucket queue by cost: paths are expanded cheapest first, so MAX_STEPS drops only the most expensive.
    max_cost = BASE_COST_LIMIT + MAX_SHORT_FORM_LENGTH
    queue = np.empty((max_cost + 1, MAX_STEPS, 3), np.int32)  # node, position of the next letter, depth
    bucket_sizes = np.zeros(max_cost + 1, np.int64)
    for long_row in range(len(starts) - 1):
        start, stop, first_slot, step_count = starts[long_row], starts[long_row + 1], result_count, 0
        bucket_sizes[:] = 0
        bucket_sizes[0], queue[0, 0, 0], queue[0, 0, 1], queue[0, 0, 2] = 1, 0, start, 0
        for cost in range(max_cost + 1):
            while bucket_sizes[cost] and step_count < MAX_STEPS:
                bucket_sizes[cost] -= 1
                step_count += 1
                top = bucket_sizes[cost]
                node, position, depth = queue[cost, top, 0], queue[cost, top, 1], queue[cost, top, 2]
                child_start, child_stop = first_children[node], first_children[node + 1]
                cost_limit = min(BASE_COST_LIMIT + depth + 1, max_cost)
                skipped_cost, word_cost = 0, 0  # The skip costs of the previous words and of the current word.
                is_result = node_forms[node] >= 0 and position > start and 3 * depth <= 2 * (stop - start)
                for i in range(position, stop):
                    if skip_costs[i] >= 0:
                        skipped_cost, word_cost = skipped_cost + word_cost, skip_costs[i]
                    child_cost = cost + skipped_cost
                    if skip_costs[i] == INNER_LETTER:
                        child_cost += ADJACENT_LETTER_COST if i == position else INNER_LETTER_COST + word_cost
                    if not is_result and cost + skipped_cost > cost_limit:
                        break
                    if child_cost > cost_limit or not child_masks[node] >> (letters[i] & 63) & 1:
                        continue
                    for child in range(child_start, child_stop):
                        if node_letters[child] == letters[i]:
                            _push_path(queue, bucket_sizes, child_cost, child, i + 1, depth + 1)
                            break
                if cost + UNMATCHED_LETTER_COST <= cost_limit:
                    for child in range(child_start, min(child_stop, child_start + 40)):
                        _push_path(queue, bucket_sizes, cost + UNMATCHED_LETTER_COST, child, position, depth + 1)
                if not is_result:
                    continue
                score, slot = LETTER_REWARD * depth - cost - skipped_cost - word_cost, node_slots[node]
                if slot < first_slot or forms[slot] != node_forms[node]:
                    if result_count - first_slot < MAX_RESULTS:
                        slot = result_count
                        scores[slot] = score - 1
                        result_count += 1
                    else:  # Select the result with the lowest score for replacement.
                        slot = first_slot
                        for i in range(first_slot, result_count):
                            if scores[i] < scores[slot]:
                                slot = i
                if score > scores[slot]:
                    forms[slot], long_rows[slot], scores[slot] = node_forms[node], long_row, score
                    node_slots[node] = slot
    return forms[:result_count], long_rows[:result_count], scores[:result_count]


@non_allocating_kernel
def _push_path(queue: Ints, bucket_sizes: NDArray[np.int64], cost: int, node: int, position: int, depth: int) -> None:
    size = bucket_sizes[cost]
    if size < MAX_STEPS:
        queue[cost, size, 0], queue[cost, size, 1], queue[cost, size, 2] = node, position, depth
        bucket_sizes[cost] = size + 1
