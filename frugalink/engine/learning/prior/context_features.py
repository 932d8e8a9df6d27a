"""Features of a pair among the other candidates of its records, and of the scores of the whole datasets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.neighbours import NEIGHBOUR_ATTRIBUTES, NeighbourGraph
from frugalink.engine.inference.belief_propagation import CardinalityModel
from frugalink.engine.learning.prior.pair_features import Features
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Indices, Pairs

MIN_LOG_ODDS = -9.0  # The score of a competing candidate that does not exist.
HISTOGRAM_EDGES = np.arange(-7, 8.1, 0.5)
MAX_SIZE, MAX_SIZE_RATIO = 3000, 12  # The training tasks say little about larger datasets.
PSEUDO_RECORD_COUNT = 5  # Shrinks the statistics of tiny datasets.


@dataclass(frozen=True, eq=False)
class CandidateGraph:
    """Candidate `pairs`, sorted by key. Statistics use `seed_records`: a random sample of each table."""

    pairs: Pairs
    seed_records: tuple[Indices, ...]
    table_sizes: tuple[int, ...]

    @property
    def is_deduplication(self) -> bool:
        return len(self.table_sizes) == 1

    @cached_property
    def weights(self) -> Floats:
        """For each pair, the fraction of its records that are seeds."""
        is_seed = np.zeros(sum(self.table_sizes))
        is_seed[np.concatenate(self.seed_records)] = 1
        return (is_seed[self.pairs.left] + is_seed[self.pairs.right]) / 2

    def describe_sizes(self) -> Features:
        ratio = (
            np.nan
            if self.is_deduplication
            else np.log(min(max(self.table_sizes) / min(self.table_sizes), MAX_SIZE_RATIO))
        )
        return {"size ratio": ratio, "size": np.log(min(sum(self.table_sizes), MAX_SIZE))}

    def describe_ranks(self, label: str, scores: Floats, floor: float) -> Features:
        """Compare each pair's score with the best other score of each of its records."""
        best, second = self._find_top_scores(scores, floor)
        competitor_scores = [np.where(scores >= best[side], second[side], best[side]) for side in self._sides]
        first_competitor_score, second_competitor_score = self._order_sides(*competitor_scores)
        # The scores of mutually best pairs show how similar the matches of these datasets are.
        reference = np.sort(scores[(scores >= np.maximum(*competitor_scores)) & (self.weights > 0)])
        features: Features = {
            f"{label}: first lead": scores - first_competitor_score,
            f"{label}: second lead": scores - second_competitor_score,
            f"{label}: lesser lead": scores - np.maximum(*competitor_scores),
            f"{label}: greater lead": scores - np.minimum(*competitor_scores),
            f"{label}: percentile": np.searchsorted(reference, scores, "right") / (len(reference) + 1),
        }
        seeds = self._order_tables()[0]
        for quantile in (0.25, 0.5, 0.9):
            features[f"{label}: above quantile {quantile} of the best"] = scores - np.quantile(best[seeds], quantile)
        features[f"{label}: above the usual second"] = scores - np.quantile(second[seeds], 0.75)
        return features

    def describe_probabilities(self, label: str, log_odds: Floats) -> Features:
        """Describe the competition for each record, the shared neighbours, and the match rates of the datasets."""
        probability, features = to_probability(log_odds), self.describe_ranks(label, log_odds, MIN_LOG_ODDS)
        record_count = sum(self.table_sizes)
        totals = np.add(*(np.bincount(side, probability, record_count) for side in self._sides))
        first_total, second_total = self._order_sides(*(totals[side] - probability for side in self._sides))
        features[f"{label}: first competing total"] = np.log1p(first_total)
        features[f"{label}: second competing total"] = np.log1p(second_total)
        best, second = map(to_probability, self._find_top_scores(log_odds, MIN_LOG_ODDS))
        for name, seeds in zip(("smaller", "larger"), self._order_tables(), strict=True):
            prefix, count = f"{label}: {name} table", len(seeds) + PSEUDO_RECORD_COUNT
            features[f"{prefix}, match rate"] = best[seeds].sum() / count
            features[f"{prefix}, repeat rate"] = (second[seeds] ** 2).sum() / ((best[seeds] ** 2).sum() + 1)
        seed_best = best[np.concatenate(self.seed_records)]
        features[f"{label}: confidence"] = (seed_best**8).sum() / ((seed_best**2).sum() + 1)
        if not self.is_deduplication:
            features[f"{label}: one-to-one"] = CardinalityModel("one-to-one").apply_cardinality(
                self.pairs, log_odds + 1
            )
            return features
        graph = NeighbourGraph(*self._sides, log_odds, is_symmetric=True).compute_attributes(slice(None))
        for index in range(1, 7):
            features[f"{label}: {NEIGHBOUR_ATTRIBUTES[index]}"] = np.arcsinh(graph[:, index])
        return features

    def describe_density(self, label: str, log_odds: Floats) -> Features:
        """Locate each pair in the histogram of `log_odds`. A valley tends to separate matches from non-matches."""
        weights, seed_count = self.weights, sum(map(len, self.seed_records))
        counts = np.histogram(log_odds.clip(max=HISTOGRAM_EDGES[-1]), HISTOGRAM_EDGES, weights=weights)[0]
        smoothed = np.convolve(np.pad(counts, 2, "edge"), [1, 2, 3, 2, 1], "valid") / 9
        density = np.log(smoothed + 1 + 0.0005 * seed_count)
        lower_peaks, upper_peaks = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        depths = np.minimum(lower_peaks, upper_peaks) - density
        curves = {
            "valley below": np.maximum.accumulate(depths),
            "valley above": -np.maximum.accumulate(depths[::-1])[::-1],
            "density slope": np.gradient(density),
            "peak above": upper_peaks - density,
            "pairs above per record": -np.log(np.cumsum(counts[::-1])[::-1] / seed_count + 0.01),
        }
        centres = HISTOGRAM_EDGES[:-1] + np.diff(HISTOGRAM_EDGES) / 2
        return {f"{label}: {name}": np.interp(log_odds, centres, curve) for name, curve in curves.items()}

    @property
    def _sides(self) -> tuple[Indices, Indices]:
        return self.pairs.left, self.pairs.right

    def _order_tables(self) -> tuple[Indices, Indices]:
        """Return the seed records of the smaller table, and those of the larger one."""
        first, last = self.seed_records[0], self.seed_records[-1]
        return (first, last) if self.table_sizes[0] <= self.table_sizes[-1] else (last, first)

    def _order_sides(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Put the values of the smaller table first or, in deduplication, the lower value of each pair."""
        if self.is_deduplication:
            return np.minimum(left, right), np.maximum(left, right)
        return (left, right) if self.table_sizes[0] <= self.table_sizes[1] else (right, left)

    def _find_top_scores(self, scores: Floats, floor: float) -> tuple[Floats, Floats]:
        """Return the highest and the second highest of the `scores` of each record."""
        records, scores = np.concatenate(self._sides), np.tile(scores, 2).astype(float)
        best, second = np.full((2, sum(self.table_sizes)), floor, float)
        np.maximum.at(best, records, scores)
        is_best: NDArray[np.bool_] = scores == best[records]
        np.maximum.at(second, records[~is_best], scores[~is_best])
        is_tied = np.bincount(records[is_best], minlength=len(best)) > 1
        second[is_tied] = best[is_tied]
        return best, second
