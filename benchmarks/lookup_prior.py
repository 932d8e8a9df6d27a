"""Fit the default coefficients of the look-up model to the train halves of the register tasks, and print them.

python benchmarks/lookup_prior.py SHARED

Each result is presented in several ways, so that the model also suits services that return less, and registers that
lack a record's entity. Bounds keep every coefficient's sign plausible.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import read_split
from rapidfuzz import fuzz, process, utils
from scipy.optimize import minimize

from frugalink.attributes.name_matching import NameMatcher
from frugalink.connectors.lookup import Entry
from frugalink.engine.sources.lookup.entry_features import COEFFICIENTS, compute_entry_features
from frugalink.engine.sources.lookup.entry_model import compute_entry_probability

TASKS = "drugs", "ror", "companies"
VIEW_WEIGHTS = {"as served": 1.0, "names only": 0.25, "with details": 0.4, "entity absent": 0.12, "edit distance": 0.15}
EDIT_DISTANCE_COUNT, L2_PENALTY = 200, 0.0005
# The tasks have one column and one way to set the flag, so they say little about these.
BOUNDS = {"is_flagged": (0.7, None), "is_other_flagged": (None, -0.5), "field_agreement": (0.5, None)}
BOUNDS |= {"has_field_conflict": (-1.0, -1.0), "is_opaque_and_alone": (3.0, None)}
UNSIGNED = "constant", "length", "length_log_rank", "length_similarity", "is_opaque"


def iter_views(server, name, true_name, all_names):
    """Yield each presentation of the result for `name`. `all_names` is None to skip the slow one."""
    served = [
        Entry(item["id"], item["name"], item["score"], (), {"description": item["description"]}, item["match"])
        for item in server.search_entries(name)
    ]
    yield "as served", served
    yield "names only", [Entry(entry.id, entry.name) for entry in served]
    yield "entity absent", [entry for entry in served if entry.name != true_name]
    detailed = []
    for entry in served:
        stored = server.entries[entry.id]
        fields = {key: stored[key] for key in ("city", "country") if stored.get(key)}
        detailed.append(replace(entry, aliases=tuple(stored["aliases"]), fields=fields, is_match=None))
    yield "with details", detailed
    if all_names:
        nearest = process.extract(name, all_names, scorer=fuzz.ratio, processor=utils.default_process)
        yield "edit distance", [Entry(str(index), other, score) for other, score, index in nearest]


def build_examples(task):
    """Return, by view: the features, the record and the label of each entry, and the number of records."""
    from register_server import RegisterServer

    server, (datasets, labels) = RegisterServer(task / "register.jsonl.gz"), read_split(task / "train")
    names = [*table.columns["name"] for table in datasets.tables]
    matcher, all_names = NameMatcher(names), [entry["name"] for entry in server.entries.values()]
    results = {view: [] for view in VIEW_WEIGHTS}
    for index, (left, right) in enumerate(zip(labels.matches.left, labels.matches.right, strict=True)):
        for view, entries in iter_views(server, names[left], names[right], index < EDIT_DISTANCE_COUNT and all_names):
            is_correct = np.array([entry.name == names[right] for entry in entries], float)
            features = compute_entry_features(matcher, names[left], [], entries)
            results[view].append((features, np.full(len(entries), index), is_correct / max(is_correct.sum(), 1)))
    return {view: (*map(np.concatenate, zip(*rows, strict=True)), len(rows)) for view, rows in results.items()}


def fit_coefficients(examples):
    def compute_loss(coefficients):
        loss, gradient = L2_PENALTY * coefficients @ coefficients / 2, L2_PENALTY * coefficients
        for view, (features, groups, labels, count) in (*by_view.items() for by_view in examples):
            log_odds, weight = features @ coefficients, VIEW_WEIGHTS[view] / count
            loss += weight * (np.log1p(np.bincount(groups, np.exp(log_odds))).sum() - labels @ log_odds)
            gradient += weight * features.T @ (compute_entry_probability(groups, log_odds) - labels)
        return loss, gradient

    def get_bounds(name):
        is_negative = name.endswith("deficit") or name == "log_rank"
        return BOUNDS.get(name) or ((None, None) if name in UNSIGNED else (None, 0) if is_negative else (0, None))

    return minimize(compute_loss, np.zeros(len(COEFFICIENTS)), jac=True, bounds=list(map(get_bounds, COEFFICIENTS))).x


def compute_f1(coefficients, features, groups, labels, count):
    is_linked = compute_entry_probability(groups, features @ coefficients) > 0.5
    return 2 * np.count_nonzero(labels[is_linked]) / (is_linked.sum() + count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    shared_directory = parser.parse_args().shared
    sys.path.insert(0, str(shared_directory / "tools"))
    examples = {task: build_examples(shared_directory / "data" / task) for task in TASKS}
    coefficients = fit_coefficients(examples.values()).round(1) + 0.0
    print(*(f"    {name}={value}," for name, value in zip(COEFFICIENTS, coefficients, strict=True)), sep="\n")
    for task, by_view in examples.items():
        held_out = fit_coefficients([others for name, others in examples.items() if name != task])
        scores = (compute_f1(values, *by_view["as served"]) for values in (coefficients, held_out))
        print("{}: F1 {:.3f}, and {:.3f} if fitted to the other tasks only".format(task, *scores))
