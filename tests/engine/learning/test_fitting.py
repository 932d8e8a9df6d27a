import pytest

from frugalink.engine.learning.fitting import TrainingConfig, fit_supervised
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from tests.engine.learning.synthetic_data import generate_people


@pytest.mark.parametrize(
    ("label_columns", "expected_kind", "expected_note"),
    [((), "adtree", "Blocking kept 80 of the 80"), (("match",), "svm", "logistic regression, stored as 'svm'")],
)
def test_fit_supervised_reports_fallback_to_unsupervised_training(label_columns, expected_kind, expected_note):
    datasets = Datasets(tuple(generate_people(range(80), range(80))))
    labels = read_labels([(str(k), str(k), *label_columns) for k in range(1, 81)], datasets)
    fit = fit_supervised(datasets, labels, TrainingConfig({}, "adtree", None, None, 0), cost_ratio=1.0)
    assert fit.model.matcher.classifier.to_json()["kind"] == expected_kind
    (note,) = fit.notes
    assert expected_note in note
