"""Simulated tasks of every shape: from four records to thousands, and from no duplicates to mostly duplicates."""

import random

import polars as pl
from domains import Acronyms, Addresses, Headings, Mentions, Offers, Organisations, People, Products, Works
from vocabulary import create_sampler

DOMAIN_WEIGHTS = {
    People: 26, Organisations: 26, Works: 13, Offers: 11, Headings: 12, Products: 9, Addresses: 5, Acronyms: 5,
    Mentions: 5,
}  # fmt: skip
ENTITY_COUNTS = (4, 10, 30, 60, 100, 100, 150, 150, 250, 400, 900)


TIDY_DOMAINS = (Organisations, Organisations, Organisations, People, Products, Addresses)


def is_tidy(seed):
    """Return whether the task of `seed` is a tidy spreadsheet, whose only difficulty is its hard non-matches."""
    return seed % 5 == 0


def simulate_task(seed):
    """Return one or two data frames. Their column `entity` is the ground truth."""
    rng = random.Random(seed)
    entity_count, domain_type = rng.choice(ENTITY_COUNTS), rng.choices([*DOMAIN_WEIGHTS], DOMAIN_WEIGHTS.values())[0]
    noise = rng.choice([0.5, 1, 1.5, 2] if domain_type.is_reworded else [0.2, 0.4, 0.7, 1, 1, 1.5, 2])
    sibling_rate = rng.choice([0, 0, 0.04, 0.08, 0.12, 0.2, 0.4])
    match_rate = rng.choice([0.3, 0.5, 0.7, 0.85, 0.95, 1, *([] if domain_type.is_reworded else [0, 0.04, 0.2, 0.7])])
    if is_tidy(seed):
        entity_count, domain_type = rng.choice([50, 80, 120, 250]), rng.choice(TIDY_DOMAINS)
        noise, sibling_rate, match_rate = rng.uniform(0.2, 0.8), rng.uniform(0.05, 0.2), rng.uniform(0.4, 0.9)
    domain = domain_type(rng, entity_count, noise)
    entities, sibling_pairs = _create_entities(rng, domain, entity_count, sibling_rate)
    is_deduplication = rng.random() < {Acronyms: 0, Mentions: 0.8, Headings: 0.15, Offers: 0.25}.get(domain_type, 0.42)
    if is_deduplication:
        counts = [_draw_cluster_sizes(rng, len(entities), match_rate, has_large_clusters=domain_type is Mentions)]
    else:
        is_hard = is_tidy(seed) or (not domain.is_reworded and rng.random() < 0.3)
        counts = _draw_link_counts(rng, len(entities), match_rate, sibling_pairs if is_hard else [])
    is_first_clean, schema = rng.random() < 0.6, dict.fromkeys(domain.columns, pl.String) | {"entity": pl.Int64}
    corrupt_row, frames = _create_row_corruption(rng, domain), []
    for side, side_counts in enumerate(counts):
        rows = []
        for entity_index, count in enumerate(side_counts):
            for copy_index in range(count):
                domain.source = copy_index % 5 if is_deduplication else side
                domain.noise = 0 if is_first_clean and not domain.source else noise
                rows.append(corrupt_row(domain.create_record(entities[entity_index])) | {"entity": entity_index})
        frames.append(pl.DataFrame(rows, schema))
    return _add_nuisance_columns(rng, frames) if len(domain.columns) > 1 and rng.random() < 0.25 else frames


