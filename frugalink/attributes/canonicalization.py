"""Rewrite raw values before they are normalized: transliteration, legal forms of any language, and synonyms."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache

import polars as pl
lazy from anyascii import anyascii
lazy from cleanco import termdata

from frugalink.attributes.encoding import EncodedColumn
from frugalink.tokenization import CJK_LEGAL_FORM_REGEX, LEGAL_FORM_REGEX

_FORMATTED_KINDS = ("date", "number", "phone", "email")  # Their values are not words.
_WORD_BOUNDARY = "\x01"
# cleanco lists many two-letter forms that are more often words or initials, such as "at" and "uk".
_TWO_LETTER_FORMS = ("ab", "ad", "as", "cv", "ev", "kg", "kk", "lp", "nv", "oy", "se", "sl")
_AMBIGUOUS_FORMS = ("coop", "ent", "private", "unlimited", "etat", "sem", "sep", "scop", "teo")
_ADDITIONAL_FORMS = (
    "aktiengesellschaft", "aktiebolag", "berhad", "cia", "comp", "gesellschaft mit beschrankter haftung", "jsc",
    "kabushiki kaisha", "ltd sti", "mbh", "ojsc", "pjsc", "private limited", "public limited company", "pvt",
    "sociedad anonima", "sociedad limitada", "societa per azioni", "societe anonyme", "tbk", "ug",
)  # fmt: skip
_LEADING_FORM_REGEX = r"(?i)^(ooo|oao|zao|pao|ao|tov|[op]?jsc|llc|pt|uab|sia)\.? +(\S)"


def canonicalize_values(values: pl.Series, kind: str, synonyms: Mapping[str, str]) -> pl.Series:
    """Return `values`, a column of a field of this `kind`, in canonical form. Case and punctuation are kept."""
    if kind in _FORMATTED_KINDS or (kind != "organisation" and not synonyms and _is_ascii(values).all()):
        return values
    column = EncodedColumn.from_series(values)
    texts = transliterate_texts(column.distinct_values)
    if synonyms:
        texts = _replace_synonyms(texts, synonyms)
    if kind == "organisation":
        texts = texts.str.replace(_LEADING_FORM_REGEX, "$2").str.replace(_build_trailing_form_regex(), "$1")
    return texts.replace("", None).gather(column.codes).alias(values.name)


def transliterate_texts(texts: pl.Series) -> pl.Series:
    """Convert letters to ASCII and remove CJK legal forms.

    Each Han character becomes a word instead, since many different names have the same romanization.
    """
    indices = (~_is_ascii(texts)).arg_true()
    if indices.is_empty():
        return texts
    selected = texts.gather(indices).str.replace_all("[™℠]", "").str.normalize("NFKC")
    stripped = selected.str.replace_all(CJK_LEGAL_FORM_REGEX, " ").str.strip_chars()
    selected = stripped.zip_with(stripped != "", selected)
    replacements = {
        char: f" {char} " if unicodedata.name(char, "").startswith("CJK") else anyascii(char)
        for char in set(selected.str.join().item())
        if not char.isascii() and unicodedata.category(char)[0] in "LMN"
    }
    converted = selected.str.replace_many(replacements) if replacements else selected
    return texts.clone().scatter(indices, converted.str.replace_all(" +", " ").str.strip_chars())


def _is_ascii(texts: pl.Series) -> pl.Series:
    return texts.str.len_bytes() == texts.str.len_chars()


def _replace_synonyms(texts: pl.Series, synonyms: Mapping[str, str]) -> pl.Series:
    """Replace whole words and phrases in any letter case. The longest term takes precedence."""

    def mark_boundaries(series: pl.Series) -> pl.Series:
        return series.str.replace_all(r"\s+", " ").str.replace_all(r"\b", _WORD_BOUNDARY)

    # A canonical form maps to itself, so that a term inside it is not replaced again.
    table = {form: form for form in synonyms.values() if form} | dict(synonyms)
    terms = sorted(table, key=len, reverse=True)
    patterns = mark_boundaries(transliterate_texts(pl.Series(terms)))
    forms = transliterate_texts(pl.Series([table[term] for term in terms]))
    replaced = mark_boundaries(texts).str.replace_many(
        patterns.to_list(), forms.to_list(), ascii_case_insensitive=True, leftmost=True
    )
    return replaced.str.replace_all(_WORD_BOUNDARY, "", literal=True).str.strip_chars()


@cache
def _build_trailing_form_regex() -> str:
    """Match the last character of a name, in group 1, and the legal forms that follow it.

    A name that ends in only LEGAL_FORM_REGEX keeps it, since "Corporation" may supply a letter of an abbreviation.
    """
    listed_forms = {*forms for forms in (*termdata.terms_by_type.values(), *termdata.terms_by_country.values())}
    forms = {" ".join(re.findall("[a-z0-9]+", re.sub("[./]", "", anyascii(form)))) for form in listed_forms}
    forms = {form for form in forms if len(form) > 2 and not re.fullmatch(f"(and )?({LEGAL_FORM_REGEX})", form)}
    forms = forms.difference(_AMBIGUOUS_FORMS).union(_TWO_LETTER_FORMS, _ADDITIONAL_FORMS)
    pattern = "|".join("[ .,&]*".join("[./]?".join(word) for word in form.split()) for form in sorted(forms))
    return rf"([^ ,])(?i-u:[ ,]+\(?(?:{pattern})(?:[ .,&]+(?:{pattern}|{LEGAL_FORM_REGEX}))*[ .)]*)$"
