"""Recognize column names: any common one, that of a key, and that of a date."""

import re
import unicodedata

_NAME_SUFFIX_PATTERN = re.compile(
    r"(?:.*[ _])?(?:names?|titles?|terms?|ids?|labels?|descriptions?|abbreviations?|acronyms?|expansions?|"
    r"alias(?:es)?|(?:short|long)[ _]?forms?|address(?:es)?|e-?mails?|columns? ?\d*)",
    re.IGNORECASE,
)
_IDENTIFIER_PATTERN = re.compile(r"[^\W\d_]+(?:_[^\W_]+)+")
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|#")


def _split_vocabulary(text: str) -> frozenset[str]:
    return frozenset(unicodedata.normalize("NFKD", text).split())


_KEY_WORDS = _split_vocabulary("id identifier key pk uuid guid sku")
_NUMBER_WORDS = _split_vocabulary("no nr num number nummer numero code ref reference #")
_ENTITY_WORDS = _split_vocabulary("""
    account acct applicant article asset business case client company contact cust customer donor emp employee entity
    entry firm invoice item member membership order org organisation organization participant partner patient person
    product rec record row staff student subscriber supplier user vendor
    artikel firma kunde kunden lieferant lieferanten cliente proveedor fournisseur societe entreprise empresa klant
""")
# A number of one of these is an attribute of the record even if it is unique, or is too sensitive for every output.
_ATTRIBUTE_PATTERN = re.compile(
    r"phone|mail|passport|(?<![a-z])(?:tel|mobil|cell|fax|house(?!hold)|haus|street|building|flat|apartment|room|zip|"
    r"post|area|country|state|region|model|card|credit|bank|soc(?:ial)?[ _]?sec|ssn|national|nhs|tax|licen[cs]e)"
)
_DATE_WORDS = _split_vocabulary("""
    date dob dod born birthday birthdate dateofbirth died created updated modified joined founded since timestamp
    datum geburtsdatum geburtstag geboren geboortedatum fecha nacimiento naissance nascita nascimento
""")
_OTHER_WORDS = _split_vocabulary("""
    abstract addr address affiliation age album alias amount area artist author authors birth brand category city class
    col color colour column comment comments count country county currency day department description district domain
    email employer fax field first firstname forename full fullname gender given group hospital house industry
    institution isbn journal kind label language last lastname lat latitude legal length line list location lon
    longitude mail maker manufacturer middle mobile model month name nickname note notes occupation of or and owner
    party phone place position post postal postcode price province publisher qty quantity query region role school score
    sex short size source species ssn state status street string suburb surname family synonym synonyms tax tel
    telephone text time title town type unit url value variable vat venue version volume web website weight year zip
    zipcode e
    adresse anschrift bezeichnung land nachname ort plz preis stadt strasse telefon titel vorname
    nom prenom pays rue titre ville raison sociale de du apellido apellidos ciudad direccion nombre pais telefono titulo
    cidade endereco nome cognome citta indirizzo naam voornaam achternaam adres plaats woonplaats namn navn nimi
    imie nazwa nazwisko miasto имя фамилия фио название наименование адрес город телефон
    名前 氏名 名称 会社名 住所 電話番号 姓名 地址 城市 电话 公司 公司名称 이름 주소 회사명
""")
_VOCABULARY = _KEY_WORDS | _NUMBER_WORDS | _ENTITY_WORDS | _DATE_WORDS | _OTHER_WORDS


def is_column_name(cell: str) -> bool:
    """Return whether `cell` is a column name that is hardly ever a value, such as "name" or "Customer ID"."""
    return len(cell) < 40 and bool(_NAME_SUFFIX_PATTERN.fullmatch(cell.strip()))


def resembles_column_name(cell: str) -> bool:
    """Return whether `cell` is an identifier, or consists of words that are common in column names."""
    if len(cell) >= 40 or "@" in cell:
        return False
    if is_column_name(cell) or _IDENTIFIER_PATTERN.fullmatch(cell):
        return True
    words = _split_words(cell)
    is_common = all(word in _VOCABULARY or word.removesuffix("s") in _VOCABULARY for word in words)
    return bool(words) and is_common and sum(map(str.isdigit, cell)) < 2


def is_key_name(name: str, *, is_first: bool) -> bool:
    """Return whether `name` denotes an identifier of records. Less evidence is required if its column `is_first`."""
    *prefix, last_word = _split_words(name) or [""]
    if _ATTRIBUTE_PATTERN.search(name.lower()):
        return False
    is_about_entity = not _ENTITY_WORDS.isdisjoint([*prefix[-1:], last_word.removesuffix("id")])
    if last_word in _KEY_WORDS or prefix[:1] == ["id"]:
        return is_first or is_about_entity or not prefix
    if last_word in _NUMBER_WORDS:
        return (is_first or is_about_entity) and "contact" not in prefix
    if last_word.endswith("id"):
        return last_word.removesuffix("id") in _ENTITY_WORDS
    return is_first and last_word.endswith(("nummer", "nr"))


def is_counter_name(name: str) -> bool:
    """Return whether `name` is like "No" or "Row ID", whose values may change when the rows are sorted."""
    words = _split_words(name)
    return words[:1] == ["row"] or set(words) <= _NUMBER_WORDS


def is_date_name(name: str) -> bool:
    """Return whether `name` denotes a date, as "DOB" and "start_date" do."""
    words = _split_words(name)
    has_date_word = not _DATE_WORDS.isdisjoint(words) or words == ["birth"] or words[1:][-1:] in (["at"], ["on"])
    return has_date_word and {"by", "in", *_KEY_WORDS, *_NUMBER_WORDS}.isdisjoint(words)


def _split_words(name: str) -> list[str]:
    """Split `name` at punctuation and at camel case, and remove case and accents."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return [word.lower() for word in _WORD_PATTERN.findall(letters.replace("ß", "ss"))]
