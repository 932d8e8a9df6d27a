"""A job's report: one HTML file that loads no other resource."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from frugalink.api.explanation import Explanation
from frugalink.api.highlighting import highlight_names
from frugalink.engine.job import JobState
from frugalink.engine.summary import Summary
from frugalink.plots import render_line_chart

REPORT_PAIR_COUNT = 15


def render_report(state: JobState, summary: Summary, uncertain_pairs: list[Explanation]) -> str:
    evidence = state.evidence
    forecast = evidence.forecast_error_curve() if evidence else []
    chart = None
    if evidence and evidence.error_curve:  # Answers and an unfinished round come after the journal's last point.
        current_point = evidence.spending.spent, summary.expected_errors or 0.0
        history = [point for point in evidence.error_curve if point[0] < current_point[0]]
        chart = _render_error_chart([*history, current_point], forecast)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).render(
        summary=summary,
        spending=summary.spending,
        dataset_names=[table.source for table in state.datasets.tables],
        chart=chart,
        source_usage=evidence.source_usage if evidence else [],
        forecast=forecast,
        uncertain_pairs=uncertain_pairs,
        highlight_names=highlight_names,
    )


def _render_error_chart(history: list[tuple[float, float]], forecast: list[tuple[float, float]]) -> Markup:
    """Both arguments are points (cost, expected errors). The costs of `forecast` are additional."""
    spent, errors = zip(*history, strict=True)
    lines = {"this job": (spent, errors)}
    if forecast:
        extra_costs, future_errors = zip(*forecast, strict=True)
        lines["forecast"] = tuple(spent[-1] + cost for cost in (0, *extra_costs)), (errors[-1], *future_errors)
    title, y_range = "Expected errors against spend", (0, max(errors))
    return Markup(render_line_chart(lines, title=title, x_label="spent", y_label="expected errors", y_range=y_range))
