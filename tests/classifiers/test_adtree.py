from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from frugalink import classifiers
from frugalink.classifiers.adtree.binning import build_bins
from frugalink.classifiers.adtree.grower import TreeGrower
from frugalink.classifiers.adtree.hyperparameters import REFERENCE_HYPERPARAMETERS, Hyperparameters
from frugalink.classifiers.adtree.summary import summarize_tree
from frugalink.classifiers.adtree.tree import average_trees
from frugalink.classifiers.training_set import TrainingSet
from frugalink.errors import InputError
from tests.classifiers.synthetic_data import ATTRIBUTES, CATEGORIES, compute_log_loss, fit_classifier, simulate_pairs


def make_rule(parent, attribute, test, value, yes, no, importance):
    return dict(locals(), missing="neither")


# Figure 4 of Chen, Borthwick and Carvalho, as section 4.1 specifies it. The text omits the scores of
# the branches not taken and three of the thresholds, so those values are arbitrary.
PAPER_TREE = classifiers.from_json(
    {
        "kind": "adtree",
        "version": 1,
        "attributes": [
            {"name": "street address match", "categories": ["none", "true"]},
            {"name": "regional population"},
            {"name": "birthday difference"},
            {"name": "name frequency"},
            {"name": "name matches"},
        ],
        "constant": 0.140,
        "rules": [
            make_rule(0, 0, "equals", 0, -0.291, 1.0, 1),
            make_rule(1, 1, "below", 5e6, 0.399, -1.0, 2),
            make_rule(0, 2, "below", 417.5, 1.325, -1.0, 3),
            make_rule(3, 3, "below", 100, 1.0, -0.667, 9),
            make_rule(0, 4, "below", 1.5, -0.101, 1.0, 0),
            make_rule(3, 1, "below", 75_917.5, 1.0, -0.206, 0),
        ],
    }
)
ROBERT_JONES = np.array([[0, 3.3e6, 14, 1000, 1]], np.float32)
SAME_STREET = np.array([[1, 3.3e6, 14, 1000, 1]], np.float32)


def test_tree_reproduces_worked_example_of_paper():
    assert PAPER_TREE.log_odds(ROBERT_JONES) == pytest.approx([0.599])
    constant, contributions = PAPER_TREE.blame(ROBERT_JONES)
    assert constant == 0.140
    assert contributions[0] == pytest.approx([-0.291, 0.399 - 0.206, 1.325, -0.667, -0.101])


def test_lazy_log_odds_skips_attributes_of_unreached_branches():
    values, requested_rows = np.vstack([SAME_STREET, ROBERT_JONES]), {}

    def read_column(attribute_index, rows):
        requested_rows[attribute_index] = rows.tolist()
        return values[rows, attribute_index]

    assert PAPER_TREE.lazy_log_odds(2, read_column) == pytest.approx([2.364, 0.599])
    assert requested_rows == {0: [0, 1], 1: [1], 2: [0, 1], 3: [1], 4: [0, 1]}


@pytest.mark.parametrize("unknown", list(product([False, True], repeat=2)))
@pytest.mark.parametrize("known_values", list(product([0, 1, np.nan], [1e3, 9e6, np.nan])))
def test_could_read_equals_union_of_reads_over_completions(known_values, unknown):
    values = np.array([[*known_values, 14, 1000, 1]], np.float32)
    options = [[0, 1] if unknown[0] else [known_values[0]], [1e3, 9e6] if unknown[1] else [known_values[1]]]
    read_attributes = set()
    for completion in product(*options, [14], [1000], [1]):
        PAPER_TREE.lazy_log_odds(
            1,
            lambda attribute_index, _, row=completion: (
                read_attributes.add(attribute_index) or np.float32([row[attribute_index]])
            ),
        )
    reachable_mask = PAPER_TREE.could_read(values, np.array([[*unknown, False, False, False]]))
    assert set(np.flatnonzero(reachable_mask)) == read_attributes


