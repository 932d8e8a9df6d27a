"""The command that adds records to an indexed job."""

from pathlib import Path

import click

import frugalink
from frugalink.cli.options import PATH, header_row_option, sheet_option
lazy from frugalink.records.writer import write_table

index_option = click.option("--index", type=PATH, metavar="DIR", help="Also write an index, for `frugalink add`.")


@click.command("add")
@click.argument("index", type=PATH, help="The --index directory of `link` or `dedupe`.")
@click.argument("records", type=PATH, help="The new records, with the same columns.")
@click.option("--out", type=PATH, help="Write all clusters or links.")
@click.option("--changes", type=PATH, help="Write only what the new records changed.")
@click.option("--side", default="left", help="left or right: the dataset of a `link` to add to.")
@sheet_option
@header_row_option
def run_add_command(
    index: Path,
    records: Path,
    out: Path | None,
    changes: Path | None,
    side: str,
    sheet: str | None,
    header_row: int | None,
) -> None:
    """Add records to a finished job, without comparing its other records again."""
    frugalink.JobConfig().check_outputs([(out, "table"), (changes, "table")], [records])
    job_index = frugalink.JobIndex(index)
    changed = job_index.add(records, side=side, sheet=sheet, header_row=header_row)  # type: ignore[arg-type]
    if changes:
        write_table(changes, changed)
    if out:
        write_table(out, job_index.clusters if job_index.is_deduplication else job_index.links)
    if job_index.is_deduplication:
        added_count = changed["previous_cluster"].null_count()
        effect = f"Records added: {added_count:,}. Earlier records in another cluster: {len(changed) - added_count:,}."
    else:
        added_count = int((changed["change"] == "added").sum())
        effect = f"Links added: {added_count:,}. Links removed: {len(changed) - added_count:,}."
    click.echo(f"{effect} The index has {sum(job_index.record_counts):,} records.")
