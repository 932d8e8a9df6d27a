import numpy as np

from frugalink.records.abbreviation_blocking import MAX_CANDIDATES, find_abbreviation_candidates

ABBREVIATIONS = {
    "NASA": "National Aeronautics and Space Administration",
    "XML": "Extensible Markup Language",
    "W3C": "World Wide Web Consortium",
    "B2C": "business to consumer",
    "I.B.M. Corp.": "International Business Machines",
    "UTC": "Coordinated Universal Time",
    "NGOs": "non-governmental organization",
    "DNA": "deoxyribonucleic acid",
    "INTERPOL": "International Police",
    "МГУ": "Московский государственный университет",
    "ENS": "École normale supérieure",
}


def find_row_pairs(left, right=None):
    """Return the candidates as (row in `left`, row in `right`). If `right` is None, deduplicate `left`."""
    right_offset = None if right is None else len(left)
    pairs = find_abbreviation_candidates(left + (right or []), right_offset)
    assert (np.diff(pairs.keys) > 0).all()
    return set(zip(pairs.left.tolist(), (pairs.right - (right_offset or 0)).tolist(), strict=True))


def test_candidates_cover_every_abbreviation_style_on_either_side():
    short_forms, long_forms, row_count = list(ABBREVIATIONS), list(ABBREVIATIONS.values()), len(ABBREVIATIONS)
    assert find_row_pairs(short_forms, long_forms) >= {(row, row) for row in range(row_count)}
    assert find_row_pairs(long_forms, short_forms) == {(b, a) for a, b in find_row_pairs(short_forms, long_forms)}
    assert find_row_pairs(long_forms + short_forms) >= {(row, row + row_count) for row in range(row_count)}


def test_lower_case_short_forms_are_detected_in_column_of_short_names():
    assert (1, 0) in find_row_pairs(["cpu", "ram"], ["random access memory"])


def test_no_candidates_without_abbreviations():
    assert find_row_pairs(["Maria Lopez", "Chen Wei", None], ["Mario Lopes", ""]) == set()
    assert find_row_pairs(["JOHNSON", "MILLER"], ["JOHNSTON AND SONS"]) == set()
    assert find_row_pairs([], []) == find_row_pairs(["AB", None], [None, "?"]) == find_row_pairs(["AB"], []) == set()


def test_candidates_are_bounded_and_include_all_matches():
    letters = np.random.default_rng(0).choice(list("abcdefghilmnoprstu"), (3000, 3, 7))
    long_forms = [" ".join(map("".join, name)) for name in letters]
    short_forms = ["".join(name[:, 0]).upper() for name in letters]
    pairs = find_row_pairs(short_forms, long_forms)
    assert len(pairs) <= 2 * MAX_CANDIDATES * len(long_forms)
    assert pairs >= {(row, row) for row in range(len(long_forms))}


def test_candidate_count_is_linear_for_identical_names():
    assert len(find_row_pairs(["ABC"] * 2000, ["a big cat"] * 2000)) <= 2 * MAX_CANDIDATES * 2000
