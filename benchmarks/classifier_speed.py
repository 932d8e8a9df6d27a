"""Compare the ADTree's single-core speed with Weka, LightGBM and XGBoost, on simulated data.

python benchmarks/classifier_speed.py [--rows 11309 200000] [--rounds 200] [--weka-rounds 100]
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from frugalink.classifiers.estimator import ADTreeClassifier

WEKA = Path("/usr/share/java/weka.jar")
ATTRIBUTE_COUNT = 50


def simulate_pairs(row_count, seed):
    """Draw similarities with 10 main effects, 5 pairwise interactions and 10% missing values."""
    rng = np.random.default_rng(seed)
    values = rng.random((row_count, ATTRIBUTE_COUNT), dtype=np.float32)
    signal = (values[:, :10] - 0.5) @ np.linspace(8, 1, 10)
    signal += 4 * ((values[:, 10:15] > 0.6) & (values[:, 15:20] > 0.4)).sum(axis=1) - 6
    values[rng.random(values.shape) < 0.1] = np.nan
    return values, signal + rng.logistic(size=row_count) > 0


def measure_cpu_time(function, repeat_count=3):
    """Return the minimum CPU time of `repeat_count` calls of `function`, and its result."""
    seconds = []
    for _ in range(repeat_count):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def make_estimators(rounds):
    """Return estimators that each grow one tree on all rows for exactly `rounds` rounds."""
    return {
        "ADTree, default loss": ADTreeClassifier(rounds=rounds, early_stopping=False, max_rows=None),
        "ADTree, published loss": ADTreeClassifier.published(rounds=rounds, max_bins=64, nodes_searched=4),
    }


def compare_with_lightgbm(row_count, rounds, test_set):
    values, is_match = simulate_pairs(row_count, 0)
    options = {"objective": "binary", "num_leaves": 4, "num_threads": 1, "verbose": -1}
    baseline_seconds, booster = measure_cpu_time(
        lambda: lightgbm.train(options, lightgbm.Dataset(values, is_match), rounds)
    )
    print(f"\nTraining {row_count:,} x {ATTRIBUTE_COUNT}, {rounds} rounds (target: at most 3 times LightGBM's time)")
    print_result(
        "LightGBM, four leaves",
        baseline_seconds,
        roc_auc_score(test_set[1], booster.predict(test_set[0], num_threads=1)),
    )
    for name, tree in (make_estimators(rounds) | {"ADTree, cross-validated": ADTreeClassifier()}).items():
        seconds, _ = measure_cpu_time(lambda tree=tree: tree.fit(values, is_match))
        print_result(
            name, seconds, compute_auc(tree, test_set), f"{seconds / baseline_seconds:.2f} times LightGBM's time"
        )


def compare_with_weka(row_count, rounds, test_set):
    print(f"\nTraining {row_count:,} x {ATTRIBUTE_COUNT}, {rounds} rounds (target: 300 times Weka's speed)")
    if not WEKA.exists():
        print(f"  Skipped: there is no {WEKA}. Install Debian's weka.")
        return
    values, is_match = simulate_pairs(row_count, 0)
    baseline_seconds = measure_weka_time(values, is_match, rounds)
    print(f"  {'Weka':28}{baseline_seconds:9.3f} s")
    exact = {"ADTree, exactly as Weka": ADTreeClassifier.published(rounds=rounds)}
    for name, tree in (make_estimators(rounds) | exact).items():
        seconds, _ = measure_cpu_time(lambda tree=tree: tree.fit(values, is_match), 1 if name in exact else 3)
        print_result(
            name, seconds, compute_auc(tree, test_set), f"{baseline_seconds / seconds:,.0f} times Weka's speed"
        )


def measure_weka_time(values, is_match, rounds):
    """Return the training time that Weka reports, or its total CPU time if that is lower, as on a loaded machine."""
    lines = ["@relation pairs", *(f"@attribute x{index} numeric" for index in range(ATTRIBUTE_COUNT))]
    lines += ["@attribute match {0,1}", "@data"]
    lines += [",".join(map(str, row)).replace("nan", "?") for row in np.c_[values, is_match]]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "train.arff")
        path.write_text(re.sub(r"(?m)\.0$", "", "\n".join(lines)))
        command = ["java", "-cp", WEKA, "weka.classifiers.trees.ADTree", "-t", path, "-B", str(rounds)]
        report = subprocess.run([*command, "-E", "-3", "-no-cv"], capture_output=True, text=True, check=True)
    reported = float(re.search(r"Time taken to build model: ([\d.]+)", report.stdout)[1])
    return min(reported, os.times().children_user)


def compare_with_xgboost(rule_count, test_set):
    values, is_match = simulate_pairs(11_309, 0)
    options = {"objective": "binary:logistic", "max_depth": 1, "nthread": 1}
    stumps = xgboost.train(options, xgboost.DMatrix(values, is_match), rule_count)
    rounds = rule_count
    # A round that repeats a split condition adds no rule.
    while len((tree := make_estimators(rounds)["ADTree, default loss"].fit(values, is_match)).tree_.rules) < rule_count:
        rounds += 1
    row_count = len(test_set[0])
    baseline_seconds, _ = measure_cpu_time(lambda: stumps.inplace_predict(test_set[0], predict_type="margin"), 7)
    seconds, _ = measure_cpu_time(lambda: tree.decision_function(test_set[0]), 7)
    print(f"\nScoring {row_count:,} rows with {rule_count} rules (target: twice XGBoost's speed)")
    print(f"  {'XGBoost stumps':28}{row_count / baseline_seconds:13,.0f} rows/s")
    print(
        f"  {'ADTree':28}{row_count / seconds:13,.0f} rows/s   {baseline_seconds / seconds:.1f} times XGBoost's speed"
    )


def compute_auc(tree, test_set):
    return roc_auc_score(test_set[1], tree.decision_function(test_set[0]))


def print_result(name, seconds, auc, remark=""):
    print(f"  {name:28}{seconds:9.3f} s   held-out AUC {auc:.4f}   {remark}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[11_309, 200_000])
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--weka-rounds", type=int, default=100, help="0 skips Weka")
    options = parser.parse_args()
    test_set = simulate_pairs(200_000, 1)
    with threadpool_limits(1):
        for row_count in options.rows:
            compare_with_lightgbm(row_count, options.rounds, test_set)
        compare_with_xgboost(options.rounds, test_set)
        if options.weka_rounds:
            compare_with_weka(options.rows[0], options.weka_rounds, test_set)


if __name__ == "__main__":
    main()