def test_rules_summary_keeps_most_important_rules_with_ancestors():
    assert classifiers.rules(PAPER_TREE, most=4).splitlines()[3:] == [
        "This is a summary of 6 rules, so real scores will differ from its sums.",
        "",
        'If street address match is "none": -0.29',
        "    If regional population is below 5,000,000: +0.40",
        "        If name frequency is below 100: +1.00",
        "        If name frequency is 100 or more: -0.67",
        "    If regional population is 5,000,000 or more: -1.00",
        'If street address match is other than "none": +1.00',
        "",
        "If birthday difference is below 417.5: +1.32",
        "If birthday difference is 417.5 or more: -1.00",
    ]


def test_summarize_tree_approximates_full_tree():
    values, is_match, _ = simulate_pairs(4000, 0)
    tree = fit_classifier("adtree", values, is_match).classifier
    summary = summarize_tree(tree, 20)
    assert len(tree.rules) > 100 > len(classifiers.from_json(summary.to_json()).rules) == 20
    assert np.corrcoef(summary.log_odds(values), tree.log_odds(values))[0, 1] > 0.95
    assert 0.7 < summary.log_odds(values).std() / tree.log_odds(values).std() < 1.2


def compute_reference_scores(values, is_match, boosting, cost_ratio, rounds):
    """Apply the paper's formulas for scores and weights, by brute force over every precondition and threshold."""
    sign, cost = np.where(is_match, 1, -1), np.where(is_match, 1 / cost_ratio, 1.0)
    inner_cost = cost if boosting in ("adac1", "adac3") else 1
    outer_cost = cost if boosting in ("adac2", "adac3") else np.ones(len(sign))
    weights = cost * len(cost) / cost.sum() if boosting == "exponential" else np.ones(len(sign))

    def sum_class_weights(rows):
        total, signed_total = (weights * outer_cost)[rows].sum(), (weights * outer_cost * inner_cost * sign)[rows].sum()
        return (total + signed_total) / 2 + 1, (total - signed_total) / 2 + 1

    def compute_alpha(rows):
        return rows * np.log(np.divide(*sum_class_weights(rows))) / 2

    def compute_z(split):
        uncovered_weight = (weights * outer_cost)[~(split[0] | split[1])].sum()
        return 2 * sum(np.sqrt(np.prod(sum_class_weights(rows))) for rows in split) + uncovered_weight

    nodes = [np.ones(len(sign), bool)]
    total = compute_alpha(nodes[0])
    weights = weights * np.exp(-inner_cost * sign * total)
    for _ in range(rounds):
        splits = [
            (node & (column < threshold), node & (column >= threshold))
            for node in nodes
            for column in values.T
            for threshold in np.unique(column[node & ~np.isnan(column)])[1:]
        ]
        yes, no = min(splits, key=compute_z)
        step = compute_alpha(yes) + compute_alpha(no)
        nodes, total = [*nodes, yes, no], total + step
        weights = weights * np.exp(-inner_cost * sign * step)
        weights *= outer_cost * (weights * outer_cost).sum() / (weights * outer_cost**2).sum()
    return total


@pytest.mark.parametrize("boosting", ["exponential", "adac1", "adac2", "adac3"])
def test_boosting_variant_matches_reference_formulas(boosting):
    values, is_match, _ = simulate_pairs(300, 3, log_odds_shift=2)
    values = (values[:, :3] * 6).round()
    settings = replace(REFERENCE_HYPERPARAMETERS, boosting=boosting, rounds=8)
    fitted = classifiers.fit("adtree", values, is_match, attributes="abc", cost_ratio=2, quick=True, settings=settings)
    expected = compute_reference_scores(values, is_match, boosting, 2, 8)
    slope, intercept = np.polyfit(expected, fitted.held_out, 1)  # Calibration is an increasing affine map.
    assert slope > 0
    np.testing.assert_allclose(fitted.held_out, slope * expected + intercept, atol=1e-9)


