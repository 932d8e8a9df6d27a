"""F1 against request count, for frugalink and the baselines "search every record" and "search the uncertain pairs".

    python benchmarks/request_efficiency.py SHARED [--splits 5] [--plot docs/images/frugality.png]

The train and test splits of each task are merged and split again at random. All three strategies use the same
trained model and the same search provider, so they differ only in the queries that they select.
"""

import argparse
import asyncio
import csv
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from plotting import create_plot

import frugalink
from frugalink.connectors import Query, open_connector
from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.sources.search.snippet_index import PAIR_SEARCH
from frugalink.engine.sources.search.source import create_search_request

TASKS = ["species", "computing", "biomed"]
BUDGETS_PER_RECORD = [0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.35, 0.5, 0.65, 0.8, 1, 2]
STRATEGIES = ["frugalink", "search every record", "search the uncertain pairs"]


def split_task(task_directory: Path, seed: int):
    """Yield two splits, each (left, right, matches), with no match between them."""

    def read_rows(file_name):
        texts = [(task_directory / split / file_name).read_text(encoding="utf-8") for split in ("train", "test")]
        return [*csv.DictReader(text.splitlines()) for text in texts]

    left, right, rng = read_rows("left.csv"), read_rows("right.csv"), random.Random(seed)
    matches = [(row["left_id"], row["right_id"]) for row in read_rows("matches.csv")]
    split_by_id = {record["id"]: rng.randrange(2) for record in left + right}
    for left_id, right_id in matches:
        split_by_id[right_id] = split_by_id[left_id]
    for split in (0, 1):
        datasets = ([record for record in records if split_by_id[record["id"]] == split] for records in (left, right))
        yield *datasets, [pair for pair in matches if split_by_id[pair[0]] == split_by_id[pair[1]] == split]


def evaluate_scores(problem, scores, ground_truth):
    """Return the F1 and the error count of the links that `scores` give."""
    pairs, ids = create_resolver(problem, scores, 0.0).linked_pairs, problem.datasets.ids
    links = set(zip(ids.gather(pairs.left), ids.gather(pairs.right), strict=True))
    return 2 * len(links & ground_truth) / (len(links) + len(ground_truth)), len(links ^ ground_truth)


def select_record_queries(state, query_count, sent_count):
    names = state.problem.names
    indices = np.random.default_rng(0).permutation(len(names))
    return [Query((names[index],)) for index in indices[sent_count : sent_count + query_count]]


def select_uncertain_pair_queries(state, query_count, sent_count):
    scores, names = state.posterior.scores, state.problem.names
    is_pending = ~state.evidence.get_pair_coverage(PAIR_SEARCH.name, scores.pairs.keys)
    order = np.argsort(np.abs(scores.posterior_log_odds[is_pending]), kind="stable")
    pairs = scores.pairs[is_pending][order[:query_count]]
    return [Query((names[left], names[right])) for left, right in zip(pairs.left, pairs.right, strict=True)]


async def run_baseline(select_queries, state, connector, budgets, ground_truth):
    """Return (F1, request count) at each of `budgets`. `state` is an `AcquisitionState` with no evidence."""
    curve, sent_count = [], 0
    for budget in budgets:
        for query in filter(connector.fits, select_queries(state, budget - sent_count, sent_count)):
            request = create_search_request(state.sources.records, "", query)
            state.sources.add_response(state.evidence, request, (await connector.search(query)).to_json())
        state, sent_count = state.update_posterior(), budget
        curve.append((evaluate_scores(state.problem, state.posterior.scores, ground_truth)[0], budget))
    return curve


