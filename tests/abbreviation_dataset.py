"""The abbreviations of the demo, split into a training task and a test task."""

import csv
import random
from importlib.resources import files

ALIASES_PATH = files("frugalink") / "demo/abbreviations.csv"
with ALIASES_PATH.open(encoding="utf-8") as file:
    ALIASES = [(row["short"], row["long"]) for row in csv.DictReader(file)]
TRAINING_ALIASES, TEST_ALIASES = ALIASES[0::2], ALIASES[1::2]
SHUFFLED_ALIASES = ALIASES.copy()  # Any slice of it is a representative sample.
random.Random(0).shuffle(SHUFFLED_ALIASES)


def make_datasets(aliases):
    """Return the left and right records, each sorted by name, with the names as ids."""
    return [[{"id": name, "name": name} for name in sorted(names)] for names in zip(*aliases, strict=True)]


def get_links(result):
    return set(result.links.select("left_id", "right_id").rows())


def compute_f1(result, ground_truth=TEST_ALIASES):
    links = get_links(result)
    return 2 * len(links & set(ground_truth)) / (len(links) + len(ground_truth))
