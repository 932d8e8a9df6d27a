"""Tan and Kan's experiment (their section 6): Tabu search against five baselines, with the SVM benefit.

python benchmarks/paper_experiment.py SHARED [--rounds 100] [--as-printed] [--images docs/images]

The first run searches for every record and pair, and caches the attributes in the temporary directory.
"""

import argparse
import asyncio
import re
import tempfile
from pathlib import Path

import numpy as np
from datasets import read_split
from planners import create_baseline_planners
from plotting import create_plot

from frugalink import classifiers
from frugalink.attributes.hit_counts import compute_cosine
from frugalink.connectors import Query, SearchResult, open_connector
from frugalink.engine.paper_benefit import (
    ATTRIBUTES,
    PAPER_TYPES,
    build_shared_table_benefit,
    compute_norm_fractions,
    get_attribute_vertices,
    svm_benefit,
)
from frugalink.graph import TableBenefit, TypeGraph, tabu
from frugalink.log_odds import to_probability

CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "frugalink-paper-experiment"
BUDGET, FP_COST = 100, 50
# For each task: the cost of a false negative, the paper's task that it replaces, and the published improvement.
TASKS = {"biomed": (500, "GENOMES", 49.7), "computing": (1500, "DBLP", 49.5)}


def normalize_phrase(text):
    return " " + " ".join(re.findall(r"\w+", text.lower())) + " "


async def search_all_pairs(corpus, left, right):
    """Return the six attributes of every pair."""
    connector = open_connector(f"local:{corpus}", index_dir=CACHE_DIRECTORY)

    async def search_names(*names):
        query = Query(all_of=names)
        return await connector.search(query) if connector.fits(query) else SearchResult((), 0, False)

    def count_snippet_mentions(results, names):
        snippets = [[normalize_phrase(hit.snippet) for hit in result.hits] for result in results]
        phrases = list(map(normalize_phrase, names))
        return np.array([[sum(phrase in snippet for snippet in page) for phrase in phrases] for page in snippets])

    left_results = [await search_names(name) for name in left]
    right_results = [await search_names(name) for name in right]
    left_counts, right_counts = np.meshgrid(
        [result.total for result in left_results], [result.total for result in right_results], indexing="ij"
    )
    joint_counts = np.zeros(left_counts.shape)
    for i, j in zip(*np.nonzero(left_counts * right_counts), strict=True):  # A name without hits has no joint hits.
        joint_counts[i, j] = (await search_names(left[i], right[j])).total
    await connector.close()
    columns = (
        left_counts,
        right_counts,
        joint_counts,
        count_snippet_mentions(left_results, right),
        count_snippet_mentions(right_results, left).T,
        compute_cosine(left_counts, right_counts, joint_counts),
    )
    return np.stack(columns, axis=-1).astype(np.float32)


def load_split(task, split):
    """Return the record counts of both datasets, and the attributes and label of every pair."""
    datasets, labels = read_split(task / split)
    cache_path = CACHE_DIRECTORY / f"{task.name}-{split}.npy"
    if not cache_path.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        names = (table.columns["name"].to_list() for table in datasets.tables)
        np.save(cache_path, asyncio.run(search_all_pairs(task / "corpus.jsonl.gz", *names)))

    is_match = np.zeros((len(datasets.left), len(datasets.right)), bool)
    is_match[labels.matches.left, labels.matches.right - datasets.right_offset] = True
    return is_match.shape, np.load(cache_path).reshape(-1, len(ATTRIBUTES)), is_match.ravel()


