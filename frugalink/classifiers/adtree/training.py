"""Cross-validated boosting with early stopping: one tree for each fold, grown in lockstep."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.binning import build_bins
from frugalink.classifiers.adtree.grower import TreeGrower
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.adtree.tree import ADTree, average_trees
from frugalink.classifiers.calibration import fit_platt_scaling
from frugalink.classifiers.training_set import TrainingSet
from frugalink.parallel import map_parallel

MAX_STALL_CHECKPOINTS = 5  # Stop after this many consecutive evaluations without improvement.
RELATIVE_TOLERANCE = 0.002  # The fraction of the held-out loss that further rules must remove to be kept.
ABSOLUTE_TOLERANCE = 1e-5  # For each row. On separable data the loss would otherwise decrease indefinitely.


def train_adtree(
    training_set: TrainingSet,
    fold_indices: NDArray[np.intp] | None,
    hyperparameters: Hyperparameters,
    cost_ratio: float,
    rng: np.random.Generator,
) -> tuple[ADTree, list[ADTree]]:
    """Return the average of the fold trees, and those trees. Without `fold_indices`, grow one tree for all rounds."""
    bins = build_bins(training_set, hyperparameters.max_bins)
    fold_count = 1 if fold_indices is None else int(fold_indices.max()) + 1
    fold_rngs = rng.spawn(fold_count)

    def create_grower(fold: int) -> TreeGrower:
        is_training = np.ones(len(training_set), np.bool_) if fold_indices is None else fold_indices != fold
        return TreeGrower(training_set, is_training, bins, hyperparameters, cost_ratio, fold_rngs[fold])

    growers = map_parallel(create_grower, range(fold_count))
    if fold_indices is None:
        return growers[0].grow_tree(hyperparameters.rounds), []

    held_out_rows = [np.flatnonzero(fold_indices == fold) for fold in range(fold_count)]
    weighted_set, scores = training_set.apply_cost_ratio(cost_ratio), np.empty(len(training_set))
    best_loss, best_trees, stall_count = np.inf, [], 0
    for round_count in _iter_checkpoints(hyperparameters.rounds):
        trees = map_parallel(partial(TreeGrower.grow_tree, total_rounds=round_count), growers)
        for grower, rows in zip(growers, held_out_rows, strict=True):
            scores[rows] = grower.get_log_odds(rows)
        # The exponential loss makes scores overconfident, and compounded costs make them drift.
        is_calibrated = hyperparameters.boosting == "logistic"
        slope, intercept = (1.0, 0.0) if is_calibrated else fit_platt_scaling(scores, weighted_set)
        loss = weighted_set.compute_log_loss(slope * scores + intercept)
        if loss < best_loss * (1 - RELATIVE_TOLERANCE) - ABSOLUTE_TOLERANCE * len(training_set):
            best_loss, best_trees, stall_count = loss, trees, 0
        elif (stall_count := stall_count + 1) == MAX_STALL_CHECKPOINTS:
            break
    return average_trees(best_trees), best_trees


def _iter_checkpoints(max_rounds: int) -> Iterator[int]:
    """Yield the round counts at which to evaluate. The interval grows, since later rounds change the loss less."""
    round_count = 0
    while round_count < max_rounds:
        yield round_count
        round_count += max(20, round_count // 6)
    yield max_rounds
