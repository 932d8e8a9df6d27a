"""The trained field-only model and its stored format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from frugalink import classifiers
from frugalink.attributes.token_omission import OmissionWeights
from frugalink.classifiers import Classifier
from frugalink.engine.matcher.cascade import ClassifierCascade
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.prefilter import Prefilter
from frugalink.engine.matcher.record_encoding import ComparisonSettings
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import ATTRIBUTE_VERSION, Field, bind_fields
from frugalink.records.kind_inference import FIELD_KINDS


@dataclass(frozen=True)
class Matcher:
    settings: ComparisonSettings
    omission_weights: dict[str, OmissionWeights]  # By field label.
    cascade: ClassifierCascade
    missed_matches_per_record: float  # Matches that blocking missed in training.

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.settings.fields

    @property
    def classifier(self) -> Classifier:
        return self.cascade.classifier

    def bind(self, datasets: Datasets) -> Matcher:
        """Return a copy whose fields have the column names and the placeholders of `datasets`."""
        return replace(self, settings=replace(self.settings, fields=bind_fields(self.fields, datasets)))

    def add_learned_attributes(self, comparator: PairComparator) -> PairComparator:
        """Return a copy of `comparator` that computes every attribute of the classifier."""
        extended = comparator.with_omission_weights({label: [table] for label, table in self.omission_weights.items()})
        if extended.attribute_names != self.classifier.attributes:
            raise InputError("The model's attributes differ from those of this frugalink version. Train it again.")
        return extended

    def to_json(self) -> dict[str, Any]:
        """Return the stored format. It is hashed into the job id, so its keys and value types must not change."""
        settings, cascade = self.settings, self.cascade
        return {
            "version": self.fields[0].version,
            "fields": [_serialize_field(field) for field in self.fields],
            **({"synonyms": dict(synonyms)} if (synonyms := self.fields[0].synonyms) else {}),
            "symmetric": settings.is_symmetric,
            "trained_on": settings.training_record_count,
            "regions": dict(settings.region_populations),
            "missed": self.missed_matches_per_record,
            "habits": self.omission_weights,
            **_serialize_prefilter(cascade.prefilter),
            "classifier": cascade.classifier.to_json(),
            "trend": cascade.linear_term and cascade.linear_term.to_json(),
            "collective": cascade.collective and cascade.collective.to_json(),
        }

    @classmethod
    def from_json(cls, stored: Any) -> Matcher:
        if not isinstance(stored, dict) or stored.get("version") not in range(1, ATTRIBUTE_VERSION + 1):
            raise InputError(
                f"The model's matcher does not have a format version from 1 to {ATTRIBUTE_VERSION}. "
                "Upgrade frugalink, or train again."
            )

        def parse_optional(key: str) -> Classifier | None:
            return None if stored[key] is None else classifiers.from_json(stored[key])

        try:
            synonyms = frozendict({term: str(form) for term, form in stored.get("synonyms", {}).items()})
            fields = tuple(_parse_field(field, synonyms, stored["version"]) for field in stored["fields"])
            populations = _parse_floats(stored["regions"])
            settings = ComparisonSettings(fields, bool(stored["symmetric"]), int(stored["trained_on"]), populations)
            weights: dict[str, OmissionWeights] = {
                label: [_parse_floats(left), _parse_floats(right)] for label, (left, right) in stored["habits"].items()
            }
            classifier = classifiers.from_json(stored["classifier"])
            prefilter = _parse_prefilter(parse_optional("screen"), stored.get("screen_thresholds"))
            cascade = ClassifierCascade(prefilter, classifier, parse_optional("trend"), parse_optional("collective"))
            missed_rate = float(stored["missed"])
        except InputError:
            raise
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"The model's matcher is corrupt: {error!r}") from error
        if not (fields and all(field.kind in FIELD_KINDS for field in fields) and missed_rate > 0):
            raise InputError("The model's matcher is corrupt: it needs 'fields' of known kinds and 'missed' above 0.")
        return cls(settings, weights, cascade, missed_rate)


def _serialize_prefilter(prefilter: Prefilter | None) -> dict[str, Any]:
    """Return the stored keys of `prefilter`. Default thresholds are omitted, as in version 1."""
    if prefilter is None or prefilter == Prefilter(prefilter.classifier):
        return {"screen": prefilter and prefilter.classifier.to_json()}
    thresholds = [prefilter.rejection_log_odds, prefilter.acceptance_log_odds]
    return {"screen": prefilter.classifier.to_json(), "screen_thresholds": thresholds}


def _parse_prefilter(classifier: Classifier | None, thresholds: Any) -> Prefilter | None:
    if classifier is None or thresholds is None:
        return None if classifier is None else Prefilter(classifier)
    rejection, acceptance = thresholds
    return Prefilter(classifier, float(rejection), None if acceptance is None else float(acceptance))


def _serialize_field(field: Field) -> dict[str, Any]:
    """Return the stored form of `field`. Keys with default values are omitted, as in version 1."""
    optional = {
        "role": field.role,
        "extra_left": list(field.extra_left),
        "extra_right": list(field.extra_right),
        "label": None if field.label == replace(field, label="").label else field.label,
    }
    return {"left": field.left, "right": field.right, "kind": field.kind} | {
        key: value for key, value in optional.items() if value
    }


def _parse_field(stored: dict[str, Any], synonyms: Mapping[str, str], version: int) -> Field:
    extra_left, extra_right = (tuple(stored.get(key, ())) for key in ("extra_left", "extra_right"))
    field = Field(
        stored["left"], stored["right"], stored["kind"], stored.get("role"), extra_left, extra_right, synonyms
    )
    return replace(field, version=version, label=stored.get("label", ""))


def _parse_floats(stored: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in stored.items()}
