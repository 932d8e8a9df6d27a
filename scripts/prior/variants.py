"""Variants of a labelled task, with other sizes, match rates, columns and task types."""

import numpy as np
import polars as pl

from frugalink.records.connected_components import find_connected_components
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table

MAX_RECORD_COUNTS = (150, 400, 800, 1500)


def read_task(directory):
    """Return the one or two data frames in `directory`. Their column `entity` is the ground truth."""
    file_names = ["records.csv"] if (directory / "records.csv").exists() else ["left.csv", "right.csv"]
    datasets = Datasets(tuple(read_table(directory / name) for name in file_names))
    entities = find_connected_components(len(datasets), read_labels(directory / "matches.csv", datasets).matches)
    by_table = np.split(entities.astype(np.int64), [len(datasets.left)])
    return [table.columns.with_columns(entity=column) for table, column in zip(datasets.tables, by_table, strict=False)]


def create_variant(frames, seed):
    rng = np.random.default_rng(seed)
    frames = [frame.sample(fraction=1, shuffle=True, seed=seed) for frame in frames]
    frames = _change_columns(rng, _change_task_type(rng, frames))
    frames = _remove_matches(rng, frames, rng.choice([0, 0, 0, 0.3, 0.6, 0.9]))
    rate = rng.choice(MAX_RECORD_COUNTS) / sum(map(len, frames))
    is_sampled = _draw_entity_mask(rng, frames, rate)
    frames = [frame.filter(is_sampled[frame["entity"]]) for frame in frames]
    if len(frames) == 2 and min(map(len, frames)) > 150 and rng.random() < 0.3:  # A look-up in a reference list.
        side = rng.integers(2)
        frames[side] = frames[side].head(len(frames[side]) // rng.integers(3, 8))
    return frames


def _draw_entity_mask(rng, frames, rate):
    return rng.random(max(frame["entity"].max() or 0 for frame in frames) + 1) < rate


def _change_task_type(rng, frames):
    if len(frames) == 2:
        columns = [name for name in frames[0].columns if name in frames[1].columns]
        return [pl.concat(frame.select(columns) for frame in frames)] if rng.random() < 0.25 else frames
    if rng.random() < 0.6:
        return frames
    rank = pl.int_range(pl.len()).over("entity")
    is_left = (rank == 0) & ((pl.len().over("entity") > 1) | (pl.col("entity") % 2 == 0))
    return [frames[0].filter(is_left), frames[0].filter(~is_left & (rank <= int(rng.choice([1, 1, 3, 20]))))]


def _change_columns(rng, frames):
    """Drop or merge columns, or move values into the column with the most distinct text."""
    names = [name for name in frames[0].columns if name != "entity" and name in frames[-1].columns]
    if len(names) < 3:
        return frames
    lengths = {name: frames[0][name].unique().str.slice(0, 40).str.len_chars().sum() for name in names}
    main = next(name for name in names if lengths[name] > 0.6 * max(lengths.values()))
    others = [name for name in names if name != main]
    change = rng.choice(["none", "none", "drop", "drop", "merge", "move"])
    if change == "drop":
        dropped = rng.choice(others, rng.integers(1, len(others) // 2 + 2), replace=False).tolist()
        return [frame.drop(dropped) for frame in frames]
    if change == "merge":
        text = pl.concat_str(names, separator=" ", ignore_nulls=True)
        return [frame.select("entity", text=text) for frame in frames]
    if change == "move":
        for name in others:
            masks = [pl.Series(rng.random(len(frame)) < 0.4) for frame in frames]
            joined = pl.concat_str(main, name, separator=" ", ignore_nulls=True)
            frames = [
                frame.with_columns(
                    pl.when(mask).then(joined).otherwise(main).alias(main), pl.when(~mask).then(name).alias(name)
                )
                for frame, mask in zip(frames, masks, strict=True)
            ]
    return frames


def _remove_matches(rng, frames, rate):
    """Reduce a fraction `rate` of the entities to one record, or to their records in one dataset."""
    is_reduced = _draw_entity_mask(rng, frames, rate)
    if len(frames) == 1:
        return [frames[0].filter(pl.Series(~is_reduced[frames[0]["entity"]]) | pl.col("entity").is_first_distinct())]
    sides = rng.integers(2, size=len(is_reduced))
    return [frame.filter(~(is_reduced & (sides == side))[frame["entity"]]) for side, frame in enumerate(frames)]
