"""The hyperparameters of the ADTree."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from frugalink.errors import InputError

Boosting = Literal["logistic", "exponential", "adac1", "adac2", "adac3"]
MAX_ROUNDS = 1_000_000


@dataclass(frozen=True)
class Hyperparameters:
    """Validated training hyperparameters. `ADTreeClassifier` documents each field."""

    boosting: Boosting = "logistic"
    rounds: int = 1500
    learning_rate: float = 0.4
    smoothing: float = 2.0
    max_depth: int | None = 3
    max_bins: int | None = 64
    max_rows: int | None = 40_000
    attribute_share: float = 0.35
    threshold_stride: int = 12
    nodes_searched: int | None = 4
    among_best: int = 1

    def __post_init__(self) -> None:
        if self.boosting not in get_args(Boosting):
            raise InputError(f"boosting must be one of {', '.join(get_args(Boosting))}, got {self.boosting!r}.")
        for name, limit in (("learning_rate", 1), ("attribute_share", 1), ("smoothing", 1e9)):
            if not 0 < getattr(self, name) <= limit:
                raise InputError(f"{name} must be above 0 and at most {limit:g}, got {getattr(self, name)!r}.")
        optional_names = ("max_depth", "max_bins", "max_rows", "nodes_searched")
        for name in ("rounds", "threshold_stride", "among_best", *optional_names):
            value = getattr(self, name)
            if not ((value is None and name in optional_names) or (isinstance(value, Integral) and int(value) >= 1)):
                raise InputError(f"{name} must be a positive integer, got {value!r}.")
        if self.rounds > MAX_ROUNDS:
            raise InputError(f"rounds must be at most {MAX_ROUNDS:,}, got {self.rounds:,}.")


# Freund and Mason's algorithm as Weka implements it: each round evaluates every threshold under every node.
REFERENCE_HYPERPARAMETERS = Hyperparameters(
    "exponential",
    rounds=200,
    learning_rate=1.0,
    smoothing=1.0,
    max_depth=None,
    max_bins=None,
    max_rows=None,
    attribute_share=1.0,
    threshold_stride=1,
    nodes_searched=None,
)
