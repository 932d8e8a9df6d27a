"""The options that the job commands share, declared once."""

from collections.abc import Callable
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any

import click

from frugalink.errors import InputError

PATH = click.Path(path_type=Path)
repeatable_option = partial(click.option, multiple=True, callback=lambda _context, _option, values: [*values] or None)

left_argument = click.argument(
    "left", type=PATH, help="CSV, TSV, Excel, Parquet, JSON Lines, or a plain list of names."
)
right_argument = click.argument(
    "right", type=PATH, required=False, help="The second dataset. Omit it to deduplicate the first."
)
price_option = click.option("--price", type=float, help="The price of a request.  [default: 1]")
rate_option = click.option("--rate", type=float, help="Requests per second.  [default: the connector's]")
daily_quota_option = click.option("--daily-quota", type=int, help="Requests per day.  [default: the connector's]")
store_option = click.option(
    "--store", type=PATH, metavar="DIR", help="The directory of responses, ledger and journals."
)
fields_option = repeatable_option(
    "--field", metavar="COLUMN:KIND", help="A column's kind, or LEFT=RIGHT[:KIND] to pair two. May repeat."
)
project_option = click.option("--project", type=PATH, help="The project file.  [default: ./frugalink.toml]")


model_option = click.option("--model", type=PATH, help="A model from `train`. Without one, it learns from the data.")
answers_option = click.option(
    "--answers", type=PATH, help="Review labels (left_id,right_id,label). They override the model."
)
scores_option = click.option("--scores", type=PATH, help="Also write every candidate pair's probability.")
report_option = click.option("--report", type=PATH, help="Also write a report, as one HTML file.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Compare the records on this Dask cluster.")
id_option = click.option("--id", metavar="COLUMN", help="The key column, or LEFT=RIGHT.  [default: recognized]")
sheet_option = click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: detected]")
header_row_option = click.option(
    "--header-row", type=int, help="The header's row number; 0 for none.  [default: detected]"
)
seed_option = click.option("--seed", type=int, default=0, help="The seed of all random number generators.")


_SHARED_OPTIONS = (
    repeatable_option(
        "--search", metavar="SPEC", help="A search provider: wikipedia, local:PATH, mediawiki:URL, ... May repeat."
    ),
    repeatable_option(
        "--lookup", metavar="SPEC", help="A register: reconcile:URL, wikidata, ror, gleif, local:FILE, ... May repeat."
    ),
    repeatable_option("--judge", metavar="SPEC", help="A judge of pairs: openai:MODEL[@URL] or anthropic:MODEL."),
    click.option("--budget", type=float, help="The most this job may spend, over all its runs."),
    click.option("--job", metavar="NAME", help="Name the job, to give it a separate budget."),
    price_option,
    click.option("--fp-cost", type=float, help="The cost of a false positive.  [default: 100]"),
    click.option("--fn-cost", type=float, help="The cost of a false negative.  [default: 100]"),
    click.option("--threshold", type=float, help="Link pairs above this probability.  [default: 0.5]"),
    click.option("--benefit", help="How requests are valued: expected-cost (default) or svm."),
    repeatable_option("--context", metavar="WORD", help="Narrows each query. May repeat."),
    click.option("--pages", is_flag=True, help="Also download the pages that searches find."),
    click.option("--page-price", type=float, default=1.0, help="The price of a page."),
    rate_option,
    daily_quota_option,
    click.option(
        "--wait/--no-wait", default=True, help="At an exhausted quota: sleep, or write the results so far and exit 75."
    ),
    store_option,
    click.option("--replay", is_flag=True, help="Use the store alone; never touch the network."),
    click.option("--dry-run", is_flag=True, help="Show the first queries and the forecast."),
    id_option,
    sheet_option,
    header_row_option,
    fields_option,
    click.option("--regions", type=PATH, help="A table of regions and their populations."),
    click.option("--cardinality", help="one-to-one, many-to-one, one-to-many or many-to-many.  [default: learned]"),
    click.option("--classifier", default="adtree", help="adtree or svm."),
    seed_option,
    project_option,
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options as its `**options`, under the names that the API uses."""

    @wraps(command)
    def run_command(field: list[str] | None, **options: Any) -> None:
        command(**options, fields=parse_fields(field))

    return reduce(lambda function, add_option: add_option(function), reversed(_SHARED_OPTIONS), run_command)


def parse_fields(specs: list[str] | None) -> dict[str, str]:
    return dict(map(_parse_field, specs or ()))


def _parse_field(spec: str) -> tuple[str, str]:
    if ":" in spec:
        columns, _, kind = spec.rpartition(":")
        return columns, kind
    if "=" not in spec:
        raise InputError(f"--field {spec} says neither a kind (COLUMN:KIND) nor a pairing (LEFT=RIGHT).")
    return spec, "auto"
