"""Export a classifier as SVG: a tree of rules, with a bar for the log-odds of each branch."""

import textwrap
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from frugalink.classifiers.base import Classifier
from frugalink.classifiers.text_export import Rule, build_outline, format_log_odds

WIDTH = 360  # Fits a phone's screen unscaled. Labels wrap.
MARGIN, LINE_HEIGHT, ROW_PADDING, RULE_SPACING, INDENT, MAX_INDENT_DEPTH = 6, 17, 4, 8, 12, 8
MAX_BAR_WIDTH = 28
AXIS_X = WIDTH - MARGIN - MAX_BAR_WIDTH - 4
LABEL_END_X = AXIS_X - MAX_BAR_WIDTH - 8
CHARACTER_WIDTH = 7.2  # An upper estimate of the mean width at this font size, since SVG cannot measure text.
POSITIVE_COLOR, NEGATIVE_COLOR, TEXT_COLOR, STROKE_COLOR = "#1f6fb2", "#b3441a", "#1d2430", "#aab2bf"


class _Row(NamedTuple):
    x: int
    y: int
    parent_bottom: int
    lines: list[str]
    log_odds: float

    @property
    def bottom(self) -> int:
        return self.y + max(LINE_HEIGHT * len(self.lines), LINE_HEIGHT + 8) + 2 * ROW_PADDING


def svg(classifier: Classifier, most: int | None = None) -> str:
    """Export a classifier as an SVG diagram.

    Args:
        classifier: A fitted ADTree or SVM.
        most: The maximum number of rules. A larger classifier is summarized. By default, all rules are shown.

    Returns:
        The SVG document.

    Raises:
        InputError: `most` is less than 1.
        TypeError: `classifier` is neither an ADTree nor an SVM.
    """
    outline = build_outline(classifier, most)
    notes = [*_wrap_text(note, WIDTH - 2 * MARGIN) for note in outline.notes]
    start = _Row(MARGIN, MARGIN + LINE_HEIGHT * len(notes) + RULE_SPACING, 0, ["Start"], outline.constant)
    rows = list(_lay_out_rules(outline.rules, 1, start.bottom))
    height = (rows[-1] if rows else start).bottom + MARGIN
    bar_scale = MAX_BAR_WIDTH / max([1e-9, *(abs(row.log_odds) for row in rows)])
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        f'font-family="sans-serif" font-size="13" fill="{TEXT_COLOR}">',
        "<title>The rules that score a pair of records</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        _render_lines(MARGIN, MARGIN, notes, 'fill="#566070"'),
        _render_row(start, bar_width=0),
    ]
    for row in rows:
        connector = f"M{row.x - INDENT + 4} {row.parent_bottom}V{row.y + 12}H{row.x}"
        elements.append(f'<path d="{connector}" fill="none" stroke="{STROKE_COLOR}"/>')
    elements += [_render_row(row, abs(row.log_odds) * bar_scale) for row in rows]
    return "\n".join([*elements, "</svg>\n"])


def _lay_out_rules(rules: tuple[Rule, ...], depth: int, parent_bottom: int) -> Iterator[_Row]:
    x, bottom = MARGIN + INDENT * min(depth, MAX_INDENT_DEPTH), parent_bottom
    for rule in rules:
        bottom += RULE_SPACING if depth == 1 else 0
        for branch in rule.branches:
            lines = _wrap_text(f"If {rule.attribute} {branch.condition}", LABEL_END_X - x)
            row = _Row(x, bottom + 2, parent_bottom, lines, branch.log_odds)
            subtree = [row, *_lay_out_rules(branch.rules, depth + 1, row.bottom)]
            yield from subtree
            bottom = subtree[-1].bottom


def _render_row(row: _Row, bar_width: float) -> str:
    bar_x, color = (AXIS_X, POSITIVE_COLOR) if row.log_odds > 0 else (AXIS_X - bar_width, NEGATIVE_COLOR)
    size = f'width="{WIDTH - MARGIN - row.x}" height="{row.bottom - row.y}"'
    score_style = f'text-anchor="middle" font-weight="bold" fill="{color}"'
    return (
        f'<rect x="{row.x}" y="{row.y}" {size} rx="4" fill="#f1f3f7"/>'
        + _render_lines(row.x + 6, row.y + ROW_PADDING, row.lines)
        + _render_lines(AXIS_X, row.y + ROW_PADDING, [format_log_odds(row.log_odds)], score_style)
        + f'<rect x="{bar_x:.1f}" y="{row.y + ROW_PADDING + LINE_HEIGHT + 1}" width="{bar_width:.1f}" height="6" '
        + f'fill="{color}"/>'
    )


def _render_lines(x: int, top: int, lines: list[str], attributes: str = "") -> str:
    spans = (f'<tspan x="{x}" dy="{LINE_HEIGHT}">{escape(line)}</tspan>' for line in lines)
    return f'<text y="{top - 4}" {attributes}>{" ".join(spans)}</text>'


def _wrap_text(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, int(width / CHARACTER_WIDTH))
