"""Splink without labels on historical-50k, for unsupervised.py, which runs it in an interpreter that has Splink 5.

python benchmarks/splink_by_em.py RECORDS.csv OUT.csv

Writes each record's cluster at several thresholds, one column each.
"""

import sys

import duckdb
import pandas as pd
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

records = pd.read_csv(sys.argv[1], dtype=str, keep_default_na=False, na_values="")
settings = SettingsCreator(
    link_type="dedupe_only",
    unique_id_column_name="id",
    comparisons=[
        cl.ForenameSurnameComparison("first_name", "surname", forename_surname_concat_col_name="first_and_surname"),
        cl.DateOfBirthComparison("dob", input_is_string=True),
        cl.LevenshteinAtThresholds("postcode_fake", [1, 2]),
        *(cl.ExactMatch(name).configure(term_frequency_adjustments=True) for name in ("birth_place", "occupation")),
        cl.ExactMatch("gender"),
    ],
    blocking_rules_to_generate_predictions=[
        *(block_on(name) for name in ("surname", "postcode_fake")),
        *(block_on(name, "substr(first_name, 1, 1)") for name in ("dob", "birth_place")),
        block_on("dob", "birth_place"),
        block_on("first_name", "substr(surname, 1, 2)"),
    ],
)
database = DuckDBAPI(duckdb.connect())
linker = Linker(database.register(records), settings, log_level=40)
deterministic_rules = [block_on("first_name", "surname", "dob"), block_on("dob", "postcode_fake")]
linker.training.estimate_probability_two_random_records_match(deterministic_rules, recall=0.5)
linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=1)
for rule in (block_on("first_name", "surname"), block_on("dob")):
    linker.training.estimate_parameters_using_expectation_maximisation(rule, estimate_without_term_frequencies=True)
predictions = linker.inference.predict(threshold_match_probability=0.1)

clusters = {}
for threshold in (0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99):
    clustering = linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, threshold)
    clusters[threshold] = clustering.as_pandas_dataframe().set_index("id")["cluster_id"]
pd.DataFrame(clusters).loc[records["id"]].to_csv(sys.argv[2], index=False)