@pytest.mark.parametrize("boosting", ["exponential", "adac1", "adac2", "adac3"])
@pytest.mark.parametrize("quick", [False, True])
def test_cost_ratio_causes_no_score_drift(boosting, quick):
    (values, is_match, _), (test_values, test_is_match, true_log_odds) = (
        simulate_pairs(4000, 0),
        simulate_pairs(5000, 1),
    )
    settings = replace(REFERENCE_HYPERPARAMETERS, boosting=boosting, max_bins=16, nodes_searched=4)
    tree = fit_classifier("adtree", values, is_match, cost_ratio=4, quick=quick, settings=settings).classifier
    assert (tree.log_odds(test_values) > 0).mean() == pytest.approx((true_log_odds > 0).mean(), abs=0.04)
    assert compute_log_loss(tree.log_odds(test_values), test_is_match) < compute_log_loss(
        true_log_odds, test_is_match
    ) * (1.6 if quick else 1.4)


def test_average_trees_gives_mean_score_and_merges_duplicate_rules():
    values, is_match, _ = simulate_pairs(1000, 0)
    trees = [fit_classifier("adtree", values, is_match, quick=True, seed=seed).classifier for seed in range(3)]
    mean = np.mean([tree.log_odds(values) for tree in trees], axis=0)
    np.testing.assert_allclose(average_trees(trees).log_odds(values), mean, atol=1e-6)
    assert len(average_trees([trees[0], trees[0]]).rules) == len(trees[0].rules)


def test_randomised_tree_splits_on_one_of_top_three_attributes():
    rng = np.random.default_rng(0)
    values = rng.random((3000, 5), np.float32)
    is_match = values @ [1, 5, 4, 0, 3] > 6.5
    options = {"attributes": "abcde", "quick": True, "settings": Hyperparameters(rounds=1, attribute_share=1)}
    committee = [
        classifiers.fit("adtree", values, is_match, randomised=True, seed=seed, **options) for seed in range(20)
    ]
    assert {int(member.classifier.rules["attribute"][0]) for member in committee} == {1, 2, 4}


def test_tree_learns_xor_interaction():
    rng = np.random.default_rng(0)
    values = rng.random((4000, 3), np.float32)
    is_match = (values[:, 0] > 0.4) ^ (values[:, 1] > 0.7)
    assert ((classifiers.fit("adtree", values, is_match, attributes="abc").held_out > 0) == is_match).mean() > 0.98


@pytest.mark.parametrize(
    "pair", [(1, np.nextafter(np.float32(1), 2, dtype=np.float32)), (7, np.inf), (-np.inf, 7), (7, np.nan)]
)
def test_tree_separates_any_two_distinct_values(pair):
    values = np.tile(np.float32(pair), 50)[:, None]
    tree = classifiers.fit("adtree", values, [False, True] * 50, attributes="x").classifier
    assert (tree.log_odds(values[:2]) * [-1, 1] > 2).all()


def test_early_stopping_does_not_fit_noise():
    values, is_match, _ = simulate_pairs(2000, 0)
    tree = fit_classifier("adtree", values, np.random.default_rng(1).permutation(is_match)).classifier
    assert tree.log_odds(values).std() < 0.1


@pytest.mark.parametrize(
    "invalid_options", [{"boosting": "x"}, {"rounds": 0}, {"rounds": 10**10}, {"max_bins": 2.5}, {"smoothing": 0}]
)
def test_hyperparameters_error_names_invalid_parameter(invalid_options):
    with pytest.raises(InputError, match=next(iter(invalid_options))):
        Hyperparameters(**invalid_options)


