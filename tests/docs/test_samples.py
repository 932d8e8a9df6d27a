import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

from tests.docs.pages import PAGES, ROOT, Page
from tests.docs.runner import SampleRunner
from tests.docs.services import SERVICE_URLS, handle_request
from tests.servers.loopback import LoopbackServer, StubResponse


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Return a function that runs a page's samples in a copy of examples/data."""
    shutil.copytree(ROOT / "examples/data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        server = stack.enter_context(LoopbackServer(handle_request))
        # A sample that names a hosted service by mistake reaches this proxy, and fails.
        proxy = stack.enter_context(LoopbackServer(lambda _: StubResponse("", 403)))
        for name, value in {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        monkeypatch.setenv("EXAMPLE_API_KEY", "example-key")
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        runner = SampleRunner(dict.fromkeys(SERVICE_URLS, server.url), stack)

        def run_samples(page):
            for sample in page.samples:
                try:
                    runner.run_sample(sample)
                except Exception as error:
                    error.add_note(f"In the sample at {sample.location}")
                    raise

        yield run_samples


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_samples_run(page, run_page):
    run_page(page)


def test_tutorial_writes_a_reviewed_workbook(run_page):
    run_page(Page(ROOT / "docs/tutorial.md"))
    sheets = pl.read_excel("customers.xlsx", sheet_id=0)
    links = set(sheets["annotated"].drop_nulls("right_account_id").select("Customer No", "right_account_id").rows())
    assert len(links ^ set(pl.read_csv("matches.csv").rows())) <= 2
    assert "A355" in sheets["unmatched"]["id"]
    assert 70 <= len(pl.read_excel("everyone.xlsx")) <= 76  # 71 people, some of whom moved.


@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ("    frugalink demo", "known language"),
        ("```sh\nfrugalink store --colour\n```", "No such option"),
        ("```sh\nfalse\n```", "exit status 1"),
        ("```sh norun=hosted\nfrugalink link a.csv --colour\n```", "No such option"),
        ("```sh norun=hosted\nfrugalink lnik\n```", "unknown command"),
        ("```sh norun=benchmark\npython benchmarks/graph.py --colour\n```", "no option --colour"),
        ("```sh norun=slow\ntrue\n```", "unknown norun reason"),
        ("```toml\ncolour = 1\n```", "unknown key"),
        ("```python\nprint(1)\n```\n```text output\n2\n```", "Actual output"),
    ],
)
def test_incorrect_sample_fails(markdown, message, run_page):
    Path("page.md").write_text(markdown)
    with pytest.raises(Exception, match=message):
        run_page(Page(Path("page.md")))
