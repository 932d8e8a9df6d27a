import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.abbreviation_dataset import SHUFFLED_ALIASES
from tests.daemon.synthetic_data import write_csv
from tests.servers.daemon import Daemon
from tests.servers.loopback import LoopbackServer, StubResponse
from tests.servers.wiki import WikiServer, make_alias_pages

MARKUP = "<img src=x onerror=window.hacked=1>"


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    """One daemon for all tests that do not stop it. Each provider has a separate server and cache."""
    directory = tmp_path_factory.mktemp("daemon")
    pages = [(title, f"{text} {MARKUP}") for title, text in make_alias_pages(SHUFFLED_ALIASES)]
    with ExitStack() as stack:
        wikis = [stack.enter_context(WikiServer(pages)) for _ in range(40)]
        provider_tables = [
            f'[providers.wiki{index}]\nconnector = "{wiki.spec}"\nrate = 5000\n' for index, wiki in enumerate(wikis)
        ]
        judge = stack.enter_context(LoopbackServer(lambda request: StubResponse({}, 503)))
        provider_tables.append(f'[providers.judge]\nconnector = "openai:test@{judge.url}"\nrate = 5000\n')
        entries = ((f"E{index}", long, short) for index, (short, long) in enumerate(SHUFFLED_ALIASES))
        write_csv(directory / "register.csv", [("id", "name", "aliases"), *entries])
        (directory / "frugalink.toml").write_text("".join(provider_tables))
        for index, wiki in enumerate(wikis):
            wiki.name = f"wiki{index}"
        daemon = stack.enter_context(Daemon(directory, "--lookup", "local:register.csv"))
        daemon.unused_wikis, daemon.judge = wikis, judge
        yield daemon


@pytest.fixture
def client(shared_daemon):
    yield shared_daemon.client
    assert "Traceback" not in shared_daemon.log_path.read_text()


@pytest.fixture
def wiki(shared_daemon):
    """A provider of the shared daemon, named `wiki.name`, that has received no request."""
    return shared_daemon.unused_wikis.pop()


@pytest.fixture
def response_barrier():
    """Blocks responses after `wiki.on_request = response_barrier.block_from_request(3)`, until it is set."""

    class ResponseBarrier(threading.Event):
        def block_from_request(self, first_number):
            return lambda request_number: request_number < first_number or self.wait(120)

    barrier = ResponseBarrier()
    yield barrier
    barrier.set()


@pytest.fixture(scope="module")
def browser():
    if not (executable_path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser, client):
    """Fails the test on a script error, on injected markup, and on a request to another origin."""
    page, errors, requested_urls = browser.new_page(), [], []
    page.set_default_timeout(30_000)
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    page.on("request", lambda request: requested_urls.append(request.url.removeprefix("blob:")))
    yield page
    assert not errors and page.evaluate("window.hacked") is None and not page.locator("img[src=x]").count()
    assert all(url.startswith(client.url) and client.token not in url for url in requested_urls)
    page.close()
