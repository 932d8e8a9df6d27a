"""Compare frugalink with Splink on training and deduplication, as whole processes, on one core and on two.

    python benchmarks/versus_splink.py SHARED --peers PYTHON [--people 100000 1000000]

PYTHON is an interpreter that has Splink 5. For simulated people, training uses 50,000 other records; without
labels, Splink trains by EM. frugalink's F1 is that of its output clusters. Splink's is the best over all thresholds,
with or without transitive closure, and its time excludes clustering.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

BENCHMARKS_DIRECTORY = Path(__file__).parent
FRUGALINK = Path(sys.executable).with_name("frugalink")
TRAINING_RECORD_COUNT = 50_000

# A child process inherits its parent's peak memory, so each command runs under this small wrapper process.
WRAPPER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
"""


def measure_commands(core_count, *commands):
    """Run `commands` in sequence on `core_count` cores. Return wall-clock seconds, CPU seconds and peak gigabytes."""
    cpu_list = ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count]))
    start, usages = time.perf_counter(), []
    for command in commands:
        wrapped_command = ["taskset", "-c", cpu_list, sys.executable, "-c", WRAPPER_SCRIPT, *map(str, command)]
        process = subprocess.run(wrapped_command, capture_output=True, text=True)
        if process.returncode:
            sys.exit(process.stderr[-3000:])
        usages.append([float(value) for value in process.stdout.split()])
    cpu_seconds, peak_gb = zip(*usages, strict=True)
    return time.perf_counter() - start, sum(cpu_seconds), max(peak_gb)


class GroundTruth:
    def __init__(self, split_directory):
        self.ids = pl.read_csv(split_directory / "records.csv", infer_schema=False, columns=["id"])["id"]
        matches = pl.read_csv(split_directory / "matches.csv", infer_schema=False)
        self.entity_labels = self.label_components(*map(self.get_row_indices, matches))
        self.match_count = count_cluster_pairs(self.entity_labels)

    def get_row_indices(self, ids):
        return ids.replace_strict(self.ids, np.arange(len(self.ids))).to_numpy()

    def label_components(self, left, right):
        adjacency = coo_array((np.ones(len(left)), (left, right)), shape=(len(self.ids),) * 2)
        return connected_components(adjacency, directed=False)[1]

    def compute_cluster_f1(self, labels):
        true_positive_count = count_cluster_pairs(labels.astype(np.int64) * len(labels) + self.entity_labels)
        return 2 * true_positive_count / (count_cluster_pairs(labels) + self.match_count)

    def compute_best_f1(self, predictions):
        """Return the best F1 of Splink's `predictions` over all thresholds, with or without transitive closure."""
        predictions = predictions.sort("match_weight", descending=True)
        left, right = self.get_row_indices(predictions["unique_id_l"]), self.get_row_indices(predictions["unique_id_r"])
        true_positive_counts = np.cumsum(self.entity_labels[left] == self.entity_labels[right])
        pairwise_f1 = (2 * true_positive_counts / (np.arange(1, len(left) + 1) + self.match_count)).max()
        link_counts = ((predictions["match_weight"] > threshold).sum() for threshold in range(-4, 26))
        clusterings = (self.label_components(left[:count], right[:count]) for count in link_counts)
        return max(pairwise_f1, *map(self.compute_cluster_f1, clusterings))


def count_cluster_pairs(labels):
    sizes = np.unique(labels, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())


def build_frugalink_commands(task_directory, output_directory, use_labels=True):
    """Return the `train` command, if `use_labels`, and the `dedupe` command."""
    train, test = task_directory / "train", task_directory / "test"
    flags = ["--store", output_directory / "store"] + ["--model", output_directory / "model.json"] * use_labels
    train_command = [FRUGALINK, "train", train / "records.csv", "--matches", train / "matches.csv", *flags]
    dedupe_command = [FRUGALINK, "dedupe", test / "records.csv", "--out", output_directory / "clusters.csv", *flags]
    return [train_command, dedupe_command] if use_labels else [dedupe_command]


def compare_tools(task_name, task_directory, core_count, splink_python, output_directory, run_count=1, use_labels=True):
    script, predictions_path = BENCHMARKS_DIRECTORY / "splink_people.py", output_directory / "splink.parquet"
    commands = build_frugalink_commands(task_directory, output_directory, use_labels)
    splink_arguments = [task_directory, predictions_path, core_count, "labels" if use_labels else "em"]
    splink_command = [splink_python, script, *splink_arguments]
    runs = [
        (measure_commands(core_count, *commands), measure_commands(core_count, splink_command))
        for _ in range(run_count)
    ]
    frugalink_usage, splink_usage = np.median(runs, axis=0)
    ground_truth = GroundTruth(task_directory / "test")
    labels = pl.read_csv(output_directory / "clusters.csv", infer_schema=False)["cluster"].rank("dense").to_numpy()
    for tool, (wall_seconds, cpu_seconds, peak_gb), f1 in (
        ("frugalink", frugalink_usage, ground_truth.compute_cluster_f1(labels)),
        ("Splink", splink_usage, ground_truth.compute_best_f1(pl.read_parquet(predictions_path))),
    ):
        metrics = f"{wall_seconds:7.1f} {cpu_seconds:7.1f} {peak_gb:7.2f} {f1:7.4f}"
        print(f"{task_name:>20} {core_count:5} {tool:>10} {metrics}")
    print(f"{'':>26} frugalink is {splink_usage[0] / frugalink_usage[0]:.1f} times as fast", end="")
    print(f" (each run: {', '.join(f'{theirs[0] / ours[0]:.1f}' for ours, theirs in runs)})", flush=True)


def generate_people(output_directory, record_count, seed):
    command = [sys.executable, BENCHMARKS_DIRECTORY / "synthetic_people.py", output_directory]
    subprocess.run([*command, "--records", str(record_count), "--seed", str(seed)], check=True)


def main(shared_directory, splink_python, record_counts, run_count):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        historical_directory, people_directory = shared_directory / "data/historical-50k", directory / "people"
        # Kernels and bytecode are compiled once after installation, so exclude that from both tools' times.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(directory / "bytecode")
        import_command = [splink_python, "-c", "import splink.comparison_library, pyarrow, pandas"]
        measure_commands(2, *build_frugalink_commands(historical_directory, directory), import_command)
        print(f"{'task':>20} cores {'':>10} seconds     cpu      GB      F1")
        for core_count in (1, 2):
            compare_tools("historical-50k", historical_directory, core_count, splink_python, directory)
        generate_people(people_directory / "train", TRAINING_RECORD_COUNT, seed=1)
        for record_count in record_counts:
            generate_people(people_directory / "test", record_count, seed=2)
            compare_tools(f"{record_count:,} people", people_directory, 2, splink_python, directory, run_count)
            compare_tools("the same, no labels", people_directory, 2, splink_python, directory, use_labels=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--peers", type=Path, default=sys.executable)
    parser.add_argument("--people", type=int, nargs="*", default=[100_000], metavar="RECORDS")
    parser.add_argument("--repeats", type=int, default=3, help="runs on labelled people; the median is printed")
    arguments = parser.parse_args()
    main(arguments.shared, arguments.peers, arguments.people, arguments.repeats)
