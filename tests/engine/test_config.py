import math

import pytest

from frugalink import InputError, JobConfig
from frugalink.engine.project import MatchRules

PROJECT = """
lookup = "local:register.csv"
threshold = 0.9
id = "customer_no"
merged = "out/merged.xlsx"

[synonyms]
Bob = "Robert"
St = "Street"

[rules]
must_not_conflict = "vat"
"""


def test_options_override_and_extend_the_project_file(tmp_path):
    (path := tmp_path / "frugalink.toml").write_text(PROJECT)
    config = JobConfig.from_options(project=path, id="key", synonyms={"St": "Saint"}, threshold=None)
    assert (config.id, config.threshold, config.rules) == ("key", 0.9, MatchRules(must_not_conflict=("vat",)))
    assert config.synonyms == {"Bob": "Robert", "St": "Saint"}
    assert config.lookup == (f"local:{tmp_path / 'register.csv'}",)
    assert config.project.merged == tmp_path / "out/merged.xlsx"


def test_threshold_sets_the_cost_ratio_and_overrides_the_model():
    costs = JobConfig.from_options(threshold=0.8, fn_cost=10).get_error_costs(threshold_log_odds=5.0)
    assert costs == pytest.approx((40, 10))
    assert costs.threshold_log_odds == pytest.approx(math.log(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 90}, "above 0 and below 1"),
        ({"threshold": 0.9, "fp_cost": 1, "fn_cost": 2}, "already set the threshold"),
        ({"rules": {"never": ["vat"]}}, "unknown key 'never'"),
        ({"rules": ["vat"]}, "must be a table"),
        ({"benefit": "best"}, "expected-cost, svm"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        JobConfig.from_options(**options)
