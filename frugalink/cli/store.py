"""`frugalink store`: show spending and quotas, and maintain the store."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from frugalink.cli.options import PATH, store_option
from frugalink.sanitization import sanitize_line
lazy from frugalink.api import store as store_api

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("store", invoke_without_command=True)
@store_option
@json_option
@click.pass_context
def app(context: click.Context, store: Path | None, as_json: bool) -> None:
    """Show spend and quota; verify, prune, export or import the evidence."""
    context.obj = store  # --store is accepted both before and after the subcommand.
    if context.invoked_subcommand is None:
        context.invoke(show_status, as_json=as_json)


@app.command("show")
@store_option
@json_option
@click.pass_context
def show_status(context: click.Context, store: Path | None, as_json: bool) -> None:
    """Show spend by day, provider and job, and the remaining quota."""
    status = store_api.show(store or context.obj)
    if as_json:
        click.echo(json.dumps(asdict(status), default=str, indent=2))
        return
    click.echo(f"Store: {status.path}")
    provider_rows = (
        (
            provider.name,
            f"{provider.results:,}",
            f"{provider.requests:,}",
            "no limit" if provider.quota_left is None else f"{provider.quota_left:,}",
            f"{provider.resets_at.astimezone():%Y-%m-%d %H:%M %Z}" if provider.resets_at else "",
        )
        for provider in status.providers
    )
    _print_table(("provider", "results", "requests", "quota left", "resets"), provider_rows)
    usage_rows = (
        (usage.day, usage.provider, usage.job, f"{usage.requests:,}", f"{usage.cost:,.10g}")
        for usage in status.spending
    )
    _print_table(("day (UTC)", "provider", "job", "requests", "spent"), usage_rows)


@app.command("verify")
@store_option
@click.option("--repair", is_flag=True, help="Remove corrupt entries.")
@click.pass_context
def verify_store(context: click.Context, store: Path | None, repair: bool) -> None:
    """Check every entry against its checksum. Exits with 1 if a corrupt entry remains."""
    corrupt_keys = store_api.verify(store or context.obj, repair=repair)
    for key in corrupt_keys:
        click.echo(f"{'Removed' if repair else 'Corrupt'}: {sanitize_line(key)}")
    if corrupt_keys and not repair:
        click.echo("Add --repair to remove the corrupt entries and keep the others.")
        raise click.exceptions.Exit(1)
    click.echo("The store is valid.")


@app.command("prune")
@click.option("--older-than", type=float, required=True, metavar="DAYS", help="Delete results older than this.")
@click.option("--provider", metavar="NAME", help="Prune only this provider.")
@store_option
@click.pass_context
def prune_store(context: click.Context, older_than: float, provider: str | None, store: Path | None) -> None:
    """Delete old results. A job that needs them must pay for them again."""
    deleted_count = store_api.prune(store or context.obj, older_than_days=older_than, provider=provider)
    click.echo(f"Results deleted: {deleted_count:,}.")


@app.command("export")
@click.argument("file", type=PATH)
@store_option
@click.pass_context
def export_store(context: click.Context, file: Path, store: Path | None) -> None:
    """Write all results and jobs to one file, from which others can replay them without an API key."""
    counts = store_api.export_to(file, store or context.obj)
    click.echo(f"Wrote {file}. Results: {counts['results']:,}. Jobs: {counts['jobs']:,}.")


@app.command("import")
@click.argument("file", type=PATH)
@store_option
@click.pass_context
def import_store(context: click.Context, file: Path, store: Path | None) -> None:
    """Add an exported file to the store. No existing entry is replaced."""
    counts = store_api.import_from(file, store or context.obj)
    click.echo(f"New results: {counts['results']:,}. Jobs: {counts['jobs']:,}. Already present: {counts['present']:,}.")


@app.command("release")
@click.argument("provider")
@store_option
@click.option("--forget-limits", is_flag=True, help="Also delete the quotas and rate that earlier jobs set.")
@click.pass_context
def release_provider(context: click.Context, provider: str, store: Path | None, forget_limits: bool) -> None:
    """Reopen a provider after a top-up, a change of API key or a correction of the clock."""
    store_api.release(provider, store or context.obj, forget_limits=forget_limits)
    if any(
        status.name == provider and status.quota_left == 0 for status in store_api.show(store or context.obj).providers
    ):
        click.echo(f"{provider} is released, but its own quota is used up. Set a higher one, or add --forget-limits.")
    else:
        click.echo(f"Requests to {provider} are allowed again.")


def _print_table(column_names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print without truncating to the terminal's width, so that provider names can be copied."""
    lines = [column_names, *([*map(sanitize_line, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if len(lines) > 1:
        click.echo()
        for line in lines:
            click.echo("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())
