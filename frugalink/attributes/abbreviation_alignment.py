"""The likelihood ratio that a short form abbreviates a long form, against a random string.

The generative model scans the long form and emits each letter with a probability that depends on the letter's
position class and on what was emitted before it. The forward algorithm sums over all alignments. The
probabilities are rounded from a fit to real abbreviations of several domains.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from frugalink.attributes.encoding import EncodedColumn, Indices
from frugalink.jit import kernel
from frugalink.log_odds import Floats
from frugalink.name_words import compute_offsets, flatten_words, get_substitute_symbols, to_code_points, to_short_forms
from frugalink.tokenization import LEGAL_FORMS, STOP_WORDS

MAX_SHORT_FORM_LENGTH = 24
MIN_LOG_RATIO = -8.0  # Differences between lower log-likelihood ratios are uninformative.

# Position classes of a letter. The first four are initials: of the first content word, of an inner one, of a stop
# word and of the last content word. IN_ACRONYM also covers numbers. MORPHEME and SYLLABLE mark where one starts.
FIRST_INITIAL, INITIAL, STOP_INITIAL, LAST_INITIAL, IN_ACRONYM, MORPHEME, SYLLABLE, CONSONANT, VOWEL, FINAL = range(10)
# Emission probability by position class (row) and state (column). The state is what the current word has emitted:
#    nothing | the previous letter | the previous two letters | only earlier letters
EMISSION_PROBABILITIES = np.array(
    [
        [0.99, 0.99, 0.99, 0.99],
        [0.97, 0.97, 0.97, 0.97],
        [0.35, 0.35, 0.35, 0.35],
        [0.96, 0.96, 0.96, 0.96],
        [0.50, 0.77, 0.90, 0.45],
        [0.15, 0.20, 0.30, 0.10],
        [0.008, 0.008, 0.15, 0.006],
        [0.006, 0.012, 0.40, 0.0015],
        [0.012, 0.007, 0.15, 0.001],
        [0.005, 0.010, 0.45, 0.0025],
    ]
)
# Factors on the odds of emitting a non-initial letter, for names of one, two, and more content words.
INNER_LETTER_FACTORS = np.array([20.0, 5.0, 1.0])
# Probabilities of an inserted letter, a suffix, a substitute symbol and a rotation.
EDIT_PROBABILITIES = np.array([0.01, 0.01, 0.3, 0.01])

# Smoothed frequencies of the initials of English words, per thousand.
_INITIAL_COUNTS = (70, 45, 90, 60, 45, 40, 30, 35, 55, 8, 10, 45, 65, 35, 35, 75, 6, 50, 95, 60, 20, 20, 18, 8, 4, 4)
_LETTER_PRIOR = np.array(_INITIAL_COUNTS) / sum(_INITIAL_COUNTS)
_LENGTH_PRIOR = np.array([1, 0.03, 0.2, 0.42, 0.2, *(0.07 * 0.55 ** np.arange(MAX_SHORT_FORM_LENGTH - 4))])
_SUFFIX_LETTERS = (ord("s"), ord("x"))  # A plural, and the "x" that replaces the rest of a word, as in "Tx".
_PREFIXES = frozenset(
    """anti auto back bi bio broad co counter cyber data de di down extra geo giga hyper infra inter intra
    iso kilo mega meta micro milli mini mis mono multi nano neo net non out over para peri poly post pre
    pro re semi sub super tele tera tetra trans tri ultra un under uni up web""".split()  # noqa: SIM905
)
_COMPOUND_HEADS = tuple(
    """band base board book cast gram graph house land less line load mark net point script ship side
    space time ware way work""".split()  # noqa: SIM905
)


@dataclass(frozen=True, eq=False)
class AbbreviationForms:
    """Names encoded as long forms and as short forms, in concatenated arrays that `starts` index."""

    starts: Indices
    letters: Indices
    substitutes: Indices  # For each letter, the symbol that may replace it.
    position_classes: Indices
    size_classes: Indices  # For each name: 0, 1 or 2 for one, two or more content words.
    short_starts: Indices
    short_letters: Indices

    @classmethod
    def from_names(cls, word_lists: pl.Series) -> Self:
        """Encode names, each a list of words."""
        words, first_words = flatten_words(word_lists)
        rows, lower_case = np.repeat(np.arange(len(word_lists)), np.diff(first_words)), words.str.to_lowercase()
        has_lower_case = np.bincount(rows, (words != words.str.to_uppercase()).to_numpy(), len(word_lists)) > 0
        column = EncodedColumn.from_series(words.zip_with(pl.Series(has_lower_case[rows]), lower_case))
        vocabulary, word_starts = column.distinct_values, compute_offsets(words.str.len_chars())
        letters, initials = to_code_points(lower_case), word_starts[:-1]
        substitutes = letters.copy()
        substitutes[initials] = to_code_points(get_substitute_symbols(vocabulary.str.to_lowercase()))[column.codes - 1]
        shifts = compute_offsets(vocabulary.str.len_chars())[column.codes] - initials
        classes = _classify_letters(vocabulary)[np.arange(len(letters)) + np.repeat(shifts, np.diff(word_starts))]
        is_content = classes[initials] != STOP_INITIAL
        content_rows, content_initials = rows[is_content], initials[is_content]
        classes[content_initials[np.diff(content_rows, append=-1) != 0]] = LAST_INITIAL
        classes[content_initials[np.diff(content_rows, prepend=-1) != 0]] = FIRST_INITIAL
        short_forms = to_short_forms(word_lists)
        short_forms = short_forms.set(short_forms.str.len_chars() > MAX_SHORT_FORM_LENGTH, "")
        return cls(
            word_starts[first_words].astype(np.int32),
            letters,
            substitutes,
            classes,
            np.bincount(content_rows, minlength=len(word_lists)).clip(1, 3).astype(np.int32) - 1,
            compute_offsets(short_forms.str.len_chars()).astype(np.int32),
            to_code_points(short_forms),
        )


def score_abbreviations(
    short: AbbreviationForms, long: AbbreviationForms, short_rows: Indices, long_rows: Indices
) -> Floats:
    """Return the log-likelihood ratio, at least MIN_LOG_RATIO, that each short name abbreviates its long name."""
    is_inner_class = np.arange(len(EMISSION_PROBABILITIES))[:, None] > IN_ACRONYM
    factors = np.where(is_inner_class, INNER_LETTER_FACTORS[:, None, None], 1)
    odds = EMISSION_PROBABILITIES / (1 - EMISSION_PROBABILITIES) * factors
    short_arrays = short.short_starts, short.short_letters
    long_arrays = long.starts, long.letters, long.substitutes, long.position_classes, long.size_classes
    ratios = _run_forward(short_arrays, long_arrays, short_rows, long_rows, odds / (1 + odds), EDIT_PROBABILITIES)
    return np.log(ratios + np.exp(MIN_LOG_RATIO))


def _classify_letters(words: pl.Series) -> Indices:
    """Return the position class of each letter of the concatenated `words`."""
    word, text, index, prefix, suffix = map(pl.col, ("word", "text", "index", "prefix", "suffix"))
    is_acronym = text.str.contains("^[0-9&b-df-hj-np-tv-xz]+$") | ((word == word.str.to_uppercase()) & (word != text))
    frame = pl.LazyFrame({"word": words, "text": words.str.to_lowercase()}).filter(word != "")
    frame = frame.with_columns(
        is_acronym=is_acronym | text.str.contains(r"^\d"),
        initial_class=pl.when(text.is_in([*STOP_WORDS, *LEGAL_FORMS])).then(STOP_INITIAL).otherwise(INITIAL),
        index=pl.int_ranges(text.str.len_chars()),
    )
    frame = frame.explode("index").with_columns(prefix=text.str.head(index), suffix=text.str.slice(index))
    # A compound may split as in "hard|ware", "multi|media" and "cardio|vascular".
    is_head = (index > 2) & suffix.str.contains(f"^(?:{'|'.join(_COMPOUND_HEADS)})")
    is_after_prefix = prefix.is_in(list(_PREFIXES)) | ((index > 3) & prefix.str.ends_with("o"))
    is_capital = word.str.slice(index, 1) != suffix.str.head(1)
    position_class = (
        pl.when(index == 0).then("initial_class")
        .when("is_acronym").then(IN_ACRONYM)
        .when(is_capital | is_head | (is_after_prefix & (suffix.str.len_chars() > 3))).then(MORPHEME)
        .when(suffix.str.contains("^[aeiouy]")).then(VOWEL)
        .when(suffix.str.len_chars() == 1).then(FINAL)
        .when(suffix.str.contains("^.[aeiouyhlr].")).then(SYLLABLE)
        .otherwise(CONSONANT)
    )  # fmt: skip
    return frame.select(position_class.cast(pl.Int32)).collect().to_series().to_numpy()


@kernel
def _run_forward(
    short: tuple[Indices, Indices],
    long: tuple[Indices, Indices, Indices, Indices, Indices],
    short_rows: Indices,
    long_rows: Indices,
    emissions_by_size: Floats,
    edits: Floats,
) -> Floats:
    short_starts, short_letters = short
    starts, letters, substitutes, position_classes, size_classes = long
    p_insertion, p_suffix, p_substitute, p_rotation = edits[0], edits[1], edits[2], edits[3]
    ratios = np.zeros(len(short_rows))
    # alpha[j, state]: the likelihood ratio of having emitted the first j letters of `target`.
    alpha = np.zeros((MAX_SHORT_FORM_LENGTH + 1, 4))
    target, inverse_prior = np.zeros(MAX_SHORT_FORM_LENGTH, np.int32), np.zeros(MAX_SHORT_FORM_LENGTH)
    for pair in range(len(short_rows)):
        short_start, row = short_starts[short_rows[pair]], long_rows[pair]
        length = short_starts[short_rows[pair] + 1] - short_start
        if length == 0 or length >= starts[row + 1] - starts[row]:
            continue
        emissions = emissions_by_size[size_classes[row]]
        # The short form unrotated, with its last letter first, and with its first letter last.
        for rotation in range(1 if length < 2 or length > 6 else min(length, 3)):
            for j in range(length):
                source = short_start + (j + (0, length - 1, 1)[rotation]) % length
                target[j] = short_letters[source]
                inverse_prior[j] = 1 / (_LETTER_PRIOR[target[j] - 97] if 97 <= target[j] <= 122 else 0.01)  # a to z.
            alpha[: length + 1] = 0.0
            alpha[0, 0] = 1.0
            for i in range(starts[row], starts[row + 1]):
                kind = position_classes[i]
                if kind <= LAST_INITIAL:
                    carry = 0.0
                    for j in range(length + 1):
                        carry = alpha[j, 0] + alpha[j, 1] + alpha[j, 2] + alpha[j, 3] + p_insertion * carry
                        alpha[j, 0], alpha[j, 1], alpha[j, 2], alpha[j, 3] = carry, 0.0, 0.0, 0.0
                p0, p1, p2, p3 = emissions[kind, 0], emissions[kind, 1], emissions[kind, 2], emissions[kind, 3]
                for j in range(length, -1, -1):
                    a0, a1, a2, a3 = alpha[j, 0], alpha[j, 1], alpha[j, 2], alpha[j, 3]
                    if j < length and (target[j] == letters[i] or target[j] == substitutes[i]):
                        gain = inverse_prior[j] * (1.0 if target[j] == letters[i] else p_substitute)
                        alpha[j + 1, 1] += gain * (a0 * p0 + a3 * p3)
                        alpha[j + 1, 2] += gain * (a1 * p1 + a2 * p2)
                    alpha[j, 0], alpha[j, 1], alpha[j, 2] = a0 * (1 - p0), 0.0, 0.0
                    alpha[j, 3] = a1 * (1 - p1) + a2 * (1 - p2) + a3 * (1 - p3)
            total = 0.0
            for j in range(length + 1):
                is_suffix = j == length and target[length - 1] in _SUFFIX_LETTERS
                trailing_ratio = p_insertion + (p_suffix * inverse_prior[length - 1] if is_suffix else 0.0)
                total = alpha[j, 0] + alpha[j, 1] + alpha[j, 2] + alpha[j, 3] + trailing_ratio * total
            ratios[pair] += total * (p_rotation if rotation else 1.0) / _LENGTH_PRIOR[length]
    return ratios
