"""Word lists and text corruptions for simulated records. Proper names are generated from syllables."""

# ruff: noqa: SIM905

import re
from itertools import accumulate

NICKNAMES = dict(
    pair.split(":")
    for pair in """
    william:bill robert:bob richard:dick elizabeth:liz margaret:peggy james:jim john:jack michael:mike
    thomas:tom david:dave susan:sue jennifer:jenny patricia:pat daniel:dan joseph:joe anthony:tony edward:ted
    catherine:kate andrew:andy samuel:sam benjamin:ben rebecca:becky steven:steve matthew:matt nicholas:nick
    deborah:debbie
""".split()
)
GIVEN_NAMES = [
    *NICKNAMES,
    *"""
    mary maria anna laura linda lisa paul peter mark martin helen julia karen kevin eric emma george frank jane
    jean joan juan jose luis olga omar nina ivan ian alan adam amy carl carla diana dora hugo leah mario sara
""".split(),
]
SECTORS = """
    services energy capital media software foods motors logistics consulting pharma steel plastics systems
    engineering insurance packaging textiles marine electric printing trading technology manufacturing
""".split()
GENERIC_NAMES = [
    "property management services", "water treatment", "international freight", "community health center",
    "high school", "medical center", "savings bank", "technology group", "investment holdings", "state university",
    "family dental care", "public library", "real estate partners", "bar and grill", "museum of art",
]  # fmt: skip
VENUES = """
    cafe grill bistro museum gallery theatre hotel park school hospital church stadium station library
""".split()
LEGAL_FORMS = ["Ltd", "Inc", "LLC", "Corporation", "GmbH", "Limited", "Co.", "PLC", "S.A."]
DIRECTIONS = ["north", "south", "east", "west", "central", "upper", "lower", "new"]
STREET_TYPES = ["Street", "Road", "Avenue", "Drive", "Lane", "Court", "Boulevard"]
VARIANTS = """
    black white red blue silver pro mini plus deluxe small large classic light
""".split()
STOP_WORDS = ["the", "of", "and", "in", "a", "for", "to", "on", "with"]
ABBREVIATIONS = {
    "street": "St", "road": "Rd", "avenue": "Ave", "drive": "Dr", "lane": "Ln", "boulevard": "Blvd", "and": "&",
    "corporation": "Corp.", "limited": "Ltd", "international": "Intl", "manufacturing": "Mfg", "services": "Svcs",
    "management": "Mgmt", "holdings": "Hldgs", "group": "Grp", "center": "Ctr", "university": "Univ.",
    "technology": "Tech", "tablet": "Tab", "capsule": "Cap", "north": "N", "south": "S", "east": "E", "west": "W",
}  # fmt: skip
_ONSETS = """
    b c d f g h j k l m n p r s t v w z br ch cl dr fl gr kr pr sh st th tr
""".split()
_VOWELS = ["a", "e", "i", "o", "u", "a", "e", "i", "o", "ar", "er", "or", "an", "en", "in", "el", "al", "ou", "ea", "y"]
_ENDINGS = ["", "", "", *["n", "s", "t", "d", "l", "x", "ck", "ton", "son", "ley", "ford", "man", "berg", "ia"]]


def generate_word(rng):
    syllables = (rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.choice([1, 2, 2, 2, 2, 3])))
    return rng.choice(["", "", "", "", rng.choice("aeiou")]) + "".join(syllables) + rng.choice(_ENDINGS)


def create_sampler(rng, size, words=(), exponent=0.7):
    """Return a function that draws from `size` words, beginning with `words`, with Zipf frequencies."""
    words = [*words, *(generate_word(rng) for _ in range(int(size) - len(words)))]
    weights = list(accumulate((rank + 3) ** -exponent for rank in range(len(words))))
    return lambda: rng.choices(words, cum_weights=weights)[0].title()


def generate_digits(rng, count):
    return str(rng.randrange(10 ** (count - 1), 10**count))


def add_typo(rng, text):
    """Delete, double, replace or transpose a letter of a word that has at least four."""
    indices = [index for word in re.finditer(r"[^\W\d]{4,}", text) for index in range(word.start(), word.end() - 1)]
    if not indices:
        return text
    index = rng.choice(indices)
    first, second = text[index : index + 2]
    edits = [second, first + first + second, second + first, rng.choice("aeioulnrst") + second]
    return text[:index] + rng.choice(edits) + text[index + 2 :]


def change_digit(rng, text):
    indices = [index for index, character in enumerate(text) if character.isdigit()]
    if not indices:
        return text
    index = rng.choice(indices[-4:])
    return text[:index] + rng.choice([digit for digit in "123456789" if digit != text[index]]) + text[index + 1 :]


def abbreviate_words(rng, text):
    return " ".join(ABBREVIATIONS.get(word.lower(), word) if rng.random() < 0.8 else word for word in text.split())


def clip_words(rng, text):
    """Truncate some long words after the first, or remove their vowels."""

    def clip_word(word):
        clipped = word[: rng.randint(3, 5)] if rng.random() < 0.7 else word[0] + re.sub("[aeiou]", "", word[1:])
        return clipped if len(word) > 6 and word.isalpha() and rng.random() < 0.6 else word

    first, *others = text.split()
    return " ".join([first, *map(clip_word, others)])


def drop_word(rng, text):
    """Remove a word other than the first, unless it contains a digit."""
    words = text.split()
    if len(words) > 2 and (word := rng.choice([words[-1], *words[1:]])).isalpha():
        words.remove(word)
    return " ".join(words)


def rotate_words(rng, text):
    words = text.split()
    index = rng.randrange(len(words) or 1)
    return " ".join(words[index:] + words[:index])


def remove_space(rng, text):
    words = text.split()
    index = rng.randrange(len(words) or 1)
    return " ".join(words[:index]) + " ".join(words[index:])


def remove_stop_words(_rng, text):
    return " ".join(word for word in text.split() if word.lower() not in STOP_WORDS) or text
