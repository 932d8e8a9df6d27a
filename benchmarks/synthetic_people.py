"""Write simulated people, several records of each, with realistic errors.

    python benchmarks/synthetic_people.py OUTPUT_DIRECTORY --records 1000000 --seed 1

Writes records.csv and matches.csv. Names, cities and occupations are generated words with skewed frequencies.
Relatives share a surname and an address, and some also share a first name.
"""

import argparse
import csv
import itertools
import random
import string
from datetime import date, timedelta
from pathlib import Path

COLUMNS = ("first_name", "surname", "dob", "street", "city", "postcode", "gender", "occupation")
CLUSTER_SIZE_WEIGHTS = frozendict({1: 45, 2: 25, 3: 14, 4: 7, 5: 4, 6: 3, 10: 2})  # In percent of people.
MISSING_RATES = frozendict(first_name=0.02, surname=0.02, dob=0.12, gender=0.15, occupation=0.4)
DEFAULT_MISSING_RATE = 0.15
TYPO_RATES = frozendict(first_name=0.1, surname=0.1, dob=0.08, street=0.1, city=0.05, postcode=0.08)

ONSETS = [*"bcdfghjklmnprstvw", "br", "ch", "cl", "gr", "sh", "st", "th", "tr"]
RIMES = [vowel + coda for vowel in (*"aeiou", "ea", "ie") for coda in ("", "", "l", "n", "r", "s", "ck", "tt")]


class ZipfVocabulary:
    """Generated words whose frequencies follow the Zipf-Mandelbrot law."""

    def __init__(self, word_count: int, rank_offset: float, syllable_counts: tuple[int, ...]):
        # Seeded by `word_count`, so that all generated datasets share one vocabulary.
        rng, words = random.Random(word_count), {}
        while len(words) < word_count:
            syllables = (rng.choice(ONSETS) + rng.choice(RIMES) for _ in range(rng.choice(syllable_counts)))
            words["".join(syllables)] = None
        self.words = list(words)
        self.cumulative_weights = list(itertools.accumulate((rank + rank_offset) ** -1.1 for rank in range(word_count)))

    def sample_rank(self, rng):
        return rng.choices(range(len(self.words)), cum_weights=self.cumulative_weights)[0]

    def sample_word(self, rng):
        return self.words[self.sample_rank(rng)]


class PersonGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.first_names, self.surnames = ZipfVocabulary(5000, 5, (2, 2, 3)), ZipfVocabulary(150_000, 12, (2, 2, 3))
        self.cities, self.streets = ZipfVocabulary(3000, 3, (2, 3)), ZipfVocabulary(20_000, 20, (2,))
        self.occupations = ZipfVocabulary(400, 2, (3,))

    def sample_address(self):
        rng, city_rank = self.rng, self.cities.sample_rank(self.rng)
        street_type = rng.choice(("street", "road", "road", "avenue", "lane"))
        area = chr(97 + city_rank % 26) + chr(97 + city_rank // 26 % 26)
        district = city_rank // 676 * 9 + rng.randint(1, 9)
        return {
            "street": f"{int(rng.expovariate(1 / 40)) + 1} {self.streets.sample_word(rng)} {street_type}",
            "city": self.cities.words[city_rank],
            "postcode": f"{area}{district} {rng.randrange(10)}{''.join(rng.choices('abdefghjlnpq', k=2))}",
        }

    def iter_people(self):
        rng = self.rng
        while True:
            family, name_ranks = {"surname": self.surnames.sample_word(rng), **self.sample_address()}, []
            for _ in range(rng.choice((1, 1, 1, 2, 2, 3))):
                rank = name_ranks[0] if name_ranks and rng.random() < 0.03 else self.first_names.sample_rank(rng)
                name_ranks.append(rank)
                yield family | {
                    "first_name": self.first_names.words[rank],
                    "dob": str(date(1930, 1, 1) + timedelta(rng.randrange(80 * 365))),
                    "gender": "mf"[rank % 2],
                    "occupation": self.occupations.sample_word(rng),
                }

    def sample_record(self, person):
        """Return the values of `person` in the order of `COLUMNS`, with random errors."""
        rng, record = self.rng, dict(person)
        if rng.random() < 0.08:
            record |= self.sample_address()
        if rng.random() < 0.03:
            record["surname"] = self.surnames.sample_word(rng)
        if rng.random() < 0.1:
            record["first_name"] = record["first_name"][: rng.choice((1, 3, 4))]
        if rng.random() < 0.02:
            record["first_name"], record["surname"] = record["surname"], record["first_name"]
        if rng.random() < 0.03:
            year, month, day = record["dob"].split("-")
            record["dob"] = rng.choice((f"{year}-{day}-{month}", f"{year}-01-01"))
        if rng.random() < 0.3:
            record["street"] = record["street"].replace(" street", " st").replace(" road", " rd")
        for column in COLUMNS:
            if rng.random() < MISSING_RATES.get(column, DEFAULT_MISSING_RATE):
                record[column] = ""
            elif rng.random() < TYPO_RATES.get(column, 0):
                record[column] = add_typo(record[column], rng, keep_length=column == "dob")
        return [record[column] for column in COLUMNS]


def add_typo(text, rng, keep_length):
    """Apply one substitution or, unless `keep_length`, one deletion, insertion or transposition."""
    index = rng.choice([index for index, character in enumerate(text) if character.isalnum()])
    typo = rng.choice(string.digits if text[index].isdigit() else string.ascii_lowercase)
    current, following = text[index], text[index + 1 : index + 2]
    edits = [typo + following]
    if not keep_length:
        edits += [following, current + typo + following, following + current]
    return (text[:index] + rng.choice(edits) + text[index + 2 :]).strip()


def write_people(output_directory: Path, record_count: int, seed: int) -> None:
    generator, records = PersonGenerator(seed), []
    for person_index, person in enumerate(generator.iter_people()):
        cluster_size = generator.rng.choices(list(CLUSTER_SIZE_WEIGHTS), list(CLUSTER_SIZE_WEIGHTS.values()))[0]
        cluster_size = min(cluster_size, record_count - len(records))
        records += [(person_index, generator.sample_record(person)) for _ in range(cluster_size)]
        if len(records) == record_count:
            break
    generator.rng.shuffle(records)
    ids_by_person = {}
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / "records.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *COLUMNS])
        for row_index, (person_index, record) in enumerate(records):
            writer.writerow([f"r{row_index:08}", *record])
            ids_by_person.setdefault(person_index, []).append(f"r{row_index:08}")
    with (output_directory / "matches.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["left_id", "right_id"])
        writer.writerows(pair for ids in ids_by_person.values() for pair in itertools.combinations(ids, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_people(arguments.output_directory, arguments.records, arguments.seed)