async def run_split(task_directory, search_spec, seed, directory):
    """Return the curve of each strategy, and frugalink's (expected, actual) error count at each budget."""
    (left, right, matches), (*test_datasets, test_matches) = split_task(task_directory, seed)
    ground_truth, options = set(test_matches), {"search": search_spec, "rate": 5000}
    training = await frugalink.train_async(
        left, right, matches=matches, budget=3 * len(left + right), store=directory / "training", **options
    )
    budgets = [int(per_record * sum(map(len, test_datasets))) for per_record in BUDGETS_PER_RECORD]

    async def link_test_split(budget, store_name):
        return await frugalink.link_async(
            *test_datasets, model=training.model, budget=budget, store=directory / store_name, **options
        )

    curves, error_counts = [[]], []
    for budget in budgets:  # The store is shared, so each larger budget resumes the same job.
        result = await link_test_split(budget, "frugalink")
        f1, error_count = evaluate_scores(result.state.problem, result.state.scores, ground_truth)
        curves[0].append((f1, result.summary.spending.spent))
        error_counts.append((result.summary.expected_errors, error_count))
    connector = open_connector(search_spec, index_dir=directory)
    for select_queries in (select_record_queries, select_uncertain_pair_queries):
        state = (await link_test_split(0, "empty")).state.evidence.state
        curves.append(await run_baseline(select_queries, state, connector, budgets, ground_truth))
    await connector.close()
    return np.array(curves), np.array(error_counts)


def interpolate_request_count(target_f1, curve):
    """Return the request count at which `curve` first reaches `target_f1`, or infinity."""
    f1_scores, request_counts = curve.T
    if f1_scores.max() < target_f1:
        return np.inf
    index = int(np.argmax(f1_scores >= target_f1))
    segment = slice(max(index - 1, 0), index + 1)
    return np.interp(target_f1, f1_scores[segment], request_counts[segment])


def print_report(task_name, curves, error_counts):
    initial_f1, best_f1 = curves[0, 0, 0], curves[:, :, 0].max()
    print(f"\n{task_name}: F1 {initial_f1:.3f} without evidence, at best {best_f1:.3f}. Requests for 90% of that gain:")
    for strategy, curve in zip(STRATEGIES, curves, strict=True):
        request_count = interpolate_request_count(initial_f1 + 0.9 * (best_f1 - initial_f1), curve)
        lower_bound = f"over {curve[-1, 1]:.0f} (its best F1 is {curve[:, 0].max():.3f})"
        print(f"  {strategy:28}{lower_bound if np.isinf(request_count) else round(request_count)}")
    f1_scores = curves[0, :, 0]
    print(f"  largest F1 decrease with a larger budget: {(np.maximum.accumulate(f1_scores) - f1_scores).max():.4f}")
    ratios = error_counts[:, 0] / error_counts[:, 1]
    print(f"  expected / actual errors, across budgets: {ratios.min():.2f} to {ratios.max():.2f}")
    print("  F1 by requests:", ", ".join(dict.fromkeys(f"{spent:.0f}: {f1:.3f}" for f1, spent in curves[0])))


def plot_curves(curves_by_task, output_path):
    with create_plot(output_path, len(curves_by_task)) as panels:
        for axes, (task_name, curves) in zip(panels, curves_by_task.items(), strict=True):
            for strategy, curve in zip(STRATEGIES, curves, strict=True):
                axes.plot(curve[:-1, 1], curve[:-1, 0], ".-", label=strategy)
            y_max = min(curves[:, :, 0].max() + 0.03, 1)
            y_min = min(curves[:, :, 0].min() - 0.03, y_max - 0.1)  # A range under 0.1 magnifies noise.
            axes.set(title=task_name, xlabel="Requests", ylabel="F1", ylim=(y_min, y_max))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.shared / "tools"))
    from wiki_server import Wiki

    curves_by_task = {}
    for task_name in arguments.tasks:
        task_directory, runs = arguments.shared / "data" / task_name, []
        server = Wiki(task_directory / "corpus.jsonl.gz").start()
        for seed in range(arguments.splits):
            with tempfile.TemporaryDirectory() as directory:
                runs.append(asyncio.run(run_split(task_directory, server.spec, seed, Path(directory))))
        server.shutdown()
        curves_by_task[task_name], error_counts = (np.mean(arrays, axis=0) for arrays in zip(*runs, strict=True))
        print_report(task_name, curves_by_task[task_name], error_counts)
    if arguments.plot:
        plot_curves(curves_by_task, arguments.plot)


if __name__ == "__main__":
    main()
