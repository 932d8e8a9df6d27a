"""The demo: real abbreviations, linked with evidence from a simulated register and from simulated pages."""

import random
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl

from frugalink.api.sync import link
from frugalink.connectors.mock import Mock
from frugalink.engine.project import ProjectConfig

SEARCH_BUDGET, LOOKUP_BUDGET = 40, 80


def run_demo(report: Path | None = None) -> Iterator[str]:
    """Yield each line of output as soon as it is known."""
    aliases = pl.read_csv(files("frugalink").joinpath("demo/abbreviations.csv").read_bytes(), infer_schema=False).rows()
    random.Random(0).shuffle(aliases)
    pairs, (left, right) = set(aliases[: 2 * len(aliases) // 3]), _make_datasets(aliases[: 2 * len(aliases) // 3])

    def look_up_abbreviation(record: dict[str, str]) -> list[dict[str, Any]]:
        entries = (pair for pair in aliases if record["name"] in pair)
        return [{"id": expansion, "name": expansion, "aliases": [abbreviation]} for abbreviation, expansion in entries]

    jobs: dict[str, dict[str, Any]] = {
        "by spelling alone": {},
        "with searches": {"search": Mock(aliases), "budget": SEARCH_BUDGET},
        "with register look-ups": {"lookup": look_up_abbreviation, "budget": LOOKUP_BUDGET, "report": report},
    }
    yield "The abbreviations are real. The register, the search service and its pages are simulated."
    yield f"\nLinking {len(left)} abbreviations to {len(right)} expansions, without labels:\n"
    yield f"{'':24}{'requests':>9}{'right':>7}{'wrong':>7}{'missed':>8}{'F1':>7}"
    link_sets = []
    for title, options in jobs.items():
        with tempfile.TemporaryDirectory() as directory:
            result = link(left, right, store=directory, project=ProjectConfig(), **options)
        link_sets.append(links := set(result.links.select("left_id", "right_id").rows()))
        correct_count, request_count = len(links & pairs), result.summary.to_json().get("requests", 0)
        errors = f"{len(links) - correct_count:7}{len(pairs) - correct_count:8}"
        f1 = 2 * correct_count / (len(links) + len(pairs))
        yield f"{title:24}{request_count:9}{correct_count:7}{errors}{f1:7.3f}"
    yield f"\nLooking up every abbreviation would have taken {len(left)} requests. Links that only they found:"
    for abbreviation, expansion in sorted(pairs & link_sets[-1] - link_sets[0])[:5]:
        yield f"  {abbreviation} = {expansion}"


def _make_datasets(pairs: list[tuple[str, ...]]) -> list[list[dict[str, str]]]:
    """Sort each side separately, so that row order does not reveal the matches."""
    return [[{"id": name, "name": name} for name in sorted(names)] for names in zip(*pairs, strict=True)]
