import itertools
import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.metrics import precision_recall_curve

from frugalink import dedupe, evaluate, link, train
from frugalink.cli import app
from frugalink.errors import InputError
from frugalink.plots import render_line_chart

SCORES = [("a", "A", 0.99), ("b", "B", 0.9), ("x", "Y", 0.9), ("c", "C", 0.6), ("d", "D", 0.2), ("x", "Z", 0.1)]
MATCHES = [("a", "A"), ("b", "B"), ("c", "C"), ("d", "D"), ("e", "E")]


def get_counts(result):
    return result.true_positive_count, result.false_positive_count, result.false_negative_count


def test_metrics_match_known_values():
    result = evaluate(SCORES, MATCHES)
    assert (result.precision, result.recall, result.f1, result.cost) == (3 / 4, 3 / 5, 2 / 3, 3)
    assert result.recall_at == {0.985: 0.2, 0.99: 0.2, 0.995: 0.2, 1.0: 0.2}  # b ties with a wrong pair.
    assert result.curve.find_best_f1() == (pytest.approx(0.8), 0.2)
    assert [(m.left_id, m.probability) for m in result.worst_wrong] == [("x", 0.9)]
    assert [(m.left_id, m.probability) for m in result.worst_missed] == [("e", None), ("d", 0.2)]


def test_costs_change_threshold_of_scores_but_not_links():
    costly = evaluate(SCORES, MATCHES, fp_cost=4)
    assert (get_counts(costly), costly.cost) == ((2, 1, 3), 7)
    annotated = [{"left_id": a, "right_id": b, "score": p, "remarks": "x"} for a, b, p in SCORES]
    assert (get_counts(evaluate(annotated, MATCHES)), costly.threshold) == ((3, 1, 2), 0.8)
    links = [{"left_id": a, "right_id": b, "probability": p, "left_name": a * 3} for a, b, p in SCORES]
    assert get_counts(evaluate(links, MATCHES, fp_cost=4)) == (4, 2, 1)
    assert evaluate(links, MATCHES).worst_wrong[0].left_name == "xxx"
    assert get_counts(evaluate(links, MATCHES, threshold=0.95)) == (1, 0, 4)


def test_curve_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random(300).round(1)
    truth = rng.random(300) < scores
    curve = evaluate([(n, n, p) for n, p in enumerate(scores)], [(n, n) for n in np.flatnonzero(truth)]).curve
    precision, recall, _ = precision_recall_curve(truth, scores)
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])


def test_unlabelled_links_are_excluded_from_counts():
    result = evaluate(SCORES, [("a", "A", 1), ("x", "Y", 0)])
    assert (get_counts(result), result.unlabelled_count) == ((1, 1, 0), 2)


def test_clusters_count_every_implied_pair():
    clusters = pl.DataFrame({"id": list("abcdef"), "cluster": ["1", "1", "1", "2", None, None]})
    result = evaluate(clusters, [("b", "a"), ("d", "c")], scores=[("b", "a", 0.9), ("c", "a", 0.7)])
    assert get_counts(result) == (1, 2, 1)
    assert [(m.left_id, m.right_id, m.probability) for m in result.worst_wrong] == [("a", "c", 0.7), ("b", "c", None)]
    with pytest.raises(InputError, match="row 1: the id 'z'"):
        evaluate(clusters, [("a", "z")])


def test_ambiguous_pair_order_is_rejected():
    links, matches = [(1, 2), (3, 4)], [(2, 1), (3, 4)]
    with pytest.raises(InputError, match="--one-list"):
        evaluate(links, matches)
    assert get_counts(evaluate(links, matches, one_list=True)) == (2, 0, 0)
    assert get_counts(evaluate(links, matches, one_list=False)) == (1, 1, 1)
    assert get_counts(evaluate(links, matches, left=list("wxyz"))) == (2, 0, 0)


def test_result_and_its_table_give_equal_metrics(tmp_path):
    words = ["north", "east", "river", "bank", "union", "trade", "film", "guild"]
    expansions = [" ".join(triple) for triple in itertools.combinations(words, 3)]
    abbreviations = ["".join(word[0] for word in name.split()).upper() for name in expansions]
    n = len(expansions)
    matches = [(row, row) for row in range(1, n + 1)]
    result = link(
        abbreviations,
        expansions,
        model=train(abbreviations, expansions, matches=matches, store=tmp_path).model,
        store=tmp_path,
    )
    assert get_counts(evaluate(result, matches)) == get_counts(evaluate(result.links, matches)) == (n, 0, 0)

    matches = [(row, row + n) for row in range(1, n + 1)]
    result = dedupe(expansions * 2, model=train(expansions * 2, matches=matches, store=tmp_path).model, store=tmp_path)
    assert get_counts(evaluate(result, matches)) == get_counts(evaluate(result.clusters, matches)) == (n, 0, 0)


def test_empty_links_give_zero_metrics():
    result = evaluate(pl.DataFrame(schema=["left_id", "right_id", "probability"]), MATCHES)
    assert (get_counts(result), result.f1, result.to_json()["best_f1"]) == ((0, 0, 5), 0, 0)
    assert "F1 0.000" in result.plot()


@pytest.mark.parametrize(
    ("found", "matches", "options", "message"),
    [
        ([("a", "A", "high")], MATCHES, {}, "row 1: the probability 'high' is not a number"),
        (SCORES, [("a", "A", 0)], {}, "lists no match"),
        (SCORES, MATCHES, {"fp_cost": 0}, "must be above 0"),
        ([{"name": "a"}], MATCHES, {}, "no column 'left_id'"),
    ],
)
def test_invalid_input_is_rejected(found, matches, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(found, matches, **options)


def test_evaluate_command_prints_metrics_and_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scores.csv").write_text("left_id,right_id,probability\n1,1,0.9\n2,1,0.8\n2,2,0.3\n")
    (tmp_path / "matches.csv").write_text("left_id,right_id\n1,1\n2,2\n")
    (tmp_path / "left.txt").write_text("Fe\n[bold]Au\n")
    (tmp_path / "right.txt").write_text("iron\ngold\n")
    arguments = "evaluate scores.csv --matches matches.csv --left left.txt --right right.txt --plot curve.svg"
    output = CliRunner().invoke(app, arguments).output
    assert "F1          0.5000" in output
    assert "0.8000    2 [bold]Au  |  1 iron" in output
    assert "recall" in "".join(ElementTree.parse(tmp_path / "curve.svg").getroot().itertext())
    assert json.loads(CliRunner().invoke(app, arguments + " --json").output)["recall_at"]["1"] == 0.5


def test_chart_is_small_and_escapes_text():
    xs = np.linspace(0, 1, 200_000)
    svg = render_line_chart(
        {"<a>": (xs, xs**2), "flat": ([0, 1], [0.5, np.nan])}, title="R&D", x_label="<x", y_label="y"
    )
    assert {"R&D", "<a>", "<x", "0.4"} <= set(ElementTree.fromstring(svg).itertext())
    assert len(svg) < 30_000
