"""Normalize field values for comparison. Each function maps a polars text expression to text or to a number."""

import polars as pl

from frugalink.tokenization import ACCENT_REGEX, LEGAL_FORM_REGEX

MAX_VALUE_LENGTH = 300  # Longer values are truncated, since edit distance takes quadratic time.
MAX_PROSE_LENGTH = 2000

SUFFIX_REGEX = r"jr|jnr|junior|sr|snr|senior|ii|iii|iv|2nd|3rd|4th"
_SUFFIX_SYNONYMS = {"jnr": "jr", "junior": "jr", "snr": "sr", "senior": "sr", "2nd": "ii", "3rd": "iii", "4th": "iv"}
_STREET_ABBREVIATIONS = {
    "street": "st", "road": "rd", "avenue": "ave", "av": "ave", "boulevard": "blvd", "drive": "dr",
    "lane": "ln", "court": "ct", "place": "pl", "square": "sq", "crescent": "cres", "terrace": "ter",
    "highway": "hwy", "parkway": "pkwy", "apartment": "apt", "suite": "ste",
    "north": "n", "south": "s", "east": "e", "west": "w",
}  # fmt: skip
_TRANSLITERATIONS = {"ß": "ss", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ı": "i", "þ": "th"}


def fold_text(value: pl.Expr, max_length: int = MAX_VALUE_LENGTH) -> pl.Expr:
    """Truncate `value` to `max_length`, convert it to lower case and remove its accents."""
    lower_case = value.str.slice(0, max_length).str.normalize("NFKD").str.to_lowercase()
    return lower_case.str.replace_all(ACCENT_REGEX, "").str.replace_many(_TRANSLITERATIONS)


def normalize_words(value: pl.Expr, max_length: int = MAX_VALUE_LENGTH) -> pl.Expr:
    """Return the folded words, separated by single spaces. "C++" and "C#" stay distinct from "C"."""
    # Most values are ASCII without "+" or "#". They need no folding or tokenization, which skip the nulls.
    folded = fold_text(pl.when(value.str.contains(r"[+#[:^ascii:]]")).then(value), max_length)
    words = folded.str.replace_all("['’]", "").str.extract_all(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(\+\+|#\B)?")
    ascii_text = value.str.slice(0, max_length).str.to_lowercase().str.replace_all("'", "", literal=True)
    ascii_words = ascii_text.str.replace_all("[^a-z0-9 ][^a-z0-9]*| [^a-z0-9]+", " ").str.strip_chars(" ")
    return pl.coalesce(words.list.join(" "), ascii_words)


def normalize_terms(value: pl.Expr, max_length: int = MAX_VALUE_LENGTH) -> pl.Expr:
    """Like `normalize_words`, but a model number such as "KX-TG9/2.5" stays one token."""
    text = value.str.slice(0, max_length).str.replace_all(r"(\d)\.0\b", "$1")
    return normalize_words(text.str.replace_all(r"\b[-/]\b", "").str.replace_all(r"(\d)[.,](\d)", "$1$2"), max_length)


def remove_spaces(value: pl.Expr) -> pl.Expr:
    return value.str.replace_all(" ", "", literal=True)


def remove_brackets(value: pl.Expr) -> pl.Expr:
    """Remove the bracketed parts that follow other text, which usually qualify a name: "Accord (Nigeria)"."""
    return value.str.replace_all(r"(\S)(\s*(\([^)]*\)|\[[^\]]*\]))+", "$1")


def normalize_token(value: pl.Expr) -> pl.Expr:
    return remove_spaces(normalize_words(value))


def normalize_person(value: pl.Expr) -> pl.Expr:
    """Put given names first and remove honorifics: "Smith, John" becomes "john smith"."""
    has_suffix_after_comma = value.str.contains(rf"(?i)^[^,]*,\s*({SUFFIX_REGEX})\b")
    reordered = pl.when(has_suffix_after_comma).then(value).otherwise(value.str.replace(r"^([^,]+),([^,]+)", "$2 $1"))
    return normalize_words(reordered).str.replace(r"^(mr|mrs|ms|miss|dr|prof) ", "")


def remove_suffix(name: pl.Expr) -> pl.Expr:
    return name.str.replace(rf" ({SUFFIX_REGEX})$", "")


def extract_suffix(name: pl.Expr) -> pl.Expr:
    return name.str.extract(rf" ({SUFFIX_REGEX})\b").replace(_SUFFIX_SYNONYMS)


def normalize_organisation(value: pl.Expr) -> pl.Expr:
    words = normalize_words(value.str.replace_all(r"\b(\p{L})\.", "$1").str.replace_all("&", " and ", literal=True))
    return words.str.replace(rf"( and)?( ({LEGAL_FORM_REGEX}))+$", "").str.replace("^the ", "")


def normalize_address(value: pl.Expr) -> pl.Expr:
    return normalize_words(value).str.split(" ").list.eval(pl.element().replace(_STREET_ABBREVIATIONS)).list.join(" ")


def extract_house_number(address: pl.Expr) -> pl.Expr:
    return _remove_unit(address).str.extract(r"\b\d+\p{L}?\b", 0)


def _remove_unit(address: pl.Expr) -> pl.Expr:
    return address.str.replace_all(r"\b(apt|ste|unit|flat|floor) \w+", "")


def extract_street_key(address: pl.Expr) -> pl.Expr:
    """Return the house number and the first word that is not a number, a direction or a street type."""
    generic_words = "|".join(sorted(set(_STREET_ABBREVIATIONS.values())))
    street = _remove_unit(address).str.replace_all(rf"\b(\d+\p{{L}}?|\p{{L}}|{generic_words})\b", "")
    return extract_house_number(address) + " " + street.str.extract(r"\S+", 0)


def normalize_phone(value: pl.Expr) -> pl.Expr:
    """Return the last ten digits, which drops country codes. A placeholder such as 000-0000 becomes null."""
    digits = value.str.replace(r"(?i)(\d)\W*(x|ext).*", "$1").str.replace_all(r"[^0-9]", "").str.tail(10)
    return pl.when(digits.str.contains("[1-8]")).then(digits.str.strip_chars_start("0"))


def normalize_email(value: pl.Expr) -> pl.Expr:
    return fold_text(value).str.replace(r"\+[^@]*@", "@").str.replace_all(r"\s|^mailto:", "")


def parse_number(value: pl.Expr) -> pl.Expr:
    """Parse the first number in `value`, formatted as 1,234.50 or as 1.234,50."""
    text = value.str.extract(r"(-?\.?[0-9](?:[0-9.,' ]*[0-9])?)").str.replace_all("[' ]", "")
    has_decimal_comma = text.str.contains(r",(\d\d?|\d{4,})$|\..*,|\..*\.|^-?0,")
    from_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    canonical = pl.when(has_decimal_comma).then(from_comma).otherwise(text.str.replace_all(",", "", literal=True))
    number = pl.coalesce(value.cast(pl.Float64, strict=False), canonical.cast(pl.Float64, strict=False))
    return pl.when(number.abs() < 1e30).then(number)


def normalize_items(value: pl.Expr) -> pl.Expr:
    """Make each item of a multi-valued field one token. Commas separate items only if no other delimiter occurs."""
    delimited = pl.when(value.str.contains("[;|\n]")).then(value).otherwise(value.str.replace_all(",", ";"))
    items = delimited.str.slice(0, MAX_PROSE_LENGTH).str.extract_all("[^;|\n]+")
    sorted_words = normalize_words(pl.element()).str.split(" ").list.sort().list.join("_")
    return items.list.eval(sorted_words).list.join(" ")


def extract_model_numbers(words: pl.Expr) -> pl.Expr:
    """Return the words of at least four characters that contain a digit."""
    return words.str.extract_all(r"\b(\w{3,}\d\w*|\w*\d\w{3,}|\w\w?\d\w\w|\w\w\d\w)\b").list.join(" ")


def extract_numbers(words: pl.Expr) -> pl.Expr:
    return words.str.extract_all(r"\d+").list.join(" ")
