import pytest

import frugalink

COMPANIES = ["Acme Widgets Ltd", "Baker & Sons", "Oxfam", "Zenith Optics", "Kwik Fit", "Jewson"]
LEFT = [*COMPANIES, "ACME WIDGETS LIMITED", "Oxfam", "oxfam"]
RIGHT = [name.upper() for name in COMPANIES]
ONE_TO_ONE_LINKS = {(str(k), str(k)) for k in range(1, 7)}
ALL_LINKS = ONE_TO_ONE_LINKS | {("7", "1"), ("8", "3"), ("9", "3")}


def get_links(result):
    return set(result.links.select("left_id", "right_id").rows())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    frugalink.train(COMPANIES, RIGHT, matches=sorted(ONE_TO_ONE_LINKS), model=path)
    return path


def test_exact_duplicates_share_links_on_either_side(model):
    assert get_links(frugalink.link(LEFT, RIGHT)) == ALL_LINKS
    assert get_links(frugalink.link(LEFT, RIGHT, model=model)) == ALL_LINKS
    assert get_links(frugalink.link(RIGHT, LEFT, model=model)) == {pair[::-1] for pair in ALL_LINKS}


def test_declared_cardinality_applies_to_exact_duplicates(model):
    assert frugalink.link(LEFT, RIGHT, model=model, cardinality="one-to-one").links["right_id"].is_unique().all()


def test_review_label_separates_exact_duplicates(model):
    links = get_links(frugalink.link(LEFT, RIGHT, model=model, answers=[("3", "3", 0)]))
    assert links == ALL_LINKS - {("3", "3")}


@pytest.mark.parametrize(("matches", "expected"), [(ALL_LINKS, True), (ONE_TO_ONE_LINKS, False)])
def test_training_labels_determine_duplicate_merging(matches, expected):
    assert (
        frugalink.train(LEFT, RIGHT, matches=sorted(matches)).model.cardinality_model.merge_exact_duplicates is expected
    )


def test_unsupervised_linkage_handles_dataset_of_only_duplicates():
    left = ["Baker & Sons", "Baker and Sons", "Oxfam", "OXFAM", "Oxfam Ltd"]
    assert get_links(frugalink.link(left, COMPANIES)) == {("1", "2"), ("2", "2"), ("3", "3"), ("4", "3"), ("5", "3")}


def test_empty_rows_are_not_exact_duplicates(model):
    notes = frugalink.link([*LEFT, None, None], RIGHT, model=model).summary.notes
    assert notes == ["Rows that repeat an earlier one, and share its links: 3."]


@pytest.mark.parametrize("cardinality", [None, "one-to-one"])
def test_identical_record_outranks_near_duplicate(cardinality):
    rows = [{"company": name, "phone": f"212 555 01{k}{k}"} for k, name in enumerate(COMPANIES)]
    rows.append({"company": COMPANIES[2], "phone": "+1 (212) 555-0122"})
    assert get_links(frugalink.link(rows, rows, cardinality=cardinality)) == ONE_TO_ONE_LINKS | {("7", "7")}
