"""The commands that train, link, deduplicate and explain."""

import json
from pathlib import Path
from typing import Any

import click

import frugalink
from frugalink.cli.add import index_option
from frugalink.cli.options import (
    PATH,
    answers_option,
    left_argument,
    model_option,
    repeatable_option,
    report_option,
    right_argument,
    scheduler_option,
    scores_option,
    with_shared_options,
)
from frugalink.cli.runner import run_job
from frugalink.sanitization import sanitize_text
lazy from frugalink.api.linkage import load_result
lazy from frugalink.api.sync import make_blocking
lazy from frugalink.cli.demo import run_demo
lazy from frugalink.engine.project import load_project
lazy from frugalink.output_paths import check_output_path
lazy from frugalink.records.writer import write_atomically


@click.command("demo")
@report_option
def run_demo_command(report: Path | None) -> None:
    """Link real abbreviations against simulated pages. Needs no network."""
    for line in run_demo(report):
        click.echo(line)


@click.command("train")
@left_argument
@right_argument
@click.option("--matches", type=PATH, required=True, help="The known matches: left_id,right_id, and perhaps label.")
@click.option("--model", type=PATH, required=True, help="Where to write the model.")
@click.option("--precision", type=float, help="Choose the threshold that holds this precision.")
@with_shared_options
def run_train_command(left: Path, right: Path | None, **options: Any) -> None:
    """Learn a model from known matches."""
    run_job(frugalink.train, left, right, **options)


@click.command("link")
@left_argument
@click.argument("right", type=PATH, required=False, help="The second dataset. With --lookup it may be omitted.")
@click.option("--out", type=PATH, help="Write the links.")
@click.option("--annotated", type=PATH, help="Write every left row with its match.")
@click.option("--unmatched", type=PATH, help="Write the rows without a link, and why.")
@model_option
@answers_option
@scores_option
@report_option
@index_option
@scheduler_option
@with_shared_options
def run_link_command(left: Path, right: Path | None, **options: Any) -> None:
    """Link the records of two datasets."""
    _check_output_given(("out", "annotated", "unmatched", "scores", "report", "index"), options)
    run_job(frugalink.link, left, right, **options)


@click.command("dedupe")
@click.argument(
    "records", type=PATH, nargs=-1, required=True, help="One or more files: CSV, Excel, Parquet, JSON Lines, or names."
)
@click.option("--out", type=PATH, help="Write each record's id and cluster.")
@click.option("--annotated", type=PATH, help="Write every input row with its cluster.")
@click.option("--merged", type=PATH, help="Write one record for each cluster.")
@repeatable_option(
    "--survivorship",
    metavar="COLUMN=RULE",
    help="most-frequent, longest, first, newest:COLUMN or source:FILE. May repeat.",
)
@repeatable_option(
    "--duplicate-free", type=PATH, metavar="FILE", help="One of the files that has no duplicates. May repeat."
)
@model_option
@answers_option
@click.option("--earlier", type=PATH, help="The --out or --annotated file of an earlier run.")
@click.option("--crosswalk", type=PATH, help="Write the changes since --earlier.  [default: OUT-crosswalk.csv]")
@scores_option
@report_option
@index_option
@scheduler_option
@with_shared_options
def run_dedupe_command(records: tuple[Path, ...], survivorship: list[str] | None, **options: Any) -> None:
    """Cluster the records of one or more files by entity."""
    main_output = options["out"] or options["annotated"] or options["merged"]
    if options["earlier"] and not options["crosswalk"] and main_output and main_output.suffix:
        options["crosswalk"] = main_output.with_name(f"{main_output.stem}-crosswalk.csv")
    _check_output_given(("out", "annotated", "merged", "scores", "report", "crosswalk", "index"), options)
    rules = {column or "*": rule for column, _, rule in (spec.rpartition("=") for spec in survivorship or ())}
    run_job(frugalink.dedupe, *records, survivorship=rules, **options)


@click.command("explain")
@click.argument(
    "files", type=PATH, nargs=-1, required=True, help="The job's files. Two are linked, unless --dedupe is given."
)
@click.option("--pair", nargs=2, metavar="ID ID", help="Two records.")
@click.option("--record", metavar="ID_OR_NAME", help="One record: show its best candidates.")
@click.option("--side", help="left or right: where to find --record.  [default: both]")
@click.option("--details", is_flag=True, help="Show the attributes beneath each field.")
@click.option("--dedupe", is_flag=True, help="The job deduplicates across its two files.")
@click.option("--register", is_flag=True, help="The job links its one file to --lookup.")
@model_option
@answers_option
@with_shared_options
def run_explain_command(
    files: tuple[Path, ...],
    pair: tuple[str, str] | None,
    record: str | None,
    side: str | None,
    details: bool,
    dedupe: bool,
    **options: Any,
) -> None:
    """Say why records were linked, or not. Give the job's options; no request is sent."""
    if (pair is None) == (record is None):
        raise frugalink.InputError("Give either --pair ID ID or --record ID_OR_NAME.")
    as_json, sources = options.pop("as_json"), files if len(files) == 2 and not dedupe else [list(files)]
    result = make_blocking(load_result)(*sources, **options)
    explanation = result.explain(*pair) if pair else result.explain(str(record), side=side)  # type: ignore[arg-type]
    click.echo(
        json.dumps(explanation.to_json(), indent=2) if as_json else sanitize_text(explanation.format_text(details))
    )


@click.command("rules")
@click.argument("model", type=PATH, help="A model from `train`.")
@click.option("--most", type=int, default=20, help="How many of the most important rules to show. 0 shows all.")
@click.option("--svg", type=PATH, help="Also draw them, in this file.")
def run_rules_command(model: Path, most: int, svg: Path | None) -> None:
    """Print a model's rules in words."""
    loaded_model = frugalink.Model.load(model)
    if svg:
        check_output_path(svg, "image")
        write_atomically(svg, loaded_model.svg(most or None).encode())
    click.echo(loaded_model.rules(most or None))


def _check_output_given(output_names: tuple[str, ...], options: dict[str, Any]) -> None:
    project = load_project(options["project"])
    if not (options["dry_run"] or any(options[name] or getattr(project, name, None) for name in output_names)):
        raise frugalink.InputError("Say where the result should go, with --out or --annotated.")
