"""`frugalink evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

from frugalink.cli.options import PATH, id_option
from frugalink.errors import InputError
from frugalink.sanitization import sanitize_line
lazy from frugalink.api import evaluation
lazy from frugalink.engine.metrics import Evaluation, Misclassification
lazy from frugalink.output_paths import check_output_path
lazy from frugalink.records.writer import write_atomically


@click.command("evaluate")
@click.argument("found", type=PATH, help="Links, clusters or scores, as link and dedupe write them.")
@click.option("--matches", type=PATH, required=True, help="The known matches: left_id,right_id and perhaps label.")
@click.option("--scores", type=PATH, help="Every candidate's probability, for the curve.")
@click.option("--left", "--records", "left", type=PATH, help="The records, to name the errors.")
@click.option("--right", type=PATH, help="The right dataset, to name the errors.")
@id_option
@click.option("--one-list/--two-lists", default=None, help="Within one dataset, pairs are unordered.")
@click.option("--threshold", type=float, help="Count only pairs above this probability as linked.")
@click.option("--fp-cost", type=float, default=1.0, help="The cost of a false positive.")
@click.option("--fn-cost", type=float, default=1.0, help="The cost of a false negative.")
@click.option("--errors", type=int, default=5, help="How many of the worst errors of each kind to show.")
@click.option("--plot", type=PATH, help="Write the precision-recall plot to this SVG file.")
@click.option("--json", "as_json", is_flag=True, help="Print the metrics as JSON.")
def run_evaluate_command(found: Path, matches: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Measure links, clusters or scores against known matches."""
    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"The plot is SVG, so its name must end in .svg, and {plot} does not.")
    result = evaluation.evaluate(found, matches, **options)
    if plot:
        check_output_path(plot, "image")
        write_atomically(plot, result.plot().encode())
    click.echo(json.dumps(result.to_json(), indent=2) if as_json else _format_evaluation(result))


def _format_evaluation(result: Evaluation) -> str:
    match_count = result.true_positive_count + result.false_negative_count
    link_counts = f"{result.true_positive_count:,} right links, {result.false_positive_count:,} wrong"
    lines = [
        f"precision   {result.precision:.4f}   {link_counts}",
        f"recall      {result.recall:.4f}   {result.false_negative_count:,} of the {match_count:,} matches missed",
        f"F1          {result.f1:.4f}",
        f"total cost  {result.cost:,.10g}",
    ]
    if result.threshold is not None:
        lines.append(f"Pairs above {result.threshold:.4g} count as linked.")
    if result.unlabelled_count:
        lines.append(f"Links without a label count neither way: there are {result.unlabelled_count:,}.")
    best, threshold = result.curve.find_best_f1() if result.curve else (0, None)
    if threshold is not None:
        lines += ["", "Over all thresholds", f"  best F1                     {best:.4f}   from {threshold:.4g} up"]
        lines += [f"  recall at precision {p:<5g}   {recall:.4f}" for p, recall in result.recall_at.items()]
    for title, errors in (("wrong links", result.worst_wrong), ("missed matches", result.worst_missed)):
        if errors:
            lines += ["", f"The worst {title}", *map(_format_error, errors)]
    return "\n".join(lines)


def _format_error(error: Misclassification) -> str:
    score = "no score" if error.probability is None else f"{error.probability:.4f}"
    records = f"{error.left_id} {error.left_name}".strip() + f"  |  {error.right_id} {error.right_name}"
    return f"  {score:<8}  {sanitize_line(records).rstrip()}"
