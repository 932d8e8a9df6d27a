"""Helpers for the examples: simulated suppliers and registered firms."""

import random

TRADES = ["Bakery", "Timber", "Motors", "Textiles", "Foundry", "Logistics"]
SYLLABLES = ["al", "ber", "cor", "dun", "el", "fen", "gar", "hol", "kin", "mor", "ros", "wick"]
OWNER_BY_SUPPLIER: dict[str, str] = {}  # The name of the firm that trades under each supplier name.


def generate_suppliers(supplier_count: int, seed: int) -> tuple[list[dict], list[dict], list[tuple[str, str]]]:
    """Return suppliers, firms and their matches.

    Each brand has two firms, in different regions. A third of the supplier names omit the region.
    """
    rng, suppliers, firms, matches = random.Random(seed), [], [], []
    for index in range(supplier_count):
        brand = f"{''.join(rng.sample(SYLLABLES, 4)).title()} {rng.choice(TRADES)}"
        owner, other_firm = (f"{brand} {region} Ltd" for region in rng.sample(["North", "South", "East", "West"], 2))
        supplier = brand if index % 3 == 0 else owner.removesuffix(" Ltd")
        OWNER_BY_SUPPLIER[supplier] = owner
        suppliers.append({"id": supplier, "name": supplier})
        firms += [{"id": name, "name": name} for name in sorted([owner, other_firm])]
        matches.append((supplier, owner))
    return suppliers, firms, matches


def count_correct_links(result, matches) -> int:
    return len(set(result.links.select("left_id", "right_id").rows()) & set(matches))
