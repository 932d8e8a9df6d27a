"""Infer the field kind of a column from its values and, where those are ambiguous, from its name."""

from functools import partial
from typing import Literal, get_args

import polars as pl

from frugalink.records.hash_sorting import argsort_hashes
from frugalink.tokenization import CJK_LEGAL_FORM_REGEX, LEGAL_FORM_REGEX

FieldKind = Literal[
    "name", "person", "organisation", "address", "place", "phone", "email",
    "date", "number", "code", "category", "text", "prose", "list",
]  # fmt: skip
FIELD_KINDS: tuple[FieldKind, ...] = get_args(FieldKind)
NAME_KINDS: tuple[FieldKind, ...] = ("name", "person", "organisation", "text")  # They can name a record.
ALTERNATIVE_KINDS: tuple[FieldKind, ...] = ("email", "phone", "code")  # A record may have several values.
NameRole = Literal["given", "family", "full"]

SAMPLE_SIZE = 2000
MIN_GIVEN_NAME_FRACTION = 0.12

_PERSON_HINTS = frozenset(("given", "family", "other_name", "person"))
_GIVEN_NAMES = """
    adam ahmed alan albert alex alexander alfred ali alice amanda amy ana andrea andrew angela ann anna anne
    anthony antonio arthur barbara ben benjamin betty brian carlos carol catherine charles charlotte chris
    christopher daniel david deborah donald dorothy edward elena elizabeth emily emma eric fatima frank
    frederick gary george giovanni hannah hans harry helen henry ivan jack jacob james jan jane jason jean
    jennifer jessica john jorge jose joseph joshua juan julia karen kenneth kevin laura linda lisa lucy luis
    margaret maria marie mark martin mary matthew michael michelle mohamed mohammed muhammad nancy nicholas
    olga olivia patricia patrick paul pedro peter pierre rachel rebecca richard robert ronald ruth ryan samuel
    sandra sarah scott sophie stephen steven susan thomas timothy walter wei william
"""
_GIVEN_NAME_REGEX = rf"\b({'|'.join(_GIVEN_NAMES.split())})\b"
_ORGANISATION_REGEX = (
    rf"\b({LEGAL_FORM_REGEX}|group|holdings|university|institute|association|foundation|bank|school|hospital)\b"
    rf"|\b(s\.?a\.?(r\.?l|s)?|s\.?p\.?a|s\.?r\.?[lo]|s\.l|[bn]\.?v|a/s|ab|oyj?|kg|kft|ltda|bhd|z o\.o)\.?$"
    rf"|\b(ооо|оао|зао|пао|ooo)\b|{CJK_LEGAL_FORM_REGEX}"
)
_INSTITUTION_REGEX = (
    r"\b(academy|cent(er|re)|college|council|schools?|services|society)\b"  # Often named after a person.
)
_STREET_REGEX = r"\b(street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|crescent|rue|calle)\b|stra(ss|ß)e"
_MONTH_REGEX = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_REGEX = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?([ t]\d\d?:.*)?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( \d\d?:.*)?"
    r"|(1[5-9]|20)\d\d(0\d|1[0-2])[0-3]\d"
    rf"|(\d\d?(st|nd|rd|th)?[- ])?{_MONTH_REGEX}[- ](\d\d?(st|nd|rd|th)?,? )?\d{{2,4}})$"
)


def infer_kind(hints: frozenset[str], values: pl.Series) -> FieldKind:
    """Return the kind of a column whose name gives `hints`. `values` must include at least one that is not null."""
    sample = sample_values(values)
    return _infer_from_format(sample, hints) or _infer_from_words(sample, hints)


def infer_name_role(hints: frozenset[str], values: pl.Series) -> NameRole | None:
    """Return the part of a person's name that a column holds, or None if it is another part or unknown."""
    if "other_name" in hints or not values.count():
        return None
    if len(roles := hints & {"given", "family"}) == 1:
        return "given" if "given" in roles else "family"
    sample = sample_values(values)
    if compute_match_fraction(sample, r"\w\W+\w") > 0.5:
        return "full"
    return "given" if compute_match_fraction(sample, _GIVEN_NAME_REGEX) > MIN_GIVEN_NAME_FRACTION else None


