import random

import pytest

import frugalink
from tests.engine.learning import hard_cases
from tests.engine.learning.hard_cases import CASES, build_tables, list_linked_ids, run_job

# Each case plants at least three hard non-matches, so one false link allows only for a chance resemblance.
# Two rows with placeholders for everything but a common name cannot be decided.
DEFAULT_ERROR_LIMITS, ERROR_LIMITS = (1, 0), {hard_cases.make_placeholders: (3, 3)}  # False and missed links.
PROPERTY_CASES = [hard_cases.make_spouses, hard_cases.make_alias_rows, hard_cases.make_generic_suffixes]


@pytest.mark.parametrize("case", CASES)
def test_default_job_links_matches_and_separates_hard_non_matches(case):
    tables, matches = build_tables(case)
    links, (false_limit, missed_limit) = list_linked_ids(run_job(tables)), ERROR_LIMITS.get(case, DEFAULT_ERROR_LIMITS)
    assert len(links - matches) <= false_limit
    assert len(matches - links) <= missed_limit


@pytest.mark.parametrize("case", PROPERTY_CASES)
def test_result_is_independent_of_row_order_column_order_and_copies(case):
    rng, (tables, _) = random.Random(1), build_tables(case, seed=1)
    expected = run_job(tables)

    shuffled = run_job([rng.sample(table, len(table)) for table in tables])
    assert list_linked_ids(shuffled) == list_linked_ids(expected)
    assert sorted(shuffled.scores["probability"]) == pytest.approx(sorted(expected.scores["probability"]))

    reversed_columns = run_job([[dict(reversed(row.items())) for row in table] for table in tables])
    assert list_linked_ids(reversed_columns) == list_linked_ids(expected)

    original = rng.choice(tables[0])
    copies = [original | {"id": f"a copy {index}"} for index in range(60)]
    links = list_linked_ids(run_job([tables[0] + copies, *tables[1:]]))
    assert {pair for pair in links if "copy" not in pair[0]} == list_linked_ids(expected)
    original_links = {other for pair in links if original["id"] in pair for other in pair if "copy" not in other}
    copy_links = {right for left, right in links if left == "a copy 0" and "copy" not in right}
    assert copy_links | {original["id"]} == original_links | {original["id"]}


@pytest.mark.parametrize("wrong_count", [1, 5])
def test_surprising_answers_change_only_their_own_pairs(tmp_path, wrong_count):
    tables, matches = build_tables(hard_cases.make_clipped_words)
    rejected = sorted(matches)[:wrong_count]
    (path := tmp_path / "answers.csv").write_text(
        "left_id,right_id,label\n" + "".join(f"{a},{b},no match\n" for a, b in rejected)
    )
    assert list_linked_ids(run_job(tables, answers=path)) == matches - set(rejected)


def test_answer_separates_one_copy_from_its_exact_duplicates(tmp_path):
    rows = [{"id": str(index), "company": name} for index, name in enumerate(["Akzo Nobel"] * 4 + ["Solvay"])]
    (path := tmp_path / "answers.csv").write_text("left_id,right_id,label\n0,3,no match\n")
    assert list_linked_ids(run_job([rows], answers=path)) == {("0", "1"), ("0", "2"), ("1", "2")}


def test_equal_rows_with_only_a_city_are_not_merged():
    tables, matches = build_tables(hard_cases.make_moved_people)
    tables[0] += [{"id": f"sparse {index}", "city": "Leeds"} for index in range(2)]
    assert list_linked_ids(run_job(tables)) == matches


def test_list_of_known_matches_does_not_raise_scores_of_non_matches():
    tables, matches = build_tables(hard_cases.make_strengths)
    labels = [{"left_id": left, "right_id": right, "label": "match"} for left, right in sorted(matches)[:50]]
    model = frugalink.train(*tables, matches=labels).model
    assert list_linked_ids(run_job(tables, model=model)) == matches
