import json
import re
import sys

import polars as pl
import pytest

from frugalink.cli import main
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, make_datasets


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Return a function that runs the command beside two tasks and a corpus, and returns its status and output."""
    monkeypatch.chdir(tmp_path)
    for name, aliases in (("learn", TRAINING_ALIASES), ("link", TEST_ALIASES)):
        for side, records in zip(("left", "right"), make_datasets(aliases), strict=True):
            pl.DataFrame(records).write_csv(f"{name}-{side}.csv")
    pl.DataFrame(TRAINING_ALIASES, ["left_id", "right_id"], orient="row").write_csv("matches.csv")
    pl.DataFrame([{"title": long, "text": f"{long} ({short})"} for short, long in ALIASES]).write_ndjson("pages.jsonl")

    def run_main(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["frugalink", *line.split(), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_main


def test_train_link_explain_and_rules_commands(run_command, tmp_path):
    search = "--search local:pages.jsonl --store store"
    status, output = run_command(f"train learn-left.csv learn-right.csv --matches matches.csv --model m.json {search}")
    assert status == 0
    assert re.search(rf"Blocking kept \d+ of the {len(TRAINING_ALIASES)} known matches", output)

    job = f"link-left.csv link-right.csv --model m.json {search}"
    status, output = run_command(f"link {job} --budget 40 --out links.csv --json")
    links = pl.read_csv("links.csv")
    assert json.loads(output)["links"] == len(links)
    assert links.columns[:3] == ["left_id", "right_id", "probability"]
    assert len(set(links.select("left_id", "right_id").rows()) & set(TEST_ALIASES)) > 0.95 * len(TEST_ALIASES)

    left, right, probability = links.filter(evidence="found").row(0)[:3]
    explanation = json.loads(run_command(f"explain {job} --json --pair", left, right)[1])
    assert explanation["probability"] == pytest.approx(probability, abs=1e-6)
    assert explanation["snippets"][0]["snippet"] in run_command(f"explain {job} --pair", left, right)[1]

    assert "from the evidence" in run_command("rules m.json --svg tree.svg")[1]
    assert (tmp_path / "tree.svg").read_text().startswith("<svg")


def test_exhausted_quota_with_no_wait_writes_results_and_exits_75(run_command, tmp_path):
    status, output = run_command(
        "link link-left.csv link-right.csv --search local:pages.jsonl --daily-quota 3 --no-wait --out o.csv"
    )
    assert status == 75
    assert "3 requests" in output
    assert len(pl.read_csv("o.csv")) > 100


def test_differently_named_columns_are_paired(run_command, tmp_path):
    (tmp_path / "a.csv").write_text("id,firm,note\n007,Acme Anvils Ltd,x\n008,Zenith Radio,y\n")
    (tmp_path / "b.csv").write_text("ID;supplier;vat\n1;Zenith Radio Inc;5\n2;ACME Anvils;6\n")
    assert run_command("link a.csv b.csv --field firm=supplier:organisation --out o.csv")[0] == 0
    assert pl.read_csv("o.csv", infer_schema=False).select("left_id", "right_id").rows() == [("007", "2"), ("008", "1")]


def test_error_is_printed_without_traceback(run_command):
    assert run_command("link missing.csv link-right.csv --out o.csv")[0].startswith("frugalink: missing.csv")
    assert "--out" in run_command("link link-left.csv link-right.csv")[0]


def test_demo_reports_simulation_and_f1_gain(run_command):
    status, output = run_command("demo")
    before, with_searches, with_lookups = map(float, re.findall(r"\b[01]\.\d{3}$", output, re.MULTILINE))
    assert status == 0
    assert "simulated" in output
    assert min(with_searches, with_lookups) > before + 0.05


def test_version_option_prints_version(run_command):
    assert re.fullmatch(r"frugalink \d+\.\d+\S*\n", run_command("--version")[1])
