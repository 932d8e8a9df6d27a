"""Synthetic tables of people with known entity ids, and helpers that evaluate a training result."""

import numpy as np

from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.learning import train_unsupervised
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_fields
from frugalink.records.reader import read_table


def _generate_word(rng):
    return "".join(rng.choice(list("bdfgklmnprstvz")) + rng.choice(list("aeiou")) for _ in range(3))


def generate_people(*entity_ids, seed=0):
    """Return one table for each sequence of entity ids. A fifth of the values have a typo, and some are missing."""
    rng = np.random.default_rng(seed)
    first_names, towns = ([_generate_word(rng) for _ in range(count)] for count in (60, 25))
    entities = {
        entity_id: {
            "first_name": str(rng.choice(first_names)),
            "surname": _generate_word(rng),
            "town": str(rng.choice(towns)),
            "street": f"{rng.integers(1, 99)} {_generate_word(rng)} road",
            "member": f"M{rng.integers(10**6, 10**7)}",
        }
        for entity_id in np.unique(np.concatenate(entity_ids))
    }

    def add_noise(text):
        draw, index = rng.random(), rng.integers(len(text))
        return None if draw < 0.05 else text[:index] + text[index + 1 :] if draw < 0.25 else text

    return [
        read_table([{name: add_noise(value) for name, value in entities[entity_id].items()} for entity_id in ids])
        for ids in entity_ids
    ]


def run_training(*tables, **options):
    datasets = Datasets(tables)
    return train_unsupervised(datasets, fields=infer_fields(datasets), **options)


def predict_matches(training):
    """Return the links or, in deduplication, the pairs within clusters."""
    datasets = training.scorer.records.source
    problem = LinkageProblem(
        datasets,
        training.matcher.fields,
        training.scorer,
        training.pairs,
        training.log_odds,
        training.cardinality_model,
    )
    return create_resolver(problem, problem.compute_field_posterior(), 0.0).linked_pairs


def compute_f1(pairs, *entity_ids):
    """`entity_ids` holds the entity id of each record, in one sequence for each table."""
    is_match = np.equal.outer(entity_ids[0], entity_ids[-1])
    match_count = np.triu(is_match, 1).sum() if len(entity_ids) == 1 else is_match.sum()
    entities = np.concatenate(entity_ids)
    return 2 * (entities[pairs.left] == entities[pairs.right]).sum() / (len(pairs) + match_count)
