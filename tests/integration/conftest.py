"""Fixtures that run `frugalink link` in subprocesses, against a server that records every request."""

import csv
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import frugalink
from tests.abbreviation_dataset import TEST_ALIASES, TRAINING_ALIASES
from tests.servers.wiki import WikiServer, make_alias_pages


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    left, right = ([{"id": name, "name": name} for name in names] for names in zip(*TRAINING_ALIASES, strict=True))
    with WikiServer(make_alias_pages(TRAINING_ALIASES)) as wiki:
        options = {"search": wiki.spec, "rate": 10_000, "budget": 600, "store": directory / "store"}
        frugalink.train(left, right, matches=TRAINING_ALIASES, model=directory / "model.json", **options)
    return directory / "model.json"


@pytest.fixture
def wiki():
    with WikiServer(make_alias_pages(TEST_ALIASES)) as server:
        yield server


@pytest.fixture
def start_link(model_path, wiki, tmp_path):
    with manage_link_processes(model_path, wiki, tmp_path) as start_link:
        yield start_link


@pytest.fixture(scope="session")
def uninterrupted_run(model_path, tmp_path_factory):
    """The result of a run without faults, with its `queries`, `store_directory` and `search` spec."""
    directory = tmp_path_factory.mktemp("uninterrupted")
    with (
        WikiServer(make_alias_pages(TEST_ALIASES)) as wiki,
        manage_link_processes(model_path, wiki, directory) as start_link,
    ):
        run = start_link().wait_for_result()
    assert run.exit_code == 0, run.stderr
    assert run.summary["ending"] == "settled"
    assert run.summary["requests"] == len(wiki.received_queries) > 30
    run.queries, run.store_directory, run.search = wiki.received_queries, directory / "store", wiki.spec
    return run


@contextmanager
def manage_link_processes(model_path, wiki, directory):
    """Yield a function that starts the command and returns its process, with an added `wait_for_result` method."""
    processes = []

    def start_link(*arguments, output_name="links.csv", budget=900, search=wiki.spec, row_slice=slice(None), env=None):
        input_paths = [directory / f"{side}-{output_name}" for side in ("left", "right")]
        for path, names in zip(input_paths, zip(*TEST_ALIASES[row_slice], strict=True), strict=True):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("id", "name"), *((name, name) for name in sorted(names))])
        options = {"model": model_path, "out": output_name, "store": "store", "budget": budget, "search": search}
        command = [sys.executable, "-c", "from frugalink.cli import main; main()", "link", *input_paths, *arguments]
        # High error costs make many requests worthwhile.
        command += ["--json", "--rate=1000", "--fp-cost=5000", "--fn-cost=5000"]
        command += [f"--{name}={value}" for name, value in options.items()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, cwd=directory, env=os.environ | (env or {}), **pipes)

        def wait_for_result():
            stdout, stderr = process.communicate(timeout=240)
            output_path = directory / output_name
            links = output_path.read_text(encoding="utf-8") if output_path.exists() else None
            summary = json.loads(stdout or "null")
            return SimpleNamespace(exit_code=process.returncode, summary=summary, stderr=stderr, links=links)

        process.wait_for_result = wait_for_result
        processes.append(process)
        return process

    yield start_link
    for process in processes:
        process.kill()
        process.communicate()
