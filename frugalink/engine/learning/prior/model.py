"""The two networks of the prior, and the self-training step between them."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from frugalink.attributes import names
from frugalink.engine.learning.monotone_regression import MonotoneRegression
from frugalink.engine.learning.prior.network import Network
from frugalink.engine.learning.prior.pair_features import ABBREVIATION_LOG_ODDS, MEAN_SIMILARITY, Features
from frugalink.engine.learning.prior.pair_sample import PairSample
from frugalink.log_odds import Floats

MAX_LOG_ODDS = 12.0
MIN_RESCORED_LOG_ODDS = -7.0  # Pairs below this keep the score of the pair network.
# In a deduplication far larger than any training task, the context network takes relatives for duplicates.
MAX_CONTEXT_RECORD_COUNT = 50_000
SELF_TRAINING_ROW_COUNT = 4000
# The features by which a pair is ranked among the candidates of its records, and the lowest value of each.
_RANKED_FEATURES = frozendict(
    {f"{names.ALL_FIELDS}: {names.WORDS}, {metric}": 0.0 for metric in (names.COSINE, names.SHARED_WEIGHT)}
    | {MEAN_SIMILARITY: 0.0, f"text: {names.ALIGNED_FRACTION}": 0.0, ABBREVIATION_LOG_ODDS: -12.0}
)


@dataclass(frozen=True, eq=False)
class Prior:
    pair_network: Network  # Reads `compute_pair_features`.
    context_network: Network  # Reads only relative features, which transfer better to unfamiliar data.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Prior:
        return cls(Network.from_json(stored["pair"]), Network.from_json(stored["context"]))

    def to_json(self) -> dict[str, Any]:
        return {"pair": self.pair_network.to_json(), "context": self.context_network.to_json()}

    def compute_log_odds(self, sample: PairSample) -> Floats:
        """Return the posterior log-odds of `sample.pairs`, which allow for competing and neighbouring pairs."""
        if not len(sample.pairs):
            return np.empty(0)
        pooled, relative = compute_pair_features(sample)
        log_odds = compute_pair_log_odds(self.pair_network, pooled | relative)
        if sample.graph.is_deduplication and sum(sample.graph.table_sizes) > MAX_CONTEXT_RECORD_COUNT:
            return log_odds
        features = relative | compute_context_features(sample, log_odds)
        indices = np.flatnonzero(log_odds > MIN_RESCORED_LOG_ODDS)
        log_odds[indices] = self.context_network.compute_log_odds(features, indices)
        return log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


@cache
def load_prior() -> Prior:
    return Prior.from_json(json.loads(files(__package__).joinpath("weights.json").read_bytes()))


def compute_pair_features(sample: PairSample) -> tuple[Features, Features]:
    """Return the pooled attributes, and the features that compare some of them with those of other pairs."""
    pooled, relative = sample.encoder.compute_features(sample.vectors), sample.graph.describe_sizes()
    for name, floor in _RANKED_FEATURES.items():
        if name in pooled:
            relative |= sample.graph.describe_ranks(name, np.fmax(pooled[name], floor), floor)
    return pooled, relative


def compute_pair_log_odds(network: Network, features: Features) -> Floats:
    pair_indices = np.arange(np.size(features[MEAN_SIMILARITY]))
    return network.compute_log_odds(features, pair_indices).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def compute_context_features(sample: PairSample, log_odds: Floats) -> Features:
    """Describe the pair network's `log_odds`, and those of a regression on them that weighs these datasets' fields."""
    regression = MonotoneRegression(
        sample.vectors, sample.encoder.directions, log_odds, sample.weights, SELF_TRAINING_ROW_COUNT
    )
    adapted_log_odds = regression.compute_log_odds().clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    features = {"score": log_odds, "adapted score": adapted_log_odds}
    features |= sample.graph.describe_probabilities("score", log_odds)
    features |= sample.graph.describe_probabilities("adapted score", adapted_log_odds)
    return features | sample.graph.describe_density("adapted score", adapted_log_odds)
