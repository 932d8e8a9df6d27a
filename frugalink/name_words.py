"""The words of names that may be abbreviations, shared by blocking and comparison."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.tokenization import ACCENT_REGEX, LEGAL_FORMS

_NUMBERS = "zero one two three four five six seven eight nine"
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth"
_SUBSTITUTE_SYMBOLS = {
    word: str(digit) for words in (_NUMBERS, _ORDINALS) for digit, word in enumerate(words.split())
} | {"ii": "2", "iii": "3", "iv": "4", "to": "2", "for": "4", "and": "&", "you": "u", "see": "c", "are": "r"}


def split_words(names: pl.Series) -> pl.Series:
    """Split each name into letter runs, digit runs and "&", without accents and possessives. Case is preserved."""
    text = names.fill_null("").str.normalize("NFKD").str.replace_all(ACCENT_REGEX, "")
    return text.str.replace_all(r"\b['’]s\b", "").str.extract_all(r"[\p{L}\p{Nl}\p{No}]+|\d+|&")


def flatten_words(word_lists: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """Return all words of `word_lists`, and the offset of each list's first word."""
    return word_lists.explode().drop_nulls().alias("word"), compute_offsets(word_lists.list.len())


def compute_offsets(lengths: pl.Series) -> NDArray[np.int64]:
    """Return the start of each of the consecutive ranges with these `lengths`, and the end of the last."""
    return np.append(0, np.cumsum(lengths.to_numpy(), dtype=np.int64))


def to_short_forms(word_lists: pl.Series) -> pl.Series:
    """Return the letters to align with a long form: "I.B.M. Corp" gives "ibm", and "W3C" gives "wwwc"."""
    text = word_lists.list.join(" ").str.to_lowercase().str.replace(f" ({'|'.join(sorted(LEGAL_FORMS))})$", "")
    text = text.str.replace_all(" ", "", literal=True)
    for count in (3, 4, 5) * 2:  # The second pass handles overlapping matches.
        if text.str.contains(str(count), literal=True).any():
            text = text.str.replace_all(rf"(\p{{L}}){count}(\p{{L}})", "${1}" * count + "${2}")
    return text


def get_substitute_symbols(words: pl.Series) -> pl.Series:
    """Return the symbol that may abbreviate each lower-case word ("2" for "to"), or else its initial."""
    initials = words.str.replace("^(?:ex|trans|cross|christ)", "x").str.head(1)
    return words.replace_strict(_SUBSTITUTE_SYMBOLS, default=initials, return_dtype=pl.String)


def to_code_points(texts: pl.Series) -> NDArray[np.int32]:
    """Encode the concatenation of `texts` as an array for a numba kernel."""
    return np.frombuffer(texts.str.join().item().encode("utf-32-le"), np.int32).copy()
