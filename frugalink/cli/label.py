"""`frugalink label`: answer questions in the terminal, a key for each."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

import frugalink
from frugalink.cli.options import (
    PATH,
    fields_option,
    header_row_option,
    id_option,
    left_argument,
    parse_fields,
    project_option,
    right_argument,
    seed_option,
    sheet_option,
)
from frugalink.cli.progress import display_job_progress
from frugalink.sanitization import sanitize_text
lazy from frugalink.api.answer_log import ReviewLabel
lazy from frugalink.api.labelling import Labeller, Question
lazy from frugalink.records.datasets import SIDES

LABELS_BY_KEY: frozendict[str, ReviewLabel] = frozendict(y="match", n="no match", u="unsure")
UNDO_KEY, QUIT_KEY = "z", "q"
MAX_VALUE_LENGTH = 300


@click.command("label")
@left_argument
@right_argument
@click.option("--answers", type=PATH, default="answers.csv", help="The answers file. New answers are appended.")
@click.option("--strategy", default="margin", help="Which pairs to ask: margin, committee or random.")
@id_option
@sheet_option
@header_row_option
@fields_option
@seed_option
@project_option
def run_label_command(left: Path, right: Path | None, answers: Path, field: list[str] | None, **options: Any) -> None:
    """Answer questions about the pairs that are most informative. Each answer is saved at once."""
    console = Console(highlight=False, markup=False, emoji=False)
    with display_job_progress("learning from the data"):
        labeller = Labeller(left, right, answers=answers, fields=parse_fields(field), **options)
        pending = labeller.questions()
    try:
        _ask_questions(labeller, pending, console)
    except KeyboardInterrupt, EOFError:
        console.print()
    if labeller.answers.current_answers:
        command = "dedupe" if labeller.datasets.is_deduplication else "link"
        click.echo(f"{_format_counts(labeller)} in {answers}. Give it to `frugalink {command}` as --answers.")


def _ask_questions(labeller: Labeller, pending: list[Question], console: Console) -> None:
    answered: list[Question] = []
    while pending:
        question = pending[0]
        console.print()
        console.rule(f"{_format_counts(labeller)} so far", align="left", style="dim")
        console.print(_build_pair_table(labeller, question))
        console.print("The same?  [y] match  [n] no match  [u] unsure  [z] undo  [q] quit ", style="bold", end="")
        key = _read_key()
        console.print(LABELS_BY_KEY.get(key, ""))
        if key == QUIT_KEY:
            return
        if key == UNDO_KEY:
            undone = labeller.undo()
            console.print(
                sanitize_text("Took back: {} and {}, {}.".format(*undone)) if undone else "Nothing to take back."
            )
            pending = [answered.pop()] if answered else labeller.questions()
            continue
        try:
            labeller.answer(question.left.id, question.right.id, LABELS_BY_KEY[key])
        except frugalink.InputError as error:
            console.print(sanitize_text(str(error)), style="red")
        else:
            answered.append(question)
            pending = labeller.questions()
    console.print("There is nothing left to ask.")


def _read_key() -> str:
    """From a terminal one key press, and from a pipe one character."""
    while True:
        key = (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1) or QUIT_KEY).lower()
        if key in (*LABELS_BY_KEY, UNDO_KEY, QUIT_KEY):
            return key


def _build_pair_table(labeller: Labeller, question: Question) -> Table:
    def format_cell(value: str | None, other: str | None) -> Text:
        text = Text(sanitize_text(value or ""))
        text.truncate(MAX_VALUE_LENGTH, overflow="ellipsis")
        shared = set((other or "").casefold().split())
        text.highlight_regex(r"\S+", lambda word: "green" if word.casefold() in shared else None)
        return text

    table = Table(box=None, expand=True, header_style="dim")
    table.add_column("id", style="dim")
    for record in (question.left, question.right):
        table.add_column(Text(sanitize_text(record.id)), ratio=1, overflow="fold")
    for field in labeller.fields:
        left, right = (
            " ".join(filter(None, map(getattr(question, side).fields.get, field.get_columns(side)))) for side in SIDES
        )
        if left or right:
            table.add_row(Text(sanitize_text(field.label)), format_cell(left, right), format_cell(right, left))
    return table


def _format_counts(labeller: Labeller) -> str:
    counts = Counter(answer.label for answer in labeller.answers.current_answers)
    return ", ".join(f"{counts[label]} {label}" for label in LABELS_BY_KEY.values())
