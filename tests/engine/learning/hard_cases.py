"""Small simulated inputs, one for each kind of data on which matching without labels is known to go wrong.

A case is a list of tables. A table is a list of (entity, row) tuples, and rows of one entity must be linked.
"""

# ruff: noqa: SIM905

import random
from itertools import combinations, product

import frugalink

GIVEN_NAMES = """
    Agnes Bruno Celia Dmitri Edith Farid Greta Henrik Imogen Jonas Keiko Lorenzo Miriam Nestor Odile Pavel
    Quentin Rosalind Stefan Tamsin Ulrich Vivian Wendell Xenia Yusuf Zelda Maria Peter Susan Thomas
""".split()
STEMS = [first + last for first, last in product(
    ["Ash", "Brack", "Cold", "Dun", "Elder", "Fox", "Glen", "Hart", "Kings", "Lang", "Marsh", "North", "Oak", "Pen"],
    ["worth", "bridge", "field", "holm", "stead", "mere", "combe", "wick", "shaw", "borough"],
)]  # fmt: skip
TOWNS = ["Leeds", "Bristol", "Dundee", "Swansea", "Norwich", "Exeter"]
TRADES = ["Bakery", "Joinery", "Haulage", "Optics", "Ceramics", "Brewing", "Printing", "Robotics", "Tiling", "Dairy"]


def add_typo(rng, text):
    """Transpose or delete a letter inside the longest word."""
    word = max(text.split(), key=len)
    index = rng.randrange(1, len(word) - 2)
    return text.replace(
        word, word[:index] + rng.choice([word[index + 1] + word[index], word[index]]) + word[index + 2 :]
    )


def make_person(rng, *columns):
    first, last = rng.choice(GIVEN_NAMES), rng.choice(STEMS)
    person = {
        "first_name": first,
        "last_name": last,
        "dob": f"{rng.randint(1940, 2004)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "address": f"{rng.randint(1, 900)} {rng.choice(STEMS)} {rng.choice(['Road', 'Street', 'Lane'])}",
        "city": rng.choice(TOWNS),
        "phone": f"{rng.randint(200, 900)}-{rng.randint(200, 900)}-{rng.randint(1000, 9999)}",
        "ssn": f"{rng.randint(100, 899)}-{rng.randint(10, 99)}-{rng.randint(1000, 9999)}",
        "email": f"{first}.{last}{rng.randint(1, 99)}@post.example".lower(),
    }
    return {name: person[name] for name in ("first_name", "last_name", *columns)}


def make_people(rng, count, *columns):
    """No two have the same name."""
    people = (make_person(rng, *columns) for _ in range(2 * count))
    return list(enumerate({(person["first_name"], person["last_name"]): person for person in people}.values()))[:count]


def make_firms(rng, count):
    return [(k, {"company": f"{stem} {rng.choice(TRADES)} Ltd"}) for k, stem in enumerate(rng.sample(STEMS, count))]


def copy_rows(rng, rows, column, typo_rate=0.4):
    return [(k, row | {column: add_typo(rng, row[column])} if rng.random() < typo_rate else row) for k, row in rows]


def make_relative(rng, person):
    return person | {"first_name": rng.choice([name for name in GIVEN_NAMES if name != person["first_name"]])}


def make_spouses(rng):
    people = make_people(rng, 100, "address", "city")
    spouses = [(-k, make_relative(rng, person)) for k, person in people[90:]]
    return [people + spouses + copy_rows(rng, people[:25], "last_name", 0.7)]


def make_twins(rng):
    people = make_people(rng, 90, "dob", "city")
    people += [(-k, make_relative(rng, person)) for k, person in people[1:7]]
    return [people, copy_rows(rng, people[:70] + people[90:], "last_name")]


def make_juniors(rng):
    people = make_people(rng, 100, "address", "city")
    relatives = [
        ((k, suffix), person | {"last_name": f"{person['last_name']} {suffix}"})
        for k, person in people[94:]
        for suffix in ("Jr", "Sr")
    ]
    return [people[:94] + relatives + copy_rows(rng, people[:25], "last_name", 0.7)]


