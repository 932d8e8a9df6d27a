"""Evidence requests, and the responses that a job has acquired."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

lazy from frugalink.engine.evidence.record_index import RecordIndex


@dataclass(frozen=True)
class EvidenceRequest:
    type_name: str  # The name of its `RequestType`.
    provider_name: str
    key: str  # Its cache key among the provider's responses.
    record_indices: tuple[int, ...]  # The records that it covers, or whose pairs it covers.


class EvidenceSet:
    """Its content depends only on which responses it holds, so a resumed job equals an uninterrupted one.

    A target is a record index, or a pair key for a request type of scope "pair".
    """

    def __init__(self, records: RecordIndex) -> None:
        self.records = records
        self.responses: dict[EvidenceRequest, Any] = {}  # JSON, in order of arrival.
        # By request type name: the mask of covered records, and the response for each target.
        self.coverage: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(len(records), bool))
        self.target_responses: dict[str, dict[int, Any]] = defaultdict(dict)
        self._indexes: dict[object, Any] = {}

    def get_index[T](self, factory: Callable[[RecordIndex], T]) -> T:
        """Return a source's own index of the responses, which `factory` creates empty once for this set."""
        if factory not in self._indexes:
            self._indexes[factory] = factory(self.records)
        return self._indexes[factory]

    def get_pair_coverage(self, type_name: str, pair_keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.isin(pair_keys, np.fromiter(self.target_responses[type_name], np.int64))
