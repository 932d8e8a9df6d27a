"""A small multilayer perceptron over named features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix
from frugalink.engine.learning.prior.pair_features import Features
from frugalink.log_odds import Floats

MAX_Z_SCORE = 5
CHUNK_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Network:
    """Its inputs are the standardized features, and then whether each of those in `indicator_indices` is present."""

    feature_names: list[str]
    means: Matrix
    deviations: Matrix
    indicator_indices: list[int]
    layers: list[Matrix]  # Each has a row for each output. Its last column is the bias. Hidden units are ReLUs.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Network:
        means, deviations, *layers = (
            np.array(values, np.float32) for values in (stored["means"], stored["deviations"], *stored["layers"])
        )
        return cls(stored["features"], means, deviations, stored["indicators"], layers)

    def to_json(self) -> dict[str, Any]:
        return {
            "features": self.feature_names,
            "means": self.means.astype(float).round(4).tolist(),
            "deviations": self.deviations.astype(float).round(4).tolist(),
            "indicators": self.indicator_indices,
            "layers": [layer.astype(float).round(3).tolist() for layer in self.layers],
        }

    def encode_columns(self, columns: Matrix) -> Matrix:
        """Convert the output of `stack_features` to inputs, with a column for each pair."""
        z_scores = ((columns - self.means[:, None]) / self.deviations[:, None]).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        is_missing = np.isnan(z_scores)
        z_scores[is_missing] = 0
        return np.vstack([z_scores, ~is_missing[self.indicator_indices]], dtype=np.float32)

    def compute_log_odds(self, features: Features, pair_indices: NDArray[np.intp]) -> Floats:
        log_odds = np.empty(len(pair_indices))
        for start in range(0, len(pair_indices), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            values = self.encode_columns(stack_features(features, self.feature_names, pair_indices[rows]))
            for layer in self.layers:
                outputs = layer[:, :-1] @ values + layer[:, -1:]
                values = np.maximum(outputs, 0)
            log_odds[rows] = outputs[0]
        return log_odds


def stack_features(features: Features, names: list[str], pair_indices: NDArray[np.intp]) -> Matrix:
    """Return a row for each of `names` and a column for each pair. A feature that `features` lacks is missing."""
    columns = np.empty((len(names), len(pair_indices)), np.float32)
    for column, name in zip(columns, names, strict=True):
        values = features.get(name, np.nan)
        column[:] = values.take(pair_indices) if isinstance(values, np.ndarray) else values
    return columns
