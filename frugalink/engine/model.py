"""The trained model, and its JSON format. The keys are format version 1: they do not follow Python names."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from frugalink import classifiers
from frugalink.engine.effect_model import EffectModel
from frugalink.engine.inference.belief_propagation import CardinalityModel
from frugalink.engine.matcher import Matcher
from frugalink.errors import InputError
from frugalink.log_odds import Floats
from frugalink.records.writer import write_atomically

FORMAT, VERSION = "frugalink model", 1
type Task = Literal["link", "dedupe"]


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that training learns. Pass it, or the file that `save` writes, as `model=`."""

    task: Task
    matcher: Matcher
    cardinality_model: CardinalityModel
    # The probability that blocking missed the match of an unmatched record, by dataset and by whether it is covered.
    blocking_miss_probability: Floats
    threshold_log_odds: float | None = None  # The threshold for the precision that was requested in training.
    evidence_classifier: classifiers.Classifier | None = None  # Gives the log-odds that evidence adds.
    effect_model: EffectModel | None = None
    collapses_duplicates: bool = False  # If True, blocking and term frequencies see each distinct record once.

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object that `save` writes."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "task": self.task,
            "matcher": self.matcher.to_json(),
            "rivalry": {
                "cardinality": self.cardinality_model.cardinality,
                "scale": self.cardinality_model.scale,
                "shift": self.cardinality_model.shift,
                "left_reluctance": self.cardinality_model.left_extra_match_penalty,
                "right_reluctance": self.cardinality_model.right_extra_match_penalty,
                "copies_as_one": self.cardinality_model.merge_exact_duplicates,
            },
            "hiding": self.blocking_miss_probability.tolist(),
            "threshold": self.threshold_log_odds,
            "evidence": self.evidence_classifier and self.evidence_classifier.to_json(),
            "outlook": self.effect_model and self.effect_model.to_json(),
            **({"collapse_duplicates": True} if self.collapses_duplicates else {}),  # Job ids hash this object.
        }

    @classmethod
    def from_json(cls, data: Any) -> Model:
        """Return the model of the JSON object `data`, or raise `InputError` if it is not a valid model."""
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError("It is not a frugalink model.")
        if data.get("version") != VERSION:
            raise InputError(f"The model has unsupported format version {data.get('version')}. Upgrade frugalink.")
        try:
            stored = data["rivalry"]
            scale, shift, left, right = (
                float(stored[key]) for key in ("scale", "shift", "left_reluctance", "right_reluctance")
            )
            return cls(
                data["task"],
                Matcher.from_json(data["matcher"]),
                CardinalityModel(stored["cardinality"], scale, shift, left, right, bool(stored.get("copies_as_one"))),
                np.array(data["hiding"], float).reshape(2, 2),
                data["threshold"] and float(data["threshold"]),
                data["evidence"] and classifiers.from_json(data["evidence"]),
                data["outlook"] and EffectModel.from_json(data["outlook"]),
                bool(data.get("collapse_duplicates")),
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The model is corrupt ({type(error).__name__}: {error}). Train it again.") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` atomically, or raise `InputError` if `path` is not writable."""
        write_atomically(path, json.dumps(self.to_json()).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Return the model in the file `path`, or raise `InputError` if it is unreadable or not a valid model."""
        try:
            return cls.from_json(json.loads(Path(path).expanduser().read_bytes()))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except ValueError, RecursionError:
            raise InputError(f"{path} is not a frugalink model: it is not JSON.") from None

    def rules(self, most: int | None = None) -> str:
        """Return the classifiers as text: the `most` rules of highest importance of each, or all if it is None."""
        cascade = self.matcher.cascade
        stages = {
            "From the records' fields": cascade.classifier,
            "Added to that, in proportion to the same attributes": cascade.linear_term,
            "Added to that, from the neighbouring pairs": cascade.collective,
            "Added to that, from the evidence": self.evidence_classifier,
        }
        return "\n\n".join(f"{title}:\n{classifiers.rules(stage, most)}" for title, stage in stages.items() if stage)

    def svg(self, most: int | None = None) -> str:
        """Return an SVG drawing of the field classifier: its `most` rules of highest importance, or all."""
        return classifiers.svg(self.matcher.classifier, most)
