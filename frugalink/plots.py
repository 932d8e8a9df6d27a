"""Line charts as SVG, for standalone files or for embedding in HTML."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike

type Range = tuple[float, float]

WIDTH, HEIGHT = 420, 320  # Small relative to the text, which stays readable when scaled to a phone's screen.
DISPLAY_WIDTH, FONT_SIZE = 540, 14
MAX_TICK_INTERVALS = 5
LEFT, RIGHT, TOP, BOTTOM = 76, WIDTH - 28, 44, HEIGHT - 52
TEXT_OUTLINE = 'stroke="#fff" stroke-width="4" paint-order="stroke"'  # Keeps a label legible over a line.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe-Ito, colour-blind safe.


def render_line_chart(
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    title: str,
    x_label: str,
    y_label: str,
    x_range: Range | None = None,
    y_range: Range | None = None,
    markers: Mapping[str, tuple[float, float]] | None = None,
) -> str:
    """Render `lines` (name to xs and ys) and `markers` (label to point). Several lines get a legend."""
    markers = markers or {}
    series = [np.array(line, float).reshape(2, -1) for line in lines.values()]
    series = [points[:, np.isfinite(points).all(axis=0)] for points in series]
    xs, ys = np.hstack([*series, np.array(list(markers.values()), float).reshape(-1, 2).T])
    x_ticks, y_ticks = _compute_ticks(x_range or _get_range(xs)), _compute_ticks(y_range or _get_range(ys))

    def scale_x(x: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(x, float), (x_ticks[0], x_ticks[-1]), (LEFT, RIGHT)).round(1)

    def scale_y(y: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(y, float), (y_ticks[0], y_ticks[-1]), (BOTTOM, TOP)).round(1)

    elements = [
        _render_text(8, 24, title, 'font-size="16" font-weight="600"'),
        _render_text((LEFT + RIGHT) / 2, HEIGHT - 12, x_label, 'text-anchor="middle"'),
        _render_text(-(TOP + BOTTOM) / 2, 18, y_label, 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    for tick, x in zip(x_ticks, scale_x(x_ticks), strict=True):
        elements.append(f'<path d="M{x} {TOP}V{BOTTOM}" stroke="#e6e6e6"/>')
        elements.append(_render_text(x, BOTTOM + 18, f"{tick:,.10g}", 'text-anchor="middle"'))
    for tick, y in zip(y_ticks, scale_y(y_ticks), strict=True):
        elements.append(f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#e6e6e6"/>')
        elements.append(_render_text(LEFT - 8, y + 4, f"{tick:,.10g}", 'text-anchor="end"'))
    elements.append(f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="#666"/>')
    for index, (name, points) in enumerate(zip(lines, series, strict=True)):
        colour = COLOURS[index % len(COLOURS)]
        pixels = _decimate_points(scale_x(points[0]), scale_y(points[1]))
        path = " ".join(f"{x},{y}" for x, y in pixels)
        elements.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        if len(pixels) <= 20:
            elements += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in pixels]
        if len(lines) > 1:
            elements.append(f'<path d="M{LEFT} {HEIGHT + 20 * index + 8}h20" stroke="{colour}" stroke-width="3"/>')
            elements.append(_render_text(LEFT + 28, HEIGHT + 20 * index + 12, name))
    for name, point in markers.items():
        x, y = float(scale_x(point[0])), float(scale_y(point[1]))
        x_offset, anchor = (-9, "end") if x > WIDTH / 2 else (9, "start")
        y_offset = 18 if y < BOTTOM - 24 else -10
        elements.append(f'<circle cx="{x}" cy="{y}" r="5" fill="#222" stroke="#fff"/>')
        elements.append(_render_text(x + x_offset, y + y_offset, name, f'text-anchor="{anchor}" {TEXT_OUTLINE}'))
    height = HEIGHT + (20 * len(lines) + 4 if len(lines) > 1 else 0)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{DISPLAY_WIDTH}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="{FONT_SIZE}" fill="#222"><title>{escape(title)}</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )


def _render_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'


def _get_range(values: np.ndarray) -> Range:
    return (values.min(), values.max()) if len(values) else (0, 1)


def _compute_ticks(bounds: Range) -> Sequence[float]:
    """Return a few round numbers that cover `bounds`."""
    low, high = bounds if bounds[1] - bounds[0] > 1e-9 * max(abs(bounds[1]), 1) else (bounds[0], bounds[0] + 1)
    power = 10.0 ** math.floor(math.log10((high - low) / MAX_TICK_INTERVALS))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * MAX_TICK_INTERVALS >= high - low)
    return [index * step for index in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def _decimate_points(xs: np.ndarray, ys: np.ndarray) -> list[list[float]]:
    """Drop each point on the same pixel as its predecessor, so that a million points give a small file."""
    points = np.column_stack([xs, ys])
    is_new_pixel = np.ones(len(points), bool)
    is_new_pixel[1:-1] = np.abs(np.diff(points[:-1].round(), axis=0)).sum(axis=1) > 0
    return points[is_new_pixel].tolist()
