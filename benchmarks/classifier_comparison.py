"""The comparison of Chen, Borthwick and Carvalho, repeated on frugalink's attributes.

python benchmarks/classifier_comparison.py SHARED [--tasks abt-buy ...] [--pairs 20000]

Each classifier is trained on the candidate pairs of a task's train split and evaluated on those of its test split,
without cardinality constraints. Recall is relative to the matches among the candidates. As in the paper, boosting
runs 200 rounds, the cost ratio is 4, and there are at most about 20,000 training pairs.
"""

import argparse
import time
from pathlib import Path

import lightgbm
import numpy as np
from datasets import read_split
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import precision_recall_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from frugalink import classifiers
from frugalink.classifiers.estimator import ADTreeClassifier
from frugalink.engine.matcher import CandidateSet
from frugalink.records.fields import infer_fields

TASKS = ["abt-buy", "amazon-google", "dblp-acm", "febrl4", "historical-50k"]
ROUNDS, COST_RATIO = 200, 4
PRECISIONS = np.linspace(0.985, 1, 16)


def load_split(directory, max_pairs, fields=None):
    """Return the comparator, and the vectors, labels and left record indices of at most `max_pairs` candidates."""
    datasets, labels = read_split(directory)
    candidates = CandidateSet.from_datasets(datasets, fields or infer_fields(datasets))
    pairs = candidates.pairs[np.sort(np.random.default_rng(0).permutation(len(candidates.pairs))[:max_pairs])]
    is_match = labels.get_labels(pairs) == 1
    # scikit-learn's estimators reject infinite values.
    values = candidates.comparator.compute_vectors(pairs).clip(-1e9, 1e9)
    return candidates.comparator, values, is_match, pairs.left


def make_trainers(comparator, groups):
    """Map each classifier name to a function that takes training data and returns a scoring function."""

    def wrap_estimator(model):
        def train_classifier(values, is_match):
            model.fit(values, is_match)
            return getattr(model, "decision_function", lambda test_values: model.predict_proba(test_values)[:, 1])

        return train_classifier

    def make_reference_trainer(boosting, cost_ratio):
        options = {"max_bins": 64, "rounds": ROUNDS, "categorical_features": list(comparator.categories)}
        return wrap_estimator(ADTreeClassifier.published(boosting=boosting, cost_ratio=cost_ratio, **options))

    def make_frugalink_trainer(kind, cost_ratio=1):
        options = {"attributes": comparator.attribute_names, "categories": comparator.categories, "groups": groups}
        return lambda *training_data: (
            classifiers.fit(kind, *training_data, cost_ratio=cost_ratio, **options).classifier.log_odds
        )

    def make_imputing_trainer(*steps):
        return wrap_estimator(make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), *steps))

    def train_lightgbm(values, is_match):
        options = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.8, "lambda_l2": 1}
        booster = lightgbm.train(options | {"num_threads": 1, "verbose": -1}, lightgbm.Dataset(values, is_match), 300)
        return lambda test_values: booster.predict(test_values, raw_score=True, num_threads=1)

    small_tree = DecisionTreeClassifier(max_depth=3, max_features="sqrt")
    return {
        "ADTree": make_reference_trainer("exponential", 1),
        "CS-ADTree, cost applied once": make_reference_trainer("exponential", COST_RATIO),
        "CS-ADTree, AdaC1": make_reference_trainer("adac1", COST_RATIO),
        "CS-ADTree, AdaC2 (the paper's)": make_reference_trainer("adac2", COST_RATIO),
        "CS-ADTree, AdaC3": make_reference_trainer("adac3", COST_RATIO),
        "frugalink's ADTree": make_frugalink_trainer("adtree"),
        f"frugalink's ADTree, cost {COST_RATIO}": make_frugalink_trainer("adtree", COST_RATIO),
        "Decision tree": wrap_estimator(DecisionTreeClassifier(min_samples_leaf=10, random_state=0)),
        "Boosted trees, AdaBoost": make_imputing_trainer(
            AdaBoostClassifier(small_tree, n_estimators=ROUNDS, random_state=0)
        ),
        "Boosted trees, LightGBM": train_lightgbm,
        "frugalink's linear SVM": make_frugalink_trainer("svm"),
        "Gaussian SVM": make_imputing_trainer(MinMaxScaler(), SVC()),
    }


def compute_metrics(scores, is_match):
    precision, recall, _ = precision_recall_curve(is_match, scores)
    best_f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    return best_f1, np.mean([recall[precision >= min_precision].max() for min_precision in PRECISIONS])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument(
        "--pairs", type=int, default=20_000, help="the maximum training pair count; the test set is twice that"
    )
    options = parser.parse_args()
    metrics = {}
    for task in options.tasks:
        directory = options.shared / "data" / task
        comparator, values, is_match, groups = load_split(directory / "train", options.pairs)
        _, test_values, test_is_match, _ = load_split(directory / "test", 2 * options.pairs, comparator.settings.fields)
        print(f"{task}: {len(values):,} x {values.shape[1]}, {is_match.sum():,} matches", flush=True)
        for name, train_classifier in make_trainers(comparator, groups).items():
            with threadpool_limits(1):
                start = time.process_time()
                score_rows = train_classifier(values, is_match)
                seconds = time.process_time() - start
                metrics.setdefault(name, []).append((*compute_metrics(score_rows(test_values), test_is_match), seconds))

    print("\nBest F1 / mean recall at precisions 0.985 to 1\n")
    print("| classifier |", " | ".join(options.tasks), "| mean | seconds to train |")
    print("| --- " * (len(options.tasks) + 3) + "|")
    for name, rows in metrics.items():
        mean = np.mean(rows, axis=0)
        cells = [f"{f1:.3f} / {recall:.3f}" for f1, recall, _ in [*rows, mean]]
        print(f"| {name} |", " | ".join(cells), f"| {mean[2]:.1f} |")


if __name__ == "__main__":
    main()
