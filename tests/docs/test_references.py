"""The names and links in the manual's text exist, and the manual omits no option, key or route."""

import dataclasses
import re

import pytest

from frugalink.cli import app
from frugalink.daemon.web import job_routes, monitoring_routes, reconciliation_routes, review_routes
from frugalink.engine.project import ProjectConfig, ProviderConfig
from frugalink.engine.summary import Spending, Summary
from tests.docs.pages import PAGES, ROOT, Page

CODE_SPANS = [span for page in PAGES for span in page.code_spans]


def find_options(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def list_options(command):
    """Yield the spellings of each option of `command` and its subcommands."""
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield {*parameter.opts, *parameter.secondary_opts}
    for subcommand in getattr(command, "commands", {}).values():
        yield from list_options(subcommand)


@pytest.mark.parametrize("page", [*PAGES, Page(ROOT / "CHANGELOG.md")], ids=repr)
def test_links_and_anchors_resolve(page):
    for target in (target for target in page.link_targets if "://" not in target):
        relative_path, _, anchor = target.partition("#")
        path = page.path.parent / relative_path if relative_path else page.path
        assert path.exists(), target
        assert not anchor or anchor in Page(path).anchors, target


def test_readme_links_to_every_page():
    readme, *pages = PAGES
    assert {f"docs/{page.path.name}" for page in pages} <= set(readme.link_targets)


def test_every_image_is_shown():
    shown_paths = {page.path.parent / target for page in PAGES for target in page.link_targets}
    assert set(ROOT.glob("docs/images/*")) <= shown_paths


def test_documented_options_equal_the_commands_options():
    options, documented = list(list_options(app)), find_options(" ".join(CODE_SPANS))
    assert [spellings for spellings in options if not spellings & documented] == []
    benchmark_options = find_options(" ".join(path.read_text() for path in ROOT.glob("benchmarks/*.py")))
    assert documented - set().union(*options) - benchmark_options - {"--help"} == set()


@pytest.mark.parametrize(
    ("page_name", "schema", "nested_keys"),
    [
        ("project-file", ProjectConfig, set()),
        ("project-file", ProviderConfig, {"options"}),
        ("reference", Summary, {"spending"}),
        ("reference", Spending, set()),
    ],
)
def test_every_key_is_documented(page_name, schema, nested_keys):
    documented = set(re.findall(r"\w+", " ".join(Page(ROOT / f"docs/{page_name}.md").code_spans)))
    assert {field.name for field in dataclasses.fields(schema)} - nested_keys - documented == set()


def test_documented_routes_equal_the_daemons_routes():
    routes = {
        f"{route.method} {re.sub(r'{(\w+)}', lambda match: match[1].upper(), route.path)}"
        for module in (job_routes, monitoring_routes, reconciliation_routes, review_routes)
        for route in module.route
        if route.access != "key"  # The Reconciliation Service API specifies those.
    }
    assert {span for span in CODE_SPANS if re.match(r"[A-Z]+ /", span)} == routes


def test_documented_source_paths_exist():
    paths = [
        path.as_posix() for name in ("frugalink", "tests", "benchmarks", "scripts") for path in (ROOT / name).rglob("*")
    ]
    documented = {span.rstrip("/") for span in CODE_SPANS if re.fullmatch(r"\w+(/\w+)+\.py|[a-z_]+(/\w+)+/", span)}
    assert [span for span in documented if not any(path.endswith(f"/{span}") for path in paths)] == []