def _create_row_corruption(rng, domain):
    """Return a function that applies the errors that any column may have: missing, mistyped and wrong values."""
    columns, is_dirty = domain.columns, len(domain.columns) > 3 and rng.random() < 0.6
    missing_rates = {name: rng.choice([0, 0, 0, 0.05, 0.2, 0.6]) for name in columns[1:]} | {"last_name": 0.01}
    edit_rate, error_rate = (is_dirty * rng.choice(rates) for rates in ([0.05, 0.2, 0.3], [0, 0.01, 0.05]))

    def corrupt_value(name, value):
        if not value or rng.random() < missing_rates.get(name, 0):
            return None
        if domain.noise and rng.random() < edit_rate:
            index = rng.randrange(len(value))
            return value[:index] + rng.choice(["", "", " ", rng.choice(value)]) + value[index + 1 :]
        if domain.noise and "name" not in name and name != "title" and rng.random() < error_rate:
            return str(domain.create_record(domain.create_entity())[name]) or None
        return value

    return lambda record: {name: corrupt_value(name, str(record[name])) for name in columns}


def _add_nuisance_columns(rng, frames):
    """Add columns of mostly missing values, or of values that say little about the entity."""
    for column_index in range(rng.choice([1, 1, 2, 4, 10])):
        draw_word = create_sampler(rng, rng.choice([4, 10, 50, 1000]))
        word_count, fill_rate, consistency = rng.randint(1, 3), rng.choice([0.05, 0.2, 0.5, 1]), rng.random() ** 2
        values_by_entity = {}
        for index, frame in enumerate(frames):
            column = []
            for entity in frame["entity"]:
                value = " ".join(draw_word() for _ in range(word_count))
                value = values_by_entity.setdefault(entity, value) if rng.random() < consistency else value
                column.append(value if rng.random() < fill_rate else None)
            frames[index] = frame.with_columns(pl.Series(f"note {column_index}", column, pl.String))
    return frames


def _create_entities(rng, domain, count, sibling_rate):
    """Return entities with distinct noise-free records, and the index pairs of those that are hard non-matches."""
    entities, sibling_pairs = [], []
    domain.noise, domain.source, seen_records = 0, 1, set()
    for _ in range(count):
        index = rng.randrange(len(entities)) if entities and rng.random() < sibling_rate else None
        entity = domain.create_entity() if index is None else domain.create_sibling(entities[index])
        record = domain.create_record(entity)
        if (values := tuple(record[name] for name in domain.columns)) not in seen_records:
            seen_records.add(values)
            sibling_pairs += [] if index is None else [(index, len(entities))]
            entities.append(entity)
    return entities, sibling_pairs


def _draw_cluster_sizes(rng, entity_count, match_rate, has_large_clusters):
    mean_extra_count = rng.choice([2, 5] if has_large_clusters else [0.2, 0.2, 1, 2, 4])
    match_rate *= rng.choice([0.4, 1])
    sizes = [
        2 + int(rng.expovariate(1 / mean_extra_count)) if rng.random() < match_rate else 1 for _ in range(entity_count)
    ]
    if has_large_clusters or rng.random() < 0.2:
        sizes[0] = rng.randint(15, 60)
    return sizes


def _draw_link_counts(rng, entity_count, match_rate, sibling_pairs):
    """Return the number of left and of right records of each entity."""
    is_lookup, repeat_rate = rng.random() < 0.3, rng.choice([0, 0, 0, 0.06, 0.06, 0.4, 1])
    query_rate = rng.choice([0.1, 0.2, 0.4]) if is_lookup and entity_count > 50 else 1
    left_repeat_rate, counts = repeat_rate * (rng.random() < 0.2), []
    for _ in range(entity_count):
        left_count, right_count = (
            1 + (rng.random() < rate) * rng.randint(1, 3) for rate in (left_repeat_rate, repeat_rate)
        )
        if rng.random() > query_rate:
            counts.append((left_count, 0))
        elif rng.random() < match_rate:
            counts.append((left_count, right_count))
        else:
            counts.append((0, right_count) if is_lookup or rng.random() < 0.5 else (left_count, 0))
    for left, right in sibling_pairs[: entity_count // 10]:  # The hardest non-matches have no better candidate.
        counts[left], counts[right] = (1, 0), (0, 1)
    return list(zip(*counts, strict=True))
