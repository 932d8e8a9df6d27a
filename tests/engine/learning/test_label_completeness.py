import frugalink
from tests.records.test_column_screening import generate_people, get_links

MATCHES = [(f"p{index}", f"p{index}") for index in range(60)]


def test_incomplete_matches_are_positive_examples_only():
    result = frugalink.train(*generate_people(), matches=MATCHES[:12])
    assert "list of matches is incomplete" in str(result.summary)
    assert "taken as non-matches" not in str(result.summary)
    assert get_links(generate_people(1), model=result.model).keys() == set(MATCHES)


def test_complete_matches_train_requested_classifier():
    result = frugalink.train(*generate_people(), matches=MATCHES, classifier="adtree")
    assert "incomplete" not in str(result.summary)
    assert result.model.matcher.classifier.to_json()["kind"] == "adtree"
