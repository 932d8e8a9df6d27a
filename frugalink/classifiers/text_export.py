"""Export a classifier as text. The text calls one unit of log-odds a point."""

from dataclasses import dataclass

import numpy as np

from frugalink.classifiers.adtree.rules import BELOW, MISSING, NO, YES
from frugalink.classifiers.adtree.summary import rank_rules, summarize_tree
from frugalink.classifiers.adtree.tree import ADTree
from frugalink.classifiers.base import Classifier
from frugalink.classifiers.svm import SVM
from frugalink.errors import InputError
from frugalink.sanitization import sanitize_line


@dataclass(frozen=True)
class Branch:
    """One outcome of a rule: its condition on the attribute, its score, and the rules nested under it."""

    condition: str
    log_odds: float
    rules: tuple[Rule, ...] = ()


@dataclass(frozen=True)
class Rule:
    attribute: str
    branches: tuple[Branch, ...]


@dataclass(frozen=True)
class Outline:
    """The content that the text export and the SVG export share."""

    constant: float
    rules: tuple[Rule, ...]
    notes: tuple[str, ...]


def rules(classifier: Classifier, most: int | None = None) -> str:
    """Export a classifier as text.

    Args:
        classifier: A fitted ADTree or SVM.
        most: The maximum number of rules. A larger classifier is summarized. By default, all rules are shown.

    Returns:
        The rules, one branch a line, with nested rules indented.

    Raises:
        InputError: `most` is less than 1.
        TypeError: `classifier` is neither an ADTree nor an SVM.
    """
    outline = build_outline(classifier, most)
    lines = [f"Start with {format_log_odds(outline.constant)} points.", *outline.notes]

    def append_rule(rule: Rule, indent: str) -> None:
        for branch in rule.branches:
            lines.append(f"{indent}If {rule.attribute} {branch.condition}: {format_log_odds(branch.log_odds)}")
            for nested_rule in branch.rules:
                append_rule(nested_rule, indent + "    ")

    for rule in outline.rules:
        lines.append("")
        append_rule(rule, "")
    return "\n".join(lines)


def build_outline(classifier: Classifier, max_rules: int | None) -> Outline:
    if max_rules is not None and max_rules < 1:
        raise InputError(f"most (the number of rules to show) must be at least 1, got {max_rules}.")
    if isinstance(classifier, ADTree):
        rule_count = len(classifier.rules)
        shown_rules = _build_tree_rules(summarize_tree(classifier, max_rules) if max_rules else classifier)
        note = "An indented rule applies only if the line that it hangs from does."
    elif isinstance(classifier, SVM):
        all_rules = _build_svm_rules(classifier)
        rule_count, shown_rules = len(all_rules), all_rules[:max_rules]
        note = "A number between a rule's two values earns points in proportion."
    else:
        raise TypeError(f"classifier must be an ADTree or an SVM, got {type(classifier).__name__}.")
    notes = ["Add the points of every line that applies. A total above 0 speaks for a match.", note]
    if max_rules is not None and max_rules < rule_count:
        notes.append(f"This is a summary of {rule_count:,} rules, so real scores will differ from its sums.")
    return Outline(classifier.constant, shown_rules, tuple(notes))


def format_log_odds(log_odds: float) -> str:
    return f"{log_odds:+z.2f}"


def _build_tree_rules(tree: ADTree) -> tuple[Rule, ...]:
    ranks = {rule_index: rank for rank, rule_index in enumerate(rank_rules(tree.rules).tolist())}

    def build_child_rules(node: int) -> tuple[Rule, ...]:
        return tuple(map(build_rule, sorted(tree.child_rules.get(node, ()), key=ranks.__getitem__)))

    def build_rule(rule_index: int) -> Rule:
        rule = tree.rules[rule_index]
        yes_condition, no_condition = _format_conditions(tree, rule)
        yes_branch = Branch(yes_condition, rule["yes"], build_child_rules(2 * rule_index + 1))
        no_branch = Branch(no_condition, rule["no"], build_child_rules(2 * rule_index + 2))
        return Rule(sanitize_line(tree.attributes[rule["attribute"]]), (yes_branch, no_branch))

    return build_child_rules(0)


def _format_conditions(tree: ADTree, rule: np.void) -> tuple[str, str]:
    if rule["test"] == MISSING:
        return "is missing", "is known"
    if rule["test"] == BELOW:
        value = _format_number(rule["value"])
        yes_condition, no_condition = f"is below {value}", f"is {value} or more"
    else:
        value = sanitize_line(tree.categories[rule["attribute"]][int(rule["value"])])
        yes_condition, no_condition = f'is "{value}"', f'is other than "{value}"'
    suffixes = {int(rule["missing"]): ", or missing"}
    return yes_condition + suffixes.get(YES, ""), no_condition + suffixes.get(NO, "")


def _build_svm_rules(svm: SVM) -> tuple[Rule, ...]:
    svm_rules = []
    for index, attribute in enumerate(svm.attributes):
        if index in svm.categories:
            conditions = [f'is "{sanitize_line(name)}"' for name in svm.categories[index]]
            branches = list(map(Branch, conditions, svm.category_scores[index], strict=True))
        else:
            branches = [
                Branch(f"is {_format_number(bound)} or {direction}", svm.weights[index] * (bound - svm.centres[index]))
                for bound, direction in ((svm.lower_bounds[index], "less"), (svm.upper_bounds[index], "more"))
            ]
        if svm.missing_scores[index]:
            branches.append(Branch("is missing", svm.missing_scores[index]))
        if any(branch.log_odds for branch in branches):
            svm_rules.append(Rule(sanitize_line(attribute), tuple(branches)))
    return tuple(sorted(svm_rules, key=lambda rule: -np.ptp([branch.log_odds for branch in rule.branches])))


def _format_number(value: float) -> str:
    """Round to four significant digits, which distinguish thresholds, but keep the integer part below 1e15."""
    if 100 <= abs(value) < 1e15:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{value:z.4g}"
