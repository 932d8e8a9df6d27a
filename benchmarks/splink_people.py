"""Splink's side of versus_splink.py, which runs it in an interpreter that has Splink 5 and pandas.

    python benchmarks/splink_people.py TASK OUT.parquet THREADS {labels,em}

It estimates u from random pairs, and m from the labels of TASK/train or by EM on TASK/test. Then it scores
TASK/test. It does not cluster.
"""

import sys
from pathlib import Path

import duckdb
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

task_directory, output_path, thread_count, training_method = Path(sys.argv[1]), *sys.argv[2:]
connection = duckdb.connect(config={"threads": int(thread_count)})


def read_columns(split, file_name, columns):
    path = str(task_directory / split / file_name)
    return connection.read_csv(path, all_varchar=True).project(columns).to_arrow_table()


def read_records(split):
    normalized_sql = (
        "regexp_replace(regexp_replace(columns(* exclude id), '[-/'']', '', 'g'), '[^\\pL\\pN]+', ' ', 'g')"
    )
    return read_columns(split, "records.csv", f"id as unique_id, nullif(trim({normalized_sql}), '')")


def create_name_comparison(column):
    return cl.JaroWinklerAtThresholds(column, [0.92, 0.88, 0.7])


test = read_records("test")
comparisons = [
    create_name_comparison("first_name"),
    create_name_comparison("surname"),
    cl.DamerauLevenshteinAtThresholds("dob", [1, 2]),
]
comparisons += [cl.ExactMatch("gender"), cl.ExactMatch("occupation")]
if "street" in test.column_names:
    comparisons += [
        create_name_comparison("street"),
        create_name_comparison("city"),
        cl.LevenshteinAtThresholds("postcode", [1, 2, 3]),
    ]
    # Among a million records, a rule on one name alone would give billions of pairs.
    rules = [
        *(("first_name", other) for other in ("surname", "dob")),
        *(("surname", other) for other in ("dob", "city")),
        ("dob", "city"),
        ("postcode",),
        ("street",),
    ]
else:
    comparisons += [create_name_comparison("birth_place"), cl.LevenshteinAtThresholds("postcode_fake", [1, 2, 3])]
    rules = [(column,) for column in ("surname", "postcode_fake", "dob", "birth_place", "first_name")]
    rules += [("substr(first_name,1,1)", "substr(surname,1,3)"), ("substr(postcode_fake,1,4)",)]

settings = SettingsCreator(
    link_type="dedupe_only",
    comparisons=[comparison.configure(term_frequency_adjustments=True) for comparison in comparisons],
    blocking_rules_to_generate_predictions=[block_on(*rule) for rule in rules],
    retain_matching_columns=False,
)
database = DuckDBAPI(connection)
if training_method == "labels":
    train = read_records("train")
    matches = read_columns("train", "matches.csv", "left_id as unique_id_l, right_id as unique_id_r")
    settings.probability_two_random_records_match = 2 * len(matches) / len(train) / len(test)
    linker = Linker(database.register(train), settings, log_level=40)
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
    labels = linker.table_management.register_labels_table(database.register(matches))
    linker.training.estimate_m_from_pairwise_labels(labels)
    linker = Linker(database.register(test), linker.misc.save_model_to_json(), log_level=40)
else:
    linker = Linker(database.register(test), settings, log_level=40)
    linker.training.estimate_probability_two_random_records_match([block_on("first_name", "surname", "dob")], 0.4)
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
    for rule in (block_on("first_name", "surname"), block_on("dob", "city")):
        linker.training.estimate_parameters_using_expectation_maximisation(rule, estimate_without_term_frequencies=True)
linker.inference.predict(threshold_match_weight=-15).to_parquet(output_path, overwrite=True)
