"""Simulated firms, some of which trade under a name that only a simulated register knows."""

import random
from dataclasses import dataclass, field

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
TRADES = ["Bakery", "Timber", "Motors", "Textiles", "Foundry", "Logistics"]


@dataclass
class Firms:
    """`suppliers` are the left records, `firms` the right ones. The register also has firms that are in neither."""

    suppliers: list
    firms: list
    matches: set
    entries: list
    calls: list = field(default_factory=list)

    def look_up(self, record):
        self.calls.append(record["name"])
        words = set(record["name"].lower().split())

        def compute_score(entry):
            return max(len(words & set(name.lower().split())) for name in (entry["name"], *entry["aliases"]))

        ranked = sorted(self.entries, key=compute_score, reverse=True)[:3]
        return [{**entry, "score": compute_score(entry)} for entry in ranked if compute_score(entry)]

    def compute_f1(self, result):
        links = set(result.links.select("left_id", "right_id").rows())
        return 2 * len(links & self.matches) / (len(links) + len(self.matches))


def generate_firms(count=150, seed=0):
    """A third of the suppliers use a former name, and a tenth are not registered."""
    rng, firms = random.Random(seed), Firms([], [], set(), [])

    def create_name():
        return " ".join([*("".join(rng.sample(SYLLABLES, 3)).title() for _ in range(2)), rng.choice(TRADES)])

    for index in range(3 * count):
        name, former_name = create_name(), create_name()
        firms.entries.append(
            {"id": f"F{index}", "name": f"{name} Ltd", "aliases": [former_name], "city": f"Town {index % 7}"}
        )
        if index < 1.2 * count:
            firms.firms.append({"id": f"F{index}", "name": f"{name} Ltd"})
        if index < count:
            is_registered = index % 10 != 9
            used_name = create_name() if not is_registered else former_name if index % 3 == 0 else name
            firms.suppliers.append({"id": f"S{index}", "name": used_name})
            if is_registered:
                firms.matches.add((f"S{index}", f"F{index}"))
    rng.shuffle(firms.firms)
    return firms