def make_moved_people(rng):
    columns = ("ssn", "dob", "address", "city", "phone")
    people = make_people(rng, 110, *columns)
    moved = [
        (k, make_person(rng, *columns) | {name: person[name] for name in ("first_name", "last_name", "ssn", "dob")})
        for k, person in people[100:]
    ]
    return [people + moved + copy_rows(rng, people[:25], "last_name", 0.7)]


def make_sparse_people(rng):
    people = make_people(rng, 160, "phone", "city")
    rows = people + copy_rows(rng, people[:25], "last_name")
    return [[(k, row | {"phone": None} if rng.random() < 0.85 else row) for k, row in rows]]


def make_disjoint_people(rng):
    people = make_people(rng, 180, "dob", "address", "city")
    return [people[:90], people[90:]]


def make_four_rows(rng):
    people = make_people(rng, 5, "dob", "address", "city", "phone")
    moved = 2, people[2][1] | {"address": "7 Quay Street", "city": "Hull"}
    return [people[:4], [people[0], people[1], moved, people[4]]]


def make_alias_rows(rng):
    people = make_people(rng, 100, "dob")
    aliases = copy_rows(rng, people[:5], "last_name", 1) + copy_rows(rng, people[:5], "first_name", 1)
    return [people + aliases, people[:5] + copy_rows(rng, people[5:80], "last_name")]


def make_placeholders(rng):
    people = make_people(rng, 300, "dob", "email")
    tables = people[:220], copy_rows(rng, people[80:], "last_name", 0.3)
    defaults = {"dob": "1900-01-01", "email": "test@test.com"}
    return [[(k, row | defaults if rng.random() < 0.3 else row) for k, row in table] for table in tables]


def make_email_columns(rng):
    people, right = make_people(rng, 90, "email"), []
    for k, person in people[:75]:
        emails = rng.sample([person["email"], make_person(rng, "email")["email"]], 2)
        right.append((k, person | {"email": emails[0], "email2": emails[1]}))
    return [[(k, {"email": row["email"]} if k < 8 else row) for k, row in people[::-1]], right]


def make_repeated_row(rng):
    people = make_people(rng, 150, "dob", "address", "city")
    return [people + copy_rows(rng, people[:30], "last_name", 1) + [people[-1]] * 60]


def make_common_words(rng):
    names = [f"{a} {b}" for a, b in combinations(["Smith", "Jones", "Brown", "Clark", "Young", "White"], 2)]
    return [[(k, {"company": name}) for k, name in enumerate(names) for _ in range(rng.choice([1, 2, 148]))]]


def make_typos_beside_copies(rng):
    places = [(k, firm | {"city": rng.choice(TOWNS), "type": "workshop"}) for k, firm in make_firms(rng, 60)]
    return [places + places[:12] * 6 + copy_rows(rng, places[50:], "company", 1)]


def make_large_entity(rng):
    firms = [(k, firm | make_person(rng, "address", "city")) for k, firm in make_firms(rng, 130)]
    firms = [(k, {name: firm[name] for name in ("company", "address", "city")}) for k, firm in firms]
    return [firms + copy_rows(rng, firms[:1] * 30, "company", 0.8)]


def make_stop_word_variants(rng):
    stems = rng.sample(STEMS, 60)
    names = [[f"{stem} {rng.choice(['Press', 'Books'])}"] * rng.randint(1, 4) for stem in stems[:50]]
    names += [[f"{a} and {b}", f"{a} & {b}", f"{a} {b}"] for a, b in zip(stems[50:55], stems[55:], strict=True)]
    return [[(k, {"imprint": name}) for k, variants in enumerate(names) for name in variants]]


def make_legal_forms(rng):
    stems = rng.sample(list(product(["青空", "大和", "北辰", "松風", "白鷺", "東雲", "明星", "銀河"], repeat=2)), 50)
    names = [f"{first}{last}{rng.choice(['運輸', '電機', '食品'])}" for first, last in stems if first < last]
    return [[(k, {"name": f"株式会社{name}"}) for k, name in enumerate(names)]
            + [(k, {"name": rng.choice([name, f"{name}株式会社"])}) for k, name in enumerate(names[:6])]]  # fmt: skip


