"""F1 and calibration with no labels and no search, with the shipped prior and with priors that lack a task's family.

python benchmarks/unsupervised.py SHARED [--held-out DIRECTORY] [--tasks ...] [--peer-python PYTHON_WITH_SPLINK]

DIRECTORY holds FAMILY.json for each family, as written by `scripts/prior/train.py --without FAMILY --out FILE`.
"""

import argparse
import json
import runpy
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from datasets import compute_f1, read_split

import frugalink
from frugalink.engine.learning.prior.model import Prior, load_prior
from frugalink.records.connected_components import list_cluster_pairs

FAMILIES = runpy.run_path(Path(__file__).parents[1] / "scripts/prior/families.py")["FAMILIES"]


def evaluate_prior(prior, datasets, labels):
    start = time.process_time()
    with patch("frugalink.engine.learning.unsupervised.load_prior", return_value=prior):
        state = (frugalink.dedupe if datasets.is_deduplication else frugalink.link)(*datasets.tables).state
    linked_pairs = state.resolver.linked_pairs
    is_correct = labels.get_labels(state.scores.pairs[state.scores.probability >= 0.99]) == 1
    return {
        "f1": compute_f1(linked_pairs, labels),
        "errors": len(np.setxor1d(linked_pairs.keys, labels.matches.keys)),
        "expected errors": round(state.compute_expected_errors()),
        "precision above 0.99": is_correct.mean() if len(is_correct) else 1.0,
        "recall above 0.99": is_correct.sum() / labels.is_match.sum(),
        "CPU seconds": time.process_time() - start,
    }


def evaluate_splink(python, split_directory, labels):
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "clusters.csv"
        script = Path(__file__).with_name("splink_by_em.py")
        subprocess.run([python, script, split_directory / "records.csv", output_path], check=True)
        clusters = pl.read_csv(output_path)
    scores = {
        column.name: compute_f1(list_cluster_pairs(np.unique(column, return_inverse=True)[1]), labels)
        for column in clusters
    }
    best_threshold = max(scores, key=scores.get)
    print(f"  Splink by EM   F1 {scores['0.5']:.3f} at 0.5; {scores[best_threshold]:.3f} at {best_threshold}, its best")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--half", choices=["train", "test"], default="test")
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--peer-python", help="also run Splink, trained by EM, on historical-50k")
    options = parser.parse_args()

    rows = []
    for family, tasks in FAMILIES.items():
        for task in (task for task in tasks if task in (options.tasks or tasks)):
            split_directory = options.shared / "data" / task / options.half
            datasets, labels = read_split(split_directory)
            rows.append(row := evaluate_prior(load_prior(), datasets, labels))
            if options.held_out:
                prior = Prior.from_json(json.loads((options.held_out / f"{family}.json").read_text()))
                row["held-out f1"] = evaluate_prior(prior, datasets, labels)["f1"]
            print(f"{task:20}", ", ".join(f"{name} {round(value, 3)}" for name, value in row.items()), flush=True)
            if task == "historical-50k" and options.peer_python:
                evaluate_splink(options.peer_python, split_directory, labels)
    print(pl.DataFrame(rows).select(pl.selectors.ends_with("f1").mean()))


if __name__ == "__main__":
    main()