def sample_values(values: pl.Series) -> pl.Series:
    """Return at most SAMPLE_SIZE of the non-null `values` in lower case, whatever their order."""
    values = values.alias("value").drop_nulls()
    if len(values) > SAMPLE_SIZE:
        values = values.gather(argsort_hashes(values.hash().to_numpy())[:: len(values) // SAMPLE_SIZE + 1])
    return values.str.slice(0, 1000).str.normalize("NFKC").str.to_lowercase()


def compute_match_fraction(sample: pl.Series, pattern: str) -> float:
    """Return the fraction of `sample` that contains the regular expression `pattern`."""
    return float(sample.str.contains(pattern).to_numpy().mean())


def _infer_from_format(sample: pl.Series, hints: frozenset[str]) -> FieldKind | None:
    """Return the kind if the values have a recognisable format, such as a date or a phone number."""
    get_fraction = partial(compute_match_fraction, sample)
    if "multivalued" in hints and get_fraction("[;|,]") > 0.05:
        return "list"
    if get_fraction("[;|]") > 0.2 and get_fraction(r"[^;|]{60}|&#?\w+;") < 0.1 and "title" not in hints:
        return "list"
    if get_fraction(r"^\S+@\S+\.\w+$") > 0.5:
        return "email"
    if get_fraction(_DATE_REGEX) > (0.3 if "date" in hints else 0.7):
        return "date"
    if "postcode" in hints:
        return "place"
    phone_pattern = (
        r"^\+?(\D{0,3}\d){7,15}( ?(x|ext)\.? ?\d+)?$" if "phone" in hints else r"^\+\d|^\(?\d{3}\W{1,2}\d{3}\W\d{4}$"
    )
    if get_fraction(phone_pattern) > 0.5:
        return "phone"
    if get_fraction(r"^([a-z]{3} |[a-z]{0,2}\p{Sc} ?)?-?\d[\d,. ]*( ?\p{Sc}| [a-z]{3})?$") > 0.8:
        is_quantity = get_fraction(r"\d[.,]\d|\p{Sc}") > 0.2 or get_fraction(r"^(1[5-9]|20)\d\d$") > 0.9
        return "number" if is_quantity or "amount" in hints else "code"
    if get_fraction(r"\d") > 0.7 and get_fraction(r"\p{L}{4}.*\s|\s.*\p{L}{4}|.{40}") < 0.2:
        return "code"
    return None


def _infer_from_words(sample: pl.Series, hints: frozenset[str]) -> FieldKind:
    get_fraction = partial(compute_match_fraction, sample)
    mean_word_count = float(sample.str.count_matches(r"\S+").to_numpy().mean())
    has_given_names = get_fraction(_GIVEN_NAME_REGEX) > MIN_GIVEN_NAME_FRACTION
    if has_given_names and get_fraction(r"\w \w+, \w+\.? \w") > 0.3 and get_fraction(r"\d") < 0.3:
        return "list"  # Multiple names, unlike "Smith, John" or an address.
    if mean_word_count > 16:
        return "prose"
    if ("address" in hints and "place" not in hints) or get_fraction(_STREET_REGEX) > 0.3:
        return "address"
    if get_fraction(rf"^({LEGAL_FORM_REGEX})\.?$") > 0.5:
        return "category"
    if "organisation" in hints or (get_fraction(_ORGANISATION_REGEX) > 0.15 and mean_word_count < 7):
        return "organisation"
    if hints & _PERSON_HINTS:
        return "person"
    if "place" in hints:
        return "place"
    if has_given_names and mean_word_count < 5:
        return "organisation" if get_fraction(_INSTITUTION_REGEX) > 0.15 else "person"
    has_low_cardinality = sample.n_unique() <= len(sample) / 4 and (mean_word_count < 3 or sample.n_unique() <= 50)
    if has_low_cardinality and not hints & {"name", "title"}:
        return "category"
    return "text" if mean_word_count > (2.5 if "title" in hints else 4.5) else "name"
