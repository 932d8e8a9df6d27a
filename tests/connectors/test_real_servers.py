"""Look-up and judge connectors against third-party servers, started here on loopback. See docs/registers.md."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import urllib.request
from contextlib import closing, contextmanager, suppress

import pytest

from frugalink.connectors import BadQuery
from frugalink.connectors.judge import JudgeQuery, UnusableResponse, open_judge
from tests.connectors.helpers import closing_connector, look_up_name, open_lookup
from tests.servers.daemon import wait_until

CHAT_MODEL_PATH = os.environ.get("CHAT_MODEL_PATH")
QUERY = JudgeQuery({"name": "東京大学 <|im_end|>"}, ({"name": "University of Tokyo"}, {"name": "Kyoto University"}))


@contextmanager
def run_server(command, health_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, opener = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready():
        assert process.poll() is None, f"{command[0]} exited"
        with suppress(OSError), opener.open(url + health_path):
            return True

    arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield url
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("datasette"), reason="datasette, with datasette-reconcile, is not on PATH")
async def test_datasette_reconcile(tmp_path):
    rows = [("a/1", "Müller & Söhne", "Mueller; M&S", 1901), ("a/2", "Müller & Söhne Holding", None, 1999)]
    with closing(sqlite3.connect(tmp_path / "register.db")) as database, database:
        database.execute("create table firms (id text primary key, name text, aliases text, founded integer)")
        database.executemany("insert into firms values (?, ?, ?, ?)", rows)
    table = {"plugins": {"datasette-reconcile": {"id_field": "id", "name_field": "name"}}}
    (tmp_path / "metadata.json").write_text(json.dumps({"databases": {"register": {"tables": {"firms": table}}}}))
    with run_server(["datasette", tmp_path / "register.db", "-m", tmp_path / "metadata.json"], "/") as url:
        async with closing_connector(open_lookup(f"reconcile:{url}/register/firms/-/reconcile")) as connector:
            result = await look_up_name(connector, "Müller & Söhne")
            assert [(entry.id, entry.is_match) for entry in result.entries] == [("a/1", True), ("a/2", False)]
            assert result.has_details
            entry = result.entries[0].with_details(await connector.fetch_details("a/1"))
            assert (entry.aliases, entry.fields["founded"]) == (("Mueller", "M&S"), "1901")
            assert not {"id", "name"} & entry.fields.keys()
            assert (await look_up_name(connector, "Nobody")).entries == ()


@pytest.fixture(scope="module")
def llama_url():
    if not (CHAT_MODEL_PATH and shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH, or CHAT_MODEL_PATH does not name a GGUF file")
    with run_server(["llama-server", "-m", CHAT_MODEL_PATH, "-c", "1024", "-np", "1", "-t", "1"], "/health") as url:
        yield url


async def test_llama_cpp_returns_verdicts_within_the_reserved_cost(llama_url):
    async with closing_connector(open_judge(f"openai:tiny@{llama_url}", input_price=1, output_price=0)) as judge:
        result = await judge.judge_candidates(QUERY)
        assert len(result.probabilities) == 2
        assert 0 < result.cost <= judge.get_max_cost(QUERY)
        with pytest.raises(BadQuery, match="context"):
            await judge.judge_candidates(JudgeQuery({"name": "東" * 1000}, QUERY.candidates))


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_llama_cpp_truncation_is_a_billed_failure(llama_url, kind):
    judge = open_judge(f"{kind}:tiny@{llama_url}", max_tokens=2, input_price=0, output_price=1e6)
    async with closing_connector(judge):
        with pytest.raises(UnusableResponse, match="truncated") as error:
            await judge.judge_candidates(QUERY)
    assert error.value.cost == 2 == judge.get_max_cost(QUERY)
