"""Training tasks: the train halves of labelled datasets, variants of them, and simulated data."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from families import FAMILIES
from simulation import is_tidy, simulate_task
from variants import create_variant, read_task

from frugalink.engine.inference.distinct_records import DistinctRecords
from frugalink.engine.learning.prior.pair_sample import PairSample
from frugalink.engine.matcher import CandidateSet
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_fields
from frugalink.records.table import Table

SIMULATED = "simulated"
VARIANT_COUNT, SIMULATED_TASK_COUNT = 7, 800
MAX_RECORD_COUNT = 12_000


@dataclass(eq=False)
class Task:
    name: str
    family: str
    is_original: bool
    records: DistinctRecords
    entities: np.ndarray  # The ground truth of `records.source`.
    sample: PairSample

    @property
    def is_tidy(self):
        return self.family == SIMULATED and is_tidy(int(self.name))

    @cached_property
    def labels(self):
        entities = self.entities[self.records.source_indices]
        return entities[self.sample.pairs.left] == entities[self.sample.pairs.right]


def build_real_tasks(data_directory, family, name):
    frames = read_task(data_directory / name / "train")
    stride = sum(map(len, frames)) // MAX_RECORD_COUNT + 1
    original = build_task(name, family, [frame.filter(pl.col("entity") % stride == 0) for frame in frames], True)
    seeds = (zlib.crc32(f"{name}.{index}".encode()) for index in range(VARIANT_COUNT))
    return [original, *(build_task(name, family, create_variant(frames, seed)) for seed in seeds)]


def build_tasks(data_directory):
    tasks = [*build_real_tasks(data_directory, family, name) for family, names in FAMILIES.items() for name in names]
    tasks += [build_task(str(seed), SIMULATED, simulate_task(seed)) for seed in range(SIMULATED_TASK_COUNT)]
    return list(filter(None, tasks))


def build_task(name, family, frames, is_original=False):
    """Return None if `frames` have nothing to compare."""
    datasets = Datasets(
        tuple(
            Table(name, pl.int_range(len(frame), eager=True).cast(pl.String), frame.drop("entity")) for frame in frames
        )
    )
    try:
        fields = infer_fields(datasets)
    except InputError:
        return None
    records = DistinctRecords.from_datasets(datasets, fields)
    candidates = CandidateSet.from_datasets(records.datasets, fields)
    if not len(candidates.pairs):
        return None
    entities = np.concatenate([frame["entity"].to_numpy() for frame in frames])
    return Task(name, family, is_original, records, entities, PairSample.from_candidates(candidates))
