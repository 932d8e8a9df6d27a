"""`frugalink serve`: start the daemon."""

from pathlib import Path

import click

from frugalink.cli.options import (
    daily_quota_option,
    price_option,
    project_option,
    rate_option,
    repeatable_option,
    store_option,
)
lazy from frugalink.daemon.config import DaemonConfig
lazy from frugalink.daemon.server import run_daemon


@click.command("serve")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8750, help="The port to listen on. 0 selects a free port."
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@store_option
@repeatable_option("--search", metavar="SPEC", help="A search provider for jobs. Repeatable.")
@repeatable_option("--lookup", metavar="SPEC", help="A register for jobs. Repeatable.")
@repeatable_option("--judge", metavar="SPEC", help="A judge for jobs. Repeatable.")
@price_option
@rate_option
@daily_quota_option
@click.option(
    "--reconcile-deadline", type=click.FloatRange(1, 3600), default=45, help="Reconciliation timeout, in seconds."
)
@project_option
def serve(
    port: int,
    host: str,
    store: Path | None,
    search: list[str] | None,
    lookup: list[str] | None,
    judge: list[str] | None,
    price: float | None,
    rate: float | None,
    daily_quota: int | None,
    reconcile_deadline: float,
    project: Path | None,
) -> None:
    """Run long jobs behind a web page and an HTTP API."""
    provider_limits = {"price": price, "rate": rate, "daily_quota": daily_quota}
    specs = {"search": search or (), "lookup": lookup or (), "judge": judge or ()}
    run_daemon(DaemonConfig.from_options(project, store, specs, provider_limits, reconcile_deadline), host, port)
