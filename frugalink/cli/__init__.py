"""The `frugalink` command. Heavy imports are lazy, so that `--help` starts quickly."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from frugalink.cli import linkage, store
from frugalink.cli.add import run_add_command
from frugalink.cli.evaluate import run_evaluate_command
from frugalink.cli.label import run_label_command
from frugalink.cli.progress import display_compilation_progress
from frugalink.cli.serve import serve
from frugalink.errors import FrugalinkError
from frugalink.sanitization import sanitize_text


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of use, not alphabetically.

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


@click.group(
    cls=_CommandGroup,
    context_settings={"show_default": True},
    commands=[
        linkage.run_demo_command,
        linkage.run_train_command,
        linkage.run_link_command,
        linkage.run_dedupe_command,
        run_add_command,
        linkage.run_explain_command,
        linkage.run_rules_command,
        run_evaluate_command,
        run_label_command,
        serve,
        store.app,
    ],
)
@click.version_option(package_name="frugalink", message="frugalink %(version)s", help="Show the version.")
def app() -> None:
    """Record linkage that acquires priced evidence only where it can change a decision."""


def main() -> None:
    # Imports make many long-lived objects. Collecting them is a quarter of a small job's time.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    display_compilation_progress()
    try:
        app(prog_name="frugalink")
    except FrugalinkError as error:
        sys.exit(f"frugalink: {sanitize_text(str(error))}")