@pytest.mark.parametrize("seed", range(5))
def test_log_odds_of_random_tree_equal_rule_by_rule_sums_in_any_batch(seed):
    rng = np.random.default_rng(seed)
    rules = [
        make_rule(int(rng.integers(2 * index + 1)), 0, "equals", int(rng.integers(2)), *rng.normal(size=2).tolist(), 0)
        | {"attribute": int(rng.integers(1, 5)) * (test != "equals"), "test": test}
        | {"missing": rng.choice(["neither", "yes", "no"]).item()}
        for index, test in enumerate(rng.choice(["below", "equals", "missing"], 60).tolist())
    ]
    tree = classifiers.from_json(PAPER_TREE.to_json() | {"rules": rules})
    values = rng.choice(np.float32([-np.inf, -1, 0, 1e-30, 0.5, 1, np.inf, np.nan]), (1100, 5))

    def score_row(row):
        reached, total = {0}, tree.constant
        for index, rule in enumerate(rules):
            value = row[rule["attribute"]]
            passes = {"below": value < rule["value"], "equals": value == rule["value"], "missing": False}[rule["test"]]
            branch = rule["missing"] if np.isnan(value) else "yes" if passes else "no"
            if rule["parent"] in reached and branch != "neither":
                reached.add(2 * index + 1 + (branch == "no"))
                total += rule[branch]
        return total

    log_odds = tree.log_odds(values)
    np.testing.assert_allclose(log_odds, [score_row(row) for row in values.tolist()], atol=1e-6)
    assert log_odds[3:][::-1].tolist() == tree.log_odds(np.asfortranarray(values[3:][::-1])).tolist()
    assert log_odds[:1].tolist() == tree.log_odds(values[:1]).tolist()
    constant, contributions = tree.blame(values)
    assert log_odds.tolist() == (constant + contributions.sum(axis=1)).tolist()


@pytest.mark.parametrize("kind", ["adtree", "svm"])
def test_fit_is_independent_of_thread_count_and_memory_layout(kind, monkeypatch):
    values, is_match, _ = simulate_pairs(3000, 0)
    results = []
    for thread_count, order in ((1, "C"), (3, "F")):
        monkeypatch.setattr("polars.thread_pool_size", lambda count=thread_count: count)
        fitted = fit_classifier(kind, np.asarray(values, order=order), is_match)
        results.append((fitted.classifier.to_json(), fitted.held_out.tolist()))
    assert results[0] == results[1]


def test_gradient_sampling_keeps_test_loss_of_search_over_all_rows():
    (values, is_match, _), (test_values, test_is_match, _) = simulate_pairs(15_000, 0), simulate_pairs(15_000, 1)
    trees = [fit_classifier("adtree", values, is_match, settings=Hyperparameters(max_rows=n)) for n in (40_000, None)]
    sampled_loss, full_loss = (compute_log_loss(tree.classifier.log_odds(test_values), test_is_match) for tree in trees)
    assert full_loss != sampled_loss < 1.01 * full_loss


@pytest.mark.parametrize("boosting", ["logistic", "exponential", "adac3"])
def test_grower_tracks_log_odds_of_held_out_rows_and_ignores_their_labels(boosting):
    values, is_match, _ = simulate_pairs(1000, 0)
    training_set = TrainingSet(ATTRIBUTES, CATEGORIES, values, is_match, np.ones(1000), np.zeros(1000))
    settings, is_training = Hyperparameters(boosting), np.arange(1000) % 3 > 0
    bins, trees = build_bins(training_set, 64), []
    for labels in (is_match, is_match ^ ~is_training):
        rng = np.random.default_rng(0)
        grower = TreeGrower(replace(training_set, is_match=labels), is_training, bins, settings, 2.0, rng)
        trees.append(grower.grow_tree(130))
        np.testing.assert_allclose(grower.get_log_odds(np.arange(1000)), trees[-1].log_odds(values), atol=1e-5)
    np.testing.assert_allclose(trees[0].log_odds(values), trees[1].log_odds(values), atol=1e-5)
