"""Train the prior on the train halves of labelled datasets and on simulated data.

python scripts/prior/train.py DATA [--out FILE] [--without FAMILY] [--cache FILE]

DATA has a directory for each task in families.py. Retrain whenever an attribute or a feature changes.
"""

import argparse
import json
import pickle
from pathlib import Path

import numpy as np
from families import FAMILIES
from network_training import train_network
from tasks import SIMULATED, build_tasks

from frugalink.engine.learning.prior import model
from frugalink.engine.learning.prior.network import stack_features
from frugalink.engine.learning.prior.pair_features import MEAN_SIMILARITY
from frugalink.engine.learning.unsupervised import limit_blas_threads
from frugalink.log_odds import to_probability

PAIR_STEP_COUNT, FOLD_STEP_COUNT, CONTEXT_STEP_COUNT = 4000, 1500, 2500
TIDY_WEIGHT_FACTORS = 2.5, 6  # For matches and for non-matches.
DISTORTION_RATE, DISTORTION_MEAN, DISTORTION_STD = 0.45, -1.2, 1.3
# The weight and the maximum number of examples of a task.
ORIGINAL, VARIANT, SIMULATION = (4, 5000), (1, 800), (0.2, 400)


def fit_network(tasks, features, sampling_rates, step_count):
    """Train on a sample of each task's pairs. A task's total weight grows only slowly with its size."""
    names, rng, examples = sorted({*task_features for task_features in features}), np.random.default_rng(0), []
    for task, task_features, rates in zip(tasks, features, sampling_rates, strict=True):
        weight, max_count = SIMULATION if task.family == SIMULATED else ORIGINAL if task.is_original else VARIANT
        weight /= (task.labels.sum() + 0.1 * len(task.records.datasets) + 30) ** 0.85
        if task.is_tidy:  # Users trust these results most, and a false link there is the most visible error.
            weight *= np.where(task.labels, *TIDY_WEIGHT_FACTORS)
        rates = rates * min(1, max_count / max(rates.sum(), 1))
        rows = np.flatnonzero(rng.random(len(rates)) < rates)
        examples.append(
            (stack_features(task_features, names, rows), task.labels[rows], (weight / rates.clip(1e-9))[rows])
        )
    return train_network(names, *map(np.hstack, zip(*examples, strict=True)), step_count)


def fit_pair_network(tasks, features_by_task, step_count):
    features, sampling_rates = [features_by_task[task] for task in tasks], []
    for task, values in zip(tasks, features, strict=True):
        closeness = np.exp(8 * values[f"{MEAN_SIMILARITY}: greater lead"]).clip(0.03, 1)
        sampling_rates.append(np.where(task.labels, 1, (closeness + values[MEAN_SIMILARITY] ** 2) / 2))
    return fit_network(tasks, features, sampling_rates, step_count)


def distort_log_odds(rng, log_odds):
    """Imitate the miscalibration of the pair network on unfamiliar data, which mostly underrates matches."""
    shift = rng.normal(DISTORTION_MEAN, DISTORTION_STD)
    return log_odds + shift * to_probability(log_odds + 4) - rng.uniform(0, 0.5) * np.maximum(log_odds, 0)


@limit_blas_threads
def train_prior(tasks):
    """The context network must not overrate the pair network, so most of its inputs are scores of unseen families."""
    features_by_task, relative_by_task = {}, {}
    for task in tasks:
        pooled, relative_by_task[task] = model.compute_pair_features(task.sample)
        features_by_task[task] = pooled | relative_by_task[task]
    pair_network = fit_pair_network(tasks, features_by_task, PAIR_STEP_COUNT)
    families = sorted({task.family for task in tasks} - {SIMULATED})
    folds = [families[index::3] for index in range(3)]
    networks = {}
    for fold in folds:
        others = [task for task in tasks if task.family not in fold]
        networks |= dict.fromkeys(fold, fit_pair_network(others, features_by_task, FOLD_STEP_COUNT))

    scored_tasks = [(task, networks[task.family]) for task in tasks if task.family != SIMULATED]
    scored_tasks += [(task, pair_network) for task in tasks if task.is_original or task.family == SIMULATED]
    features, sampling_rates, rng = [], [], np.random.default_rng(0)
    for task, network in scored_tasks:
        log_odds = model.compute_pair_log_odds(network, features_by_task[task])
        if task.family == SIMULATED and not task.is_tidy and rng.random() < DISTORTION_RATE:
            log_odds = distort_log_odds(rng, log_odds)
        features.append(relative_by_task[task] | model.compute_context_features(task.sample, log_odds))
        rates = np.where(task.labels, 1, (4 * to_probability(log_odds) ** 0.7).clip(0.02, 1))
        sampling_rates.append(rates * (log_odds > model.MIN_RESCORED_LOG_ODDS))
    context_tasks = [task for task, _ in scored_tasks]
    return model.Prior(pair_network, fit_network(context_tasks, features, sampling_rates, CONTEXT_STEP_COUNT))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path(model.__file__).with_name("weights.json"))
    parser.add_argument("--without", choices=FAMILIES, help="leave this family of tasks out")
    parser.add_argument("--cache", type=Path, help="a file that keeps the comparison vectors between runs")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        tasks = pickle.loads(options.cache.read_bytes())
    else:
        tasks = build_tasks(options.data)
        if options.cache:
            options.cache.write_bytes(pickle.dumps(tasks))
    prior = train_prior([task for task in tasks if task.family != options.without])
    options.out.write_text(json.dumps(prior.to_json(), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
