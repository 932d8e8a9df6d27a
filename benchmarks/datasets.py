"""Read one split of a labelled task, and evaluate predicted pairs against its ground truth."""

from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table


def read_split(directory):
    """Return the datasets in `directory` and their ground truth."""
    file_names = ["records.csv"] if (directory / "records.csv").exists() else ["left.csv", "right.csv"]
    datasets = Datasets(tuple(read_table(directory / name) for name in file_names))
    return datasets, read_labels(directory / "matches.csv", datasets)


def compute_f1(predicted_pairs, labels):
    return 2 * (labels.get_labels(predicted_pairs) == 1).sum() / (len(predicted_pairs) + labels.is_match.sum())
