"""Active learning with the ground truth as the oracle, compared with training on all labels.

python benchmarks/active_learning.py SHARED [--answers 100] [--images docs/images]

Pairs are proposed from a task's training split, one at a time. F1 is measured on its test split.
"""

import argparse
import time
from pathlib import Path
from typing import get_args

import numpy as np
from datasets import compute_f1, read_split
from plotting import create_plot

from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.inference.belief_propagation import CardinalityModel, infer_cardinality
from frugalink.engine.learning import ActiveLearner, Strategy, train_matcher
from frugalink.engine.learning.fitting import apply_model
from frugalink.engine.model import Model
from frugalink.records.fields import infer_fields
from frugalink.records.table import Labels, Pairs


def measure_task(task, answer_count):
    """F1 from all labels, and for each strategy F1 by the number of answers."""
    datasets, ground_truth = read_split(task / "train")
    test_datasets, test_ground_truth = read_split(task / "test")
    fields = infer_fields(datasets)

    task_type = "dedupe" if datasets.is_deduplication else "link"

    def compute_test_f1(matcher, cardinality_model, collapses_duplicates=False):
        model = Model(
            task_type, matcher, cardinality_model, np.zeros((2, 2)), collapses_duplicates=collapses_duplicates
        )
        problem = apply_model(model, test_datasets, None).problem
        return compute_f1(
            create_resolver(problem, problem.compute_field_posterior(), 0.0).linked_pairs, test_ground_truth
        )

    supervised = train_matcher(datasets, ground_truth, fields=fields, classifier="adtree")
    cardinality = "many-to-many" if datasets.is_deduplication else infer_cardinality(ground_truth.matches)
    supervised_f1 = compute_test_f1(
        supervised.matcher, CardinalityModel.fit(supervised.pairs, supervised.log_odds, supervised.labels, cardinality)
    )
    print(f"{task.name}: F1 {supervised_f1:.3f} from all {ground_truth.is_match.sum():,} matches (target: within 0.02)")

    learner, curves = ActiveLearner(*datasets.tables, fields=fields), {}
    for strategy in get_args(Strategy):
        learner.strategy, keys, latencies, curve = strategy, [], [], {}
        for answered_count in range(answer_count + 1):
            pairs = Pairs.from_keys(np.array(keys, np.int64))
            labels = Labels(pairs, ground_truth.get_labels(pairs) == 1, is_complete=False)
            if answered_count in {answer_count * percent // 100 for percent in (0, 10, 25, 50, 75, 100)}:
                training = learner.training(labels)
                curve[answered_count] = compute_test_f1(training.matcher, training.cardinality_model, True)
            start = time.perf_counter()
            keys.extend(learner.propose(labels)[0].keys)
            latencies.append(time.perf_counter() - start)
        summary = "  ".join(f"{answered_count}: {score:.3f}" for answered_count, score in curve.items())
        print(f"  {strategy:10} {summary}   {np.median(latencies) * 1000:.0f} ms a question")
        curves[strategy] = curve
    return supervised_f1, curves


def plot_curves(results, path):
    with create_plot(path, len(results)) as panels:
        for axes, (task, (supervised_f1, curves)) in zip(panels, results.items(), strict=True):
            axes.axhline(supervised_f1, color="black", ls="--", lw=1, label="all labels")
            axes.axhspan(supervised_f1 - 0.02, supervised_f1, color="0.93", label="within 0.02")
            for strategy, curve in curves.items():
                axes.plot(list(curve), list(curve.values()), marker="o", markersize=4, label=strategy)
            axes.set(title=task, xlabel="Answers", ylabel="F1 on the test half")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+", default=["abt-buy", "historical-50k"])
    parser.add_argument("--answers", type=int, default=100)
    parser.add_argument("--images", type=Path, help="the output directory of the plot")
    options = parser.parse_args()
    results = {task: measure_task(options.shared / "data" / task, options.answers) for task in options.tasks}
    if options.images:
        plot_curves(results, options.images / "active-learning.png")


if __name__ == "__main__":
    main()
