import random

import pytest

from benchmarks.synthetic_people import write_people
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """A training and a test split of synthetic people to deduplicate, each as (datasets, labels)."""
    splits = []
    for seed in (1, 2):
        write_people(directory := tmp_path_factory.mktemp("people"), 1500, seed)
        datasets = Datasets((read_table(directory / "records.csv"),))
        splits.append((datasets, read_labels(directory / "matches.csv", datasets)))
    return splits


@pytest.fixture(scope="session")
def products():
    """A training and a test split of catalogues to link. "upgrade" marks another product, and "sale" does not."""
    splits = []
    for seed in (1, 2):
        rng, left, right, matches = random.Random(seed), [], [], []
        for index in range(150):
            company, *words = ("".join(rng.choices("abcdefghiklmnoprstu", k=6)) for _ in range(5))
            for edition in ("", " upgrade")[: 1 + index % 2]:
                price, record_id = rng.randint(20, 30), f"{index}{edition}"
                left.append({"id": record_id, "title": " ".join(words) + edition, "company": company, "price": price})
                title = " ".join(rng.sample(words, 4)) + edition + rng.choice(["", " sale"])
                if rng.random() < 0.8:
                    right.append({"id": record_id, "title": title, "company": f"{company} Ltd", "price": price - 1})
                    matches.append((record_id, record_id))
        datasets = Datasets((read_table(left), read_table(right, "the right dataset")))
        splits.append((datasets, read_labels(matches, datasets)))
    return splits