def _add_to_firms(rng, left_names, right_names, is_match):
    firms = make_firms(rng, 80)
    left = [(f"left {k}", {"company": name}) for k, name in enumerate(left_names)]
    right = [(f"{'left' if is_match else 'right'} {k}", {"company": name}) for k, name in enumerate(right_names)]
    return [firms[:72] + left, copy_rows(rng, firms[8:], "company") + right]


def make_clipped_words(rng):
    left = ["Verlaine International Engineering Group", "Tolvik Manufacturing Services", "Okanda Chemical Company"]
    return _add_to_firms(rng, left, ["VERLAINE INTL ENG GRP", "TOLVIK MFG SRVCS", "OKANDA CHEM COMP"], True)


def make_generic_suffixes(rng):
    suffixes = ["Building Maintenance Services Ltd", "Regional Transport Authority", "Wholesale Fruit Importers"]
    left, right = (map(" ".join, zip(words, suffixes, strict=True)) for words in ("""
    B East Nova
""".split(), ["G", "West", "Zeta"]))  # fmt: skip
    return _add_to_firms(rng, left, right, False)


def make_strengths(rng):
    drugs = [(k, stem.lower() + "ol", rng.choice([5, 10, 25, 100])) for k, stem in enumerate(rng.sample(STEMS, 80))]
    left = [(k, {"name": f"{name} {amount} mg tablet"}) for k, name, amount in drugs]
    right = [
        (k if k > 6 else -k - 1, {"name": f"{name} {amount * (1 + (k <= 6))}MG TABLET"}) for k, name, amount in drugs
    ]
    return [left, right[:70]]


def make_house_numbers(rng):
    houses = [(k, rng.randint(100, 4000), rng.choice(STEMS[:25])) for k in range(100)]
    left = [(k, {"address": f"{number} {street} Avenue"}) for k, number, street in houses]
    right = [
        (k if k > 6 else -k - 1, {"address": f"{number + 2 * (k <= 6)} {street} AVE"}) for k, number, street in houses
    ]
    return [left, right[:85]]


def make_row_numbers(rng):
    names = rng.sample(STEMS, 60)
    halves = names[:30], [name[::-1].lower() for name in names[30:]]
    return [[(name, {"name": name, "No": str(k)}) for k, name in enumerate(half)] for half in halves]


CASES = [
    make_spouses, make_twins, make_juniors, make_moved_people, make_sparse_people, make_disjoint_people, make_four_rows,
    make_alias_rows, make_placeholders, make_email_columns, make_repeated_row, make_common_words,
    make_typos_beside_copies, make_large_entity, make_stop_word_variants, make_legal_forms, make_clipped_words,
    make_generic_suffixes, make_strengths, make_house_numbers, make_row_numbers,
]  # fmt: skip


def build_tables(case, seed=0):
    """Return the shuffled tables of `case` as lists of rows with ids, and the set of pairs of ids that match."""
    rng = random.Random(seed)
    tables = [
        [(entity, {"id": f"{side}{index:04}", **row}) for index, (entity, row) in enumerate(table)]
        for side, table in zip("ab", case(rng), strict=False)
    ]
    row_pairs = product(*tables) if len(tables) == 2 else combinations(tables[0], 2)
    matches = {(left["id"], right["id"]) for (first, left), (second, right) in row_pairs if first == second}
    return [[row for _, row in rng.sample(table, len(table))] for table in tables], matches


def run_job(tables, **options):
    return (frugalink.link if len(tables) == 2 else frugalink.dedupe)(*tables, **options)


def list_linked_ids(result):
    ids, pairs = result.state.datasets.ids, result.state.resolver.linked_pairs
    return {tuple(sorted(pair)) for pair in zip(ids.gather(pairs.left), ids.gather(pairs.right), strict=True)}
