"""Hints about a column's content from its name. Letter case and punctuation never matter."""

import re
from functools import cache

from frugalink.tokenization import fold_word

_HINT_REGEXES = frozendict(
    given=r"(first|given|fore|christian) ?names?|fname|^first$|^given$|vorname|prenom|voornaam",
    family=r"(last|family|sur) ?names?|lname|^last$|^family$|nachname|apellidos?|cognome|sobrenome|achternaam",
    other_name=r"(middle|maiden|nick) ?names?|alias|aka|spouse|father|mother",
    person=r"full ?names?|person",
    organisation=r"company|organi[sz]ation|org|business|employer|supplier|vendor|firma?|empresa|societe",
    address=r"add?ress?e?|addr|street|strasse|direccion|indirizzo|endereco",
    place=r"city|town|suburb|county|state|province|region|country|district|village|place|ort|stadt|ville|ciudad",
    postcode=r"zip|post(al)? ?code|plz|code ?postal|codigo ?postal",
    phone=r"(tele)?phone|tel|mobile|cell|fax|telefono?",
    fax=r"fax",
    date=r"dob|dod|date|birth(day)?|born|died|datum|fecha",
    birth=r"dob|birth(day)?|born|geburtsdatum|naissance|nacimiento",
    amount=r"price|cost|amount|age|year|weight|height|length|salary|quantity|l(at|ong)itude",
    title=r"title|product|item|description",
    name=r"name",
    multivalued=r"authors?|aliases|names|tags|keywords|members",
    timestamp=r"(creat|updat|modifi|insert|import|export|load|scrap)ed(at|on)?|timestamp",
    source=r"source|src|file|batch",
)
# Words that are often joined to a hint without a separator, as in "CompanyName" and "DATEOFBIRTH".
_QUALIFIER_REGEX = (
    "name|number|num|no|code|line|of|birth|death|date|home|work|office|billing|shipping|mailing|post|postal|street"
    "|customer|client|contact|patient|primary|main|legal|trade|address|mobile|cell|product|item|unit|list|total|last"
)


@cache
def get_hints(column_name: str) -> frozenset[str]:
    """Return the keys of _HINT_REGEXES that `column_name` matches."""
    words, qualifiers = re.sub(r"[\W_\d]+", " ", fold_word(column_name)).strip(), f"(?:{_QUALIFIER_REGEX})*"
    # The first search saves the compilation of most of the long patterns.
    candidates = {hint: pattern for hint, pattern in _HINT_REGEXES.items() if re.search(pattern, words)}
    return frozenset(
        hint for hint, pattern in candidates.items() if re.search(rf"\b{qualifiers}({pattern}){qualifiers}\b", words)
    )


def normalize_column_name(column_name: str) -> str:
    """Return `column_name` without letter case and punctuation."""
    return re.sub(r"[\W_]+", "", column_name.casefold())