class Experiment:
    """An SVM trained on a task's train split, and the resource graph of its test split."""

    def __init__(self, task, fn_cost):
        _, values, is_match = load_split(task, "train")
        self.svm = classifiers.fit("svm", values, is_match, attributes=ATTRIBUTES).classifier
        self.spreads = values.std(axis=0)
        shape, self.values, self.is_match = load_split(task, "test")
        self.graph = TypeGraph(PAPER_TYPES).expand(*shape)
        self.vertices = get_attribute_vertices(self.graph)
        self.fn_cost = fn_cost
        self.error_costs = np.where(self.is_match, fn_cost, FP_COST)

    def get_known_values(self, acquired=None):
        acquired = self.graph.acquired[self.vertices] if acquired is None else acquired
        return np.where(acquired, self.values, np.float32("nan"))

    def find_errors(self, values):
        return (self.svm.log_odds(values) > np.log(FP_COST / self.fn_cost)) != self.is_match

    def build_corrected_benefit(self, values):
        return svm_benefit(self.svm, self.spreads, values, self.vertices, FP_COST, self.fn_cost)

    def build_printed_benefit(self, values):
        """Apply the paper's formula as printed, which weights by the probability of a correct decision."""
        probabilities = to_probability(self.svm.log_odds(values))
        is_linked = probabilities * self.fn_cost > (1 - probabilities) * FP_COST
        expected_costs = np.where(is_linked, probabilities * FP_COST, (1 - probabilities) * self.fn_cost)
        return build_shared_table_benefit(
            self.vertices, compute_norm_fractions(self.svm.weights * self.spreads), expected_costs
        )

    def run_planner(self, planner, build_benefit, rounds):
        """Return the acquisition cost and the misclassification cost, initially and after each round."""
        self.graph.acquired[:] = False
        points = [(0.0, self.error_costs @ self.find_errors(values := self.get_known_values()))]
        for _ in range(rounds):
            plan = planner(self.graph, build_benefit(values), BUDGET)
            if not len(plan.vertices):
                break
            self.graph.acquired[plan.vertices] = True
            values = self.get_known_values()
            points.append((points[-1][0] + plan.cost, self.error_costs @ self.find_errors(values)))
        return np.array(points).T

    def compute_oracle_curve(self):
        """Return the paper's "Manual" line, which ends at a plan made with the ground truth and all attributes."""
        self.graph.acquired[:] = False
        masks = np.arange(2 ** len(ATTRIBUTES))[:, None] >> np.arange(len(ATTRIBUTES)) & 1
        is_wrong = np.stack([self.find_errors(self.get_known_values(mask)) for mask in masks], axis=1)
        instance, bit = np.indices(self.vertices.shape).reshape(2, -1)
        oracle_benefit = TableBenefit(self.vertices.ravel(), instance, bit, ~is_wrong, scale=self.error_costs)
        plan, errors = tabu(self.graph, oracle_benefit, np.inf), self.error_costs @ is_wrong[:, 0]
        return np.array([(0, plan.cost), (errors, errors - plan.benefit)])


def compute_mean_improvement(curves, rounds):
    """Return the best baseline, and the mean fraction of its gap to the oracle that Tabu search closes."""
    spend = np.arange(min(1000, rounds * BUDGET), rounds * BUDGET + 1, 100)
    errors = {name: np.interp(spend, *curve) for name, curve in curves.items()}
    tabu_errors, oracle_errors = errors.pop("Tabu search"), errors.pop("Oracle")
    best_baseline = min(errors, key=lambda name: errors[name].mean())
    return best_baseline, np.mean((errors[best_baseline] - tabu_errors) / (errors[best_baseline] - oracle_errors))


def plot_curves(curves, title, path):
    styles = {"Tabu search": {"lw": 2.5, "zorder": 3}, "Oracle": {"color": "black", "ls": "--"}}
    with create_plot(path, 2, title) as (errors_axes, total_axes):
        for name, (spend, errors) in curves.items():
            style = {"lw": 1.2, "marker": "o", "markersize": 4, "markevery": [-1], **styles.get(name, {})}
            errors_axes.plot(spend, errors, label=name, **style)
            total_axes.plot(spend, errors + spend, **style)
        for axes, label in ((errors_axes, "Misclassification cost"), (total_axes, "Total cost")):
            axes.set(xlabel="Acquisition cost", ylabel=label, ylim=(0, None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--as-printed", action="store_true", help="use the benefit formula with its misprint")
    parser.add_argument("--images", type=Path, help="the output directory for the plots")
    options = parser.parse_args()

    for name in options.tasks:
        fn_cost, paper_task, published_percent = TASKS[name]
        experiment = Experiment(options.shared / "data" / name, fn_cost)
        planners = {"Tabu search": tabu} | create_baseline_planners()
        build_benefit = experiment.build_printed_benefit if options.as_printed else experiment.build_corrected_benefit
        curves = {
            label: experiment.run_planner(planner, build_benefit, options.rounds) for label, planner in planners.items()
        }
        curves["Oracle"] = experiment.compute_oracle_curve()
        print(f"{name}: errors cost {curves['Random'][1, 0]:,.0f} with nothing acquired", end=", ")
        print(f"{experiment.error_costs @ experiment.find_errors(experiment.values):,} with everything")
        for label, (spend, errors) in curves.items():
            print(f"  {label:18} acquisitions {spend[-1]:7,.0f}   errors {errors[-1]:8,.0f}")
        best_baseline, improvement = compute_mean_improvement(curves, options.rounds)
        print(
            f"  average improvement over {best_baseline.lower()}: {improvement:.1%} "
            f"({paper_task}, published: {published_percent}%)"
        )
        if options.images:
            plot_curves(curves, f"Tan and Kan's experiment on {name}", options.images / f"paper-{name}.png")


if __name__ == "__main__":
    main()
