"""Schema-independent features of a pair: its attributes, pooled over the fields of each kind.

A feature is named by the kind and the comparator, so a new comparator becomes a feature when the prior is retrained.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes import names
from frugalink.classifiers.base import Matrix
from frugalink.log_odds import to_probability
from frugalink.records.fields import Field, sort_fields

type Column = NDArray[np.float32]
type Features = dict[str, Any]  # An array with a value for each pair, or one number for all pairs.

MEAN_SIMILARITY, ABBREVIATION_LOG_ODDS = "mean similarity", "abbreviation log-odds"
_GROUP_BY_KIND = frozendict(name="text", organisation="text")  # Kind inference often confuses these three.
_DISTANCE_REGEX = re.compile(r"apart|left over|lacks|difference|excess|region|conflict|unaligned")
_IDF_REGEX = re.compile(rf"weight|left over|{names.MAX_SHARED_IDF}|{names.EXACT_MATCH_IDF}")
_MAGNITUDE_REGEX = re.compile(rf"weight|left over|apart|{names.SHARED_COUNT}")  # These have long tails.
_UNBOUNDED_REGEX = re.compile(r"excess|difference|region")  # These depend on units or on the order of the tables.
_SIMILARITY_SUFFIXES = (names.COSINE, names.ALIGNED_FRACTION, f": {names.STRING_SIMILARITY}")
_DISTANCE_SUFFIXES = (names.EDIT_DISTANCE, names.DIGIT_DISTANCE)
MAIN_FIELD_EXPONENT = 4  # Concentrates the mean of an attribute on the most distinctive field of its kind.
AGREEMENT_SIMILARITY, DISAGREEMENT_SIMILARITY = 0.7, 0.35


@dataclass(frozen=True)
class AttributeKey:
    """What an attribute name says. `field_index` is None for an attribute that spans fields."""

    field_index: int | None
    suffix: str  # The name without the field label.

    @classmethod
    def from_name(cls, name: str, fields: Sequence[Field]) -> AttributeKey:
        if name.endswith(": swapped"):
            return cls(None, "swapped")
        if "the other record lacks" in name:  # Spans fields, even if one of them has the label "title".
            return cls(None, name)
        indices = [k for k, field in enumerate(fields) if name.startswith((f"{field.label}: ", f"{field.label}, "))]
        index = max(indices, key=lambda k: len(fields[k].label), default=None)
        return cls(index, name if index is None else name.removeprefix(fields[index].label))

    @property
    def direction(self) -> int:
        """1 if the attribute rises with similarity, and -1 if it falls."""
        return -1 if _DISTANCE_REGEX.search(self.suffix) else 1


class PairFeatureEncoder:
    """`own_vectors` compare records with themselves, one matrix for each table. They show how rare values are."""

    def __init__(
        self, fields: Sequence[Field], attribute_names: Sequence[str], own_vectors: Sequence[Matrix], record_count: int
    ) -> None:
        fields = sort_fields(fields)
        self._groups = [_GROUP_BY_KIND.get(field.kind, field.kind) for field in fields]
        self._keys = [AttributeKey.from_name(name, fields) for name in attribute_names]
        self.directions = np.array([key.direction for key in self._keys], float)
        self._max_idf = float(np.log1p(record_count))
        fill_rates, distinctiveness = zip(*map(self._describe_fields, own_vectors), strict=True)
        self._fill_rates, self._distinctiveness = np.min(fill_rates, axis=0), np.max(distinctiveness, axis=0)

    def compute_features(self, vectors: Matrix) -> Features:
        columns = np.ascontiguousarray(vectors.T)
        return self._pool_attributes(columns) | self._pool_similarities(columns)

    def compute_mean_similarity(self, vectors: Matrix) -> Column:
        return self._average_similarities(self._compute_similarities(vectors.T))

    def _average_similarities(self, similarities: Matrix) -> Column:
        return np.nan_to_num(_compute_mean(similarities, self._distinctiveness**2))

    def _compute_similarities(self, columns: Matrix) -> Matrix:
        """Return a row for each field, with values from 0 to 1. `columns` has a row for each attribute."""
        rows = []
        for field_index in range(len(self._groups)):
            is_equal = self._select(columns, field_index, names.EXACT_MATCH_IDF)[:1] > 0
            distances = self._select(columns, field_index, *_DISTANCE_SUFFIXES)
            parts = [self._select(columns, field_index, *_SIMILARITY_SUFFIXES) ** 1.5, 2 / (2 + distances**2)]
            if self._groups[field_index] == "number":
                parts.append(0.6 * self._select(columns, field_index, ": ratio").clip(0) ** 8)
            similarity = _compute_mean(np.vstack(parts))
            # Any shared word raises the abbreviation score, so that counts only for values that share none.
            for score in self._select(columns, field_index, names.ABBREVIATION):
                is_disjoint = self._select(columns, field_index, names.SHARED_COUNT)[0] == 0
                probability = to_probability((score - self._max_idf) / 2)
                similarity = np.where(is_disjoint, np.fmax(similarity, probability), similarity)
            rows.append(np.where(is_equal.any(axis=0), 1, similarity))
        return np.array(rows, np.float32)

    def _select(self, columns: Matrix, field_index: int, *suffixes: str) -> Matrix:
        return columns[[key.field_index == field_index and key.suffix.endswith(suffixes) for key in self._keys]]

    def _describe_fields(self, own_vectors: Matrix) -> tuple[Column, Column]:
        """Return each field's fraction of records with a value, and the mean IDF of those values."""
        columns, idf = own_vectors.T, []
        for index in range(len(self._groups)):
            rows = self._select(columns, index, names.EXACT_MATCH_IDF, names.SHARED_WEIGHT, names.MAX_SHARED_IDF)[:1]
            idf.append(np.minimum(rows.ravel() / self._max_idf, 1))
        fill_rates = np.isfinite(idf).sum(axis=1) / max(len(own_vectors), 1)
        return fill_rates.astype(np.float32), np.nan_to_num(_compute_mean(np.array(idf).T), nan=0.01)

    def _pool_attributes(self, columns: Matrix) -> Features:
        indices_by_feature = defaultdict(list)
        for index, key in enumerate(self._keys):
            group = "" if key.field_index is None else self._groups[key.field_index]
            indices_by_feature[group + re.sub(r", (one|other) side$", "", key.suffix)].append(index)
        field_weights = (self._distinctiveness * self._fill_rates) ** MAIN_FIELD_EXPONENT + 1e-9
        features: Features = {}
        for name, indices in indices_by_feature.items():
            keys = [self._keys[index] for index in indices]
            if _UNBOUNDED_REGEX.search(name):
                continue
            rows = columns[indices] * np.float32(keys[0].direction / (self._max_idf if _IDF_REGEX.search(name) else 1))
            if _MAGNITUDE_REGEX.search(name):
                rows = np.arcsinh(rows)
            if keys[0].field_index is None:
                features[name] = np.fmax.reduce(rows)
            else:
                features[name] = _compute_mean(rows, field_weights[[key.field_index for key in keys]])
        return features

    def _pool_similarities(self, columns: Matrix) -> Features:
        similarities, weights = self._compute_similarities(columns), self._distinctiveness
        is_present, is_distinctive = np.isfinite(similarities), weights >= 0.8 * weights.max()
        exact_idf = columns[[key.suffix == f": {names.EXACT_MATCH_IDF}" for key in self._keys]]
        features: Features = {
            MEAN_SIMILARITY: self._average_similarities(similarities),
            "lowest distinctive similarity": np.fmin.reduce(similarities[is_distinctive]),
            "highest distinctive similarity": np.fmax.reduce(similarities[is_distinctive]),
            "total exact IDF": np.nansum(exact_idf, axis=0) / np.float32(self._max_idf),
            "agreement weight": weights**2 @ (similarities > AGREEMENT_SIMILARITY),
            "disagreement weight": -(weights**2) @ (similarities < DISAGREEMENT_SIMILARITY),
            "compared weight": weights**2 @ is_present,
            "compared fraction": weights**2 @ is_present / (weights**2 @ self._fill_rates + 1e-6),
        }
        if abbreviations := [k for k, key in enumerate(self._keys) if key.suffix.endswith(names.ABBREVIATION)]:
            features[ABBREVIATION_LOG_ODDS] = np.fmax.reduce(columns[abbreviations]) - np.float32(self._max_idf)
        for group in dict.fromkeys(self._groups):
            mask = np.array(self._groups) == group
            features[f"{group}: lowest similarity"] = np.fmin.reduce(similarities[mask])
            features[f"{group}: highest similarity"] = np.fmax.reduce(similarities[mask])
        return features


def _compute_mean(rows: Matrix, weights: Column | None = None) -> Column:
    """Return the weighted mean of `rows`, ignoring missing values. It is NaN where all are missing."""
    if len(rows) == 1:
        return rows[0]
    weights, is_present = np.ones(len(rows), np.float32) if weights is None else weights, np.isfinite(rows)
    totals = weights @ is_present
    return np.asarray(weights @ np.where(is_present, rows, 0) / np.where(totals > 0, totals, np.nan), np.float32)
