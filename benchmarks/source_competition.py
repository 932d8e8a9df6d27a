"""Error cost against spend, for several planners on the same job.

python benchmarks/source_competition.py SHARED [--tasks ror drugs species] [--benefit svm] [--images docs/images]

A register task has look-ups, their dependent details and a simulated judge. species has the three kinds of search.
Every strategy uses the same model and the same scoring, so only the choice of requests differs.
"""

import argparse
import asyncio
import random
import sys
import tempfile
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from datasets import read_split
from planners import create_baseline_planners
from plotting import create_plot

import frugalink
from frugalink.engine.config import JobConfig
from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.evidence import batch_planner
from frugalink.engine.evidence.acquisition_loop import AcquisitionLoop
from frugalink.engine.evidence.acquisition_state import AcquisitionState
from frugalink.engine.job import LinkageJob
from frugalink.graph import greedy

# A verdict and a search cost 1. An error costs as much as 100 look-ups or 100 searches.
LOOKUP_PRICE, JUDGE_ERROR_RATE = 0.1, 0.05
BUDGETS = {"drugs": 160, "ror": 160, "companies": 160, "species": 400}
CHECKPOINTS = (0.125, 0.25, 0.5, 1)  # Fractions of the budget.


def create_judge(task):
    """Return a simulated judge for both splits of `task`. Its errors are random, and fixed for each pair."""
    matches = set()
    for split in ("train", "test"):
        datasets, labels = read_split(task / split)
        names = [*table.columns["name"] for table in datasets.tables]
        matches |= {(names[i], names[j]) for i, j in zip(labels.matches.left, labels.matches.right, strict=True)}

    def judge_pair(left, right):
        pair = left["name"], right["name"]
        return (pair in matches) != (random.Random(str(pair)).random() < JUDGE_ERROR_RATE)

    return judge_pair


def plan_cascade(state, budget, changes, failed_requests, unavailable_names=()):
    """Look up every unlinked left record, then fetch details for those still unlinked, then judge uncertain pairs."""
    scores, evidence, sources = state.posterior.scores, state.evidence, state.sources
    best_probability = np.zeros(len(state.problem.datasets.left))
    np.maximum.at(best_probability, scores.pairs.left, scores.probability)
    records = np.argsort(-best_probability, kind="stable")
    records = records[best_probability[records] < 0.5]
    order = np.argsort(abs(scores.posterior_log_odds), kind="stable")
    pair_keys = scores.pairs.keys[order[abs(scores.probability[order] - 0.5) < 0.45]]
    for name, request_type in sources.request_types.items():
        if (source := sources.sources_by_type[name]).providers:
            if request_type.is_pairwise:
                targets = pair_keys[~evidence.get_pair_coverage(name, pair_keys)]
            else:
                targets = records[~evidence.coverage[name][records]]
            targets = targets[source.get_requestable_mask(evidence, request_type, targets)]
            provider = source.providers[0]
            requests = source.create_requests(evidence, request_type, provider, targets)
            requests = (request for request in requests if request not in evidence.responses)
            if requests := list(islice(requests, int(budget / provider.price + 1e-9))):
                return batch_planner.Batch(requests, provider.price * len(requests), 0.0, 0.0)
    return batch_planner.Batch([], 0.0, 0.0, 0.0)


def list_strategies(has_judge):
    """Return, by name, the options that a strategy overrides and the function that it replaces."""
    planners = {"Greedy": greedy} | create_baseline_planners()
    strategies = {"Tabu search": ({}, None)}
    strategies |= {name: ({}, (batch_planner, "tabu", planner)) for name, planner in planners.items()}
    if has_judge:
        strategies["Register alone"], strategies["Judge alone"] = ({"judge": None}, None), ({"lookup": None}, None)
        strategies["Fixed cascade"] = {}, (AcquisitionState, "plan_batch", plan_cascade)
    return strategies


