"""Weka's ADTree is an independent oracle for equal costs and exact thresholds."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from frugalink.classifiers.estimator import ADTreeClassifier
from frugalink.log_odds import to_probability
from tests.classifiers.synthetic_data import simulate_pairs

WEKA = Path("/usr/share/java/weka.jar")
ROUNDS = 30
pytestmark = pytest.mark.skipif(
    not (WEKA.exists() and shutil.which("java")), reason=f"needs Java and {WEKA}, from Debian's weka"
)


def simulate_quantized_pairs(row_count, seed):
    """Values are multiples of 1/1024, so that midpoints are the same in single and double precision."""
    values, is_match, _ = simulate_pairs(row_count, seed, log_odds_shift=2)
    values[np.random.default_rng(seed + 100).random(values.shape) < 0.05] = np.nan
    return (values * 1024).round() / 1024, is_match


def write_arff(path, values, is_match):
    arff_types = ["numeric", "numeric", "numeric", "{0,1,2}", "numeric", "{0,1}"]
    header = [
        "@relation pairs",
        *(f"@attribute x{index} {arff_type}" for index, arff_type in enumerate(arff_types)),
        "@data",
    ]
    rows = [",".join(f"{x:.12g}" for x in row).replace("nan", "?") for row in np.c_[values, is_match]]
    path.write_text("\n".join(header + rows))
    return path


@pytest.mark.parametrize("seed", range(3))
def test_reference_tree_and_scores_equal_weka(tmp_path, seed):
    training_set, test_set = simulate_quantized_pairs(1000, seed), simulate_quantized_pairs(500, seed + 10)
    command = ["java", "-cp", WEKA, "weka.classifiers.trees.ADTree", "-B", str(ROUNDS), "-E", "-3"]
    command += ["-t", write_arff(tmp_path / "train.arff", *training_set)]
    tree_output = subprocess.check_output([*command, "-no-cv"], text=True)
    command += ["-T", write_arff(tmp_path / "test.arff", *test_set), "-p", "0", "-distribution"]
    expected = re.findall(r",\*?([\d.]+)\s*$", subprocess.check_output(command, text=True), re.MULTILINE)

    estimator = ADTreeClassifier.published(rounds=ROUNDS, categorical_features=[3]).fit(*training_set)
    # Weka's scores are half log-odds, and it prints three decimals.
    actual = to_probability(estimator.decision_function(test_set[0]) / 2)
    np.testing.assert_allclose(actual, np.float64(expected), rtol=0, atol=0.00051)
    nodes = sorted(re.findall(r"\((\d+)\)x(\d) .*: (\S+)", tree_output), key=lambda node: int(node[0]))
    rules = estimator.tree_.rules
    assert [int(node[1]) for node in nodes[::2]] == rules["attribute"].tolist()
    scores = np.c_[rules["yes"], rules["no"]].ravel() / 2
    np.testing.assert_allclose(scores, [float(node[2]) for node in nodes], rtol=0, atol=0.00051)
    assert {0, 1} <= set(rules["test"])
    assert rules["parent"].any()
