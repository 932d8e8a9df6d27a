import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frugalink
from frugalink.api.answer_log import AnswerLog
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table
from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets

MATCHES = SHUFFLED_ALIASES[:100]
DATASETS = make_datasets(MATCHES)
IDS = ["007", "=1+1", 'a "b", ü']
TABLE = read_table([{"id": record_id, "name": "x"} for record_id in IDS])
ANSWER = st.tuples(st.sampled_from(IDS), st.sampled_from(IDS[:2]), st.sampled_from(["match", "no match", "unsure"]))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(ANSWER | st.none(), max_size=10))
def test_answer_log_behaves_as_a_stack(tmp_path_factory, steps):
    path, stack = tmp_path_factory.mktemp("answers") / "answers.csv", []
    for step in steps:
        if step:
            AnswerLog(path).add_answer(*step)
            stack.append(step)
        else:
            assert AnswerLog(path).undo_answer() == (stack.pop() if stack else None)
    expected = {(left, right): label for left, right, label in stack}
    assert {answer[:2]: answer.label for answer in AnswerLog(path).current_answers} == expected
    if path.exists():
        labels = read_labels(path, Datasets((TABLE, TABLE)))
        rows = zip(labels.pairs.left, labels.pairs.right - len(TABLE), labels.is_match, strict=True)
        assert not labels.is_complete
        assert {(IDS[a], IDS[b]): bool(is_match) for a, b, is_match in rows} == {
            pair: label == "match" for pair, label in expected.items() if label != "unsure"
        }


def test_existing_file_is_extended_or_rejected_unchanged(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text("Left ID,right_id,label,who\na,b,1,me\na,c,no,me\n")
    AnswerLog(path).add_answer("c", "d", "unsure")
    assert AnswerLog(path).current_answers == [("a", "b", "match"), ("a", "c", "no match"), ("c", "d", "unsure")]
    assert path.read_text().count(",me") == 2
    for text, cause in (
        ("left_id,right_id\na,b\n", "no column"),
        ("left_id,right_id,label,version\na,b,1,2\n", "unsupported format version"),
    ):
        path.write_text(text)
        with pytest.raises(frugalink.InputError, match=cause):
            AnswerLog(path)
        assert path.read_text() == text


def test_deduplication_pairs_are_unordered_and_contradictions_rejected(tmp_path):
    answers = AnswerLog(tmp_path / "answers.csv", is_deduplication=True)
    for answer in (("a", "b", "no match"), ("b", "a", "match"), ("a", "c", "no match")):
        answers.add_answer(*answer)
    with pytest.raises(frugalink.InputError, match="contradicts"):
        answers.add_answer("b", "c", "match")
    assert AnswerLog(answers.path).current_answers == [("b", "a", "match"), ("a", "c", "no match")]


@pytest.mark.parametrize("strategy", ["margin", "committee", "random"])
def test_answers_file_is_valid_for_link_and_train(tmp_path, strategy):
    path, reviewed_pairs = tmp_path / "answers.csv", []
    labeller = frugalink.Labeller(*DATASETS, answers=path, strategy=strategy)
    for index in range(12):
        (question,) = labeller.questions()
        reviewed_pairs.append((question.left.id, question.right.id))
        labeller.answer(
            *reviewed_pairs[-1], "unsure" if index == 0 else "match" if reviewed_pairs[-1] in MATCHES else "no match"
        )
    assert len(set(reviewed_pairs)) == 12
    links = set(frugalink.link(*DATASETS, answers=path).links.select("left_id", "right_id").rows())
    assert all((pair in links) == (pair in MATCHES) for pair in reviewed_pairs[1:])
    model = frugalink.train(*DATASETS, matches=path).model
    assert len(frugalink.link(*DATASETS, model=model).links) > 50
    with pytest.raises(frugalink.InputError, match="is not in"):
        frugalink.Labeller(*make_datasets(SHUFFLED_ALIASES[100:150]), answers=path)


def test_label_command_saves_each_answer_and_supports_undo(tmp_path):
    for name, side in zip(("a.txt", "b.txt"), zip(*MATCHES, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side), encoding="utf-8")
    command = [sys.executable, "-c", "from frugalink.cli import main; main()", "label", "a.txt", "b.txt"]
    process = subprocess.run(command, input="y\nyz?nu", cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [answer.label for answer in AnswerLog(tmp_path / "answers.csv").current_answers] == [
        "match",
        "no match",
        "unsure",
    ]
    assert "Took back" in process.stdout
    assert "1 match, 1 no match, 1 unsure in answers.csv" in process.stdout


def test_batch_update_changes_and_removes_answers_atomically(tmp_path):
    log = AnswerLog(tmp_path / "answers.csv", is_deduplication=True)
    log.update_answers([("a", "b", "match"), ("b", "c", "match"), ("c", "d", "unsure")])
    with pytest.raises(frugalink.InputError, match="contradicts"):
        log.update_answers([("c", "d", None), ("a", "c", "no match")])
    assert len(AnswerLog(log.path).current_answers) == 3
    log.update_answers([("a", "c", "no match"), ("c", "b", None), ("d", "c", "no match")])
    assert log.current_answers == [("a", "b", "match"), ("a", "c", "no match"), ("d", "c", "no match")]
    log.undo_answer()
    assert log.current_answers[1] == ("c", "d", "unsure")
