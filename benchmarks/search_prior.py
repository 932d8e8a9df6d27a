"""Fit the correction of search's default weights to the train halves of the search tasks, and print it.

python benchmarks/search_prior.py SHARED

Each task runs without labels at two budgets. The correction is then fitted through the cardinality constraints.
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

import numpy as np
from datasets import compute_f1, read_split

from frugalink.engine.config import JobConfig
from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.job import LinkageJob
from frugalink.engine.sources.search.correction import COEFFICIENTS, compute_correction_features
from frugalink.engine.sources.search.prior import AgreementLevels
from frugalink.log_odds import to_probability

TASKS, REQUESTS_PER_RECORD = ("species", "biomed", "computing"), (0.1, 0.3)
L2_PENALTY, ITERATION_COUNT = 2.0, 40


class Run:
    """The end of one job, and its scores under other coefficients."""

    def __init__(self, name, state, labels):
        self.name, self.state, self.labels = name, state, labels
        scores = state.evidence.state.posterior.evidence_scores
        self.indices = scores.evidence_indices
        levels = AgreementLevels.from_attributes(
            state.evidence.state.evidence, scores.pairs[self.indices], scores.columns
        )
        self.features = compute_correction_features(scores.columns, levels)
        self.is_match = labels.get_labels(scores.pairs[self.indices]) == 1

    def compute_scores(self, coefficients):
        scores, weights = self.state.scores, self.state.scores.evidence_log_odds.copy()
        weights[self.indices] += self.features @ (coefficients - list(COEFFICIENTS.values()))
        return self.state.problem.compute_posterior(scores.pairs, scores.field_log_odds, weights)

    def compute_f1(self, coefficients):
        return compute_f1(
            create_resolver(self.state.problem, self.compute_scores(coefficients), 0.0).linked_pairs, self.labels
        )


def iter_runs(task):
    from wiki_server import Wiki

    (datasets, labels), spec = read_split(task / "train"), Wiki(task / "corpus.jsonl.gz").start().spec
    state = LinkageJob(JobConfig.from_options()).score_fields(datasets)
    with tempfile.TemporaryDirectory() as store:
        for rate in REQUESTS_PER_RECORD:
            config = JobConfig.from_options(search=spec, rate=5000, budget=int(rate * len(datasets)), store=store)
            yield Run(f"{task.name} at {rate}", asyncio.run(LinkageJob(config).acquire_evidence(state)), labels)


def fit_coefficients(runs):
    """Take damped Newton steps, each against the competing candidates' scores under the last coefficients."""
    coefficients = np.array(list(COEFFICIENTS.values()))
    for _ in range(ITERATION_COUNT):
        gradient, hessian = L2_PENALTY * coefficients, L2_PENALTY * np.eye(len(coefficients))
        for run in runs:
            probability = to_probability(run.compute_scores(coefficients).posterior_log_odds[run.indices])
            gradient += run.features.T @ (probability - run.is_match)
            hessian += run.features.T * (probability * (1 - probability)) @ run.features
        coefficients -= 0.4 * np.linalg.solve(hessian, gradient)
    return coefficients.round(1) + 0.0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    shared_directory = parser.parse_args().shared
    sys.path.insert(0, str(shared_directory / "tools"))
    runs = [*iter_runs(shared_directory / "data" / task) for task in TASKS]
    coefficients = fit_coefficients(runs)
    print(*(f"    {name}={value}," for name, value in zip(COEFFICIENTS, coefficients, strict=True)), sep="\n")
    for run in runs:
        print(f"{run.name}: F1 {run.compute_f1(0 * coefficients):.3f} without, {run.compute_f1(coefficients):.3f} with")