def run_strategy(state, labels, options, replacement):
    """Return the spend and the error cost, initially and after each round, and the requests by type."""
    points, end_round = [], AcquisitionLoop._end_round

    def record_point(spent, scores):
        links = create_resolver(state.problem, scores, state.costs.threshold_log_odds).linked_pairs
        points.append((spent, state.costs.fn_cost * len(np.setxor1d(links.keys, labels.matches.keys))))

    def end_and_record(loop, response_count):
        end_round(loop, response_count)
        record_point(loop.journal.rounds[-1].spent, loop.state.posterior.scores)

    record_point(0.0, state.scores)
    with ExitStack() as stack:
        stack.enter_context(patch.object(AcquisitionLoop, "_end_round", end_and_record))
        if replacement:
            stack.enter_context(patch.object(*replacement))
        config = JobConfig.from_options(store=stack.enter_context(tempfile.TemporaryDirectory()), **options)
        result = asyncio.run(LinkageJob(config).acquire_evidence(state))
    return np.array(points).T, result.spending.by_source


def open_sources(stack, task):
    """Start the task's server on loopback, and return the options that select its sources."""
    from register_server import RegisterServer
    from wiki_server import Wiki

    if (task / "corpus.jsonl.gz").exists():
        return {"search": Wiki(task / "corpus.jsonl.gz").start().spec, "rate": 5000}
    server = stack.enter_context(RegisterServer(task / "register.jsonl.gz").start())
    project = Path(stack.enter_context(tempfile.TemporaryDirectory()), "frugalink.toml")
    project.write_text(f'[providers.register]\nconnector = "{server.spec}"\nprice = {LOOKUP_PRICE}\n')
    return {
        "lookup": "register",
        "fn_cost": 100 * LOOKUP_PRICE,
        "judge": create_judge(task),
        "rate": 5000,
        "project": project,
    }


def plot_curves(curves, title, path):
    styles = {"Tabu search": {"lw": 2.5, "zorder": 3}, "Fixed cascade": {"color": "black", "ls": "--"}}
    with create_plot(path, title=title) as (axes,):
        for name, curve in curves.items():
            axes.plot(*curve, label=name, **{"lw": 1.1, **styles.get(name, {})})
        axes.set(xlabel="Spend", ylabel="Error cost")


def compare_strategies(task, arguments):
    budget, curves = BUDGETS[task.name], {}
    with ExitStack() as stack:
        options = open_sources(stack, task) | {"benefit": arguments.benefit}
        if arguments.benefit == "svm":
            paths = [task / "train" / f"{name}.csv" for name in ("left", "right", "matches")]
            training = {
                "classifier": "svm",
                "budget": 5 * budget,
                "store": stack.enter_context(tempfile.TemporaryDirectory()),
            }
            options["model"] = frugalink.train(*paths[:2], matches=paths[2], **training, **options).model
        datasets, labels = read_split(task / arguments.half)
        state = LinkageJob(JobConfig.from_options(**options)).score_fields(datasets)
        print(
            f"{task.name}, benefit {arguments.benefit}: error cost at a spend of",
            *(f"{budget * f:7,.0f}" for f in CHECKPOINTS),
        )
        for name, (overrides, replacement) in list_strategies("judge" in options).items():
            if not arguments.strategies or name in arguments.strategies:
                curves[name], counts = run_strategy(
                    state, labels, options | overrides | {"budget": budget}, replacement
                )
                costs = np.interp(budget * np.array(CHECKPOINTS), *curves[name])
                print(
                    f"  {name:15}",
                    *(f"{cost:7,.0f}" for cost in costs),
                    f"  spent {curves[name][0, -1]:,.0f}",
                    counts,
                    flush=True,
                )
    if {"Fixed cascade", "Tabu search"} <= curves.keys():
        (spend, costs), (tabu_spend, tabu_costs) = curves["Fixed cascade"], curves["Tabu search"]
        needed = min(tabu_spend[tabu_costs <= costs.min()], default=np.inf)
        best = f"{costs.min():,.0f}, at a spend of {spend[costs.argmin()]:,.0f}"
        print(f"  The cascade's best is {best}. Tabu search reaches it at {needed:,.0f}.")
    if arguments.images:
        plot_curves(curves, f"{task.name}, without labels", arguments.images / f"planners-{task.name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=BUDGETS, default=["drugs", "ror", "species"])
    parser.add_argument("--benefit", choices=["expected-cost", "svm"], default="expected-cost")
    parser.add_argument("--half", choices=["train", "test"], default="test")
    parser.add_argument("--strategies", nargs="+")
    parser.add_argument("--images", type=Path, help="the output directory for the plots")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.shared / "tools"))
    for task_name in arguments.tasks:
        compare_strategies(arguments.shared / "data" / task_name, arguments)
