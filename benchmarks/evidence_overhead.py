"""The time of `frugalink link` with 50 requests, beside the same job without a source.

    python benchmarks/evidence_overhead.py [--records 200000] [--repeats 3]

Simulated people are split into two datasets and linked without labels. Each run is a whole process with an empty
store. The providers are simulated on loopback and respond at once, so all of the difference is frugalink's own work.
The job "no hits" searches an empty corpus in its own process.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import polars as pl
from synthetic_people import write_people

sys.path.append(str(Path(__file__).parent.parent))
from tests.servers.chat import build_chat_body
from tests.servers.loopback import LoopbackServer, StubResponse

FRUGALINK, BUDGET, PAGE_SIZE = Path(sys.executable).with_name("frugalink"), 50, 10
REGISTER_PROJECT = """
[providers.register]
connector = "json:{url}/register"
params = {{ q = "{{query}}" }}
results = "entries"
name = "names.0"
aliases = "names.*"
"""


class SimulatedProviders:
    """A wiki with a page for each person, a register with an entry for each, and a judge that knows the truth."""

    def __init__(self, records, matches):
        first_ids = dict(matches.group_by("right_id").agg(pl.col("left_id").min()).iter_rows())
        self.names, self.people_by_name, self.people_by_values = defaultdict(dict), defaultdict(dict), {}
        for record in records.iter_rows(named=True):
            person = first_ids.get(record_id := record.pop("id"), record_id)
            name = " ".join(filter(None, (record["first_name"], record["surname"])))
            self.names[person][name] = self.people_by_name[name][person] = None
            self.people_by_values[frozenset(filter(None, record.values()))] = person

    def handle_request(self, request):
        handlers = {"/w/api.php": self.search_pages, "/register": self.look_up_name}
        return StubResponse(handlers.get(request.path, self.judge_candidates)(request))

    def search_pages(self, request):
        query = request.params["srsearch"]
        groups = [self.people_by_name.get(phrase, {}).keys() for phrase in re.findall(r'"([^"]*)"', query)]
        people = sorted(set().union(*groups) if " OR " in query else set(groups[0]).intersection(*groups))
        pages = [
            {"title": next(iter(self.names[person])), "pageid": int(person[1:]), "snippet": self.describe(person)}
            for person in people[:PAGE_SIZE]
        ]
        return {"query": {"searchinfo": {"totalhits": len(people)}, "search": pages}}

    def describe(self, person):
        return f"This simulated page is about {', also known as '.join(self.names[person])}."

    def look_up_name(self, request):
        people = self.people_by_name.get(request.params["q"], ())
        people = people if len(people) == 1 else ()  # The planner would drop a register that confuses namesakes.
        return {"entries": [{"id": person, "names": list(self.names[person])} for person in people]}

    def judge_candidates(self, request):
        message = json.loads(request.body["messages"][-1]["content"])
        person = self.people_by_values.get(frozenset(message["record"].values()))
        verdicts = {
            number: "same" if self.people_by_values.get(frozenset(candidate.values())) == person else "different"
            for number, candidate in message["candidates"].items()
        }
        return build_chat_body("openai", json.dumps(verdicts))


def time_job(directory, options):
    """Return the wall-clock seconds, the CPU seconds and the summary of one run."""
    with tempfile.TemporaryDirectory() as store_directory:
        files = [directory / "left.csv", directory / "right.csv", "--out", directory / "links.csv"]
        command = [FRUGALINK, "link", *files, "--store", store_directory, "--json", *options]
        start, start_usage = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        output = subprocess.run(command, check=True, capture_output=True).stdout
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(usage[:2]) - sum(start_usage[:2]), json.loads(output)


def main(record_count, repeat_count):
    with tempfile.TemporaryDirectory() as name:
        write_people(directory := Path(name), record_count, seed=record_count)
        records, matches = (pl.read_csv(directory / f"{n}.csv", infer_schema=False) for n in ("records", "matches"))
        records[::2].write_csv(directory / "left.csv")
        records[1::2].write_csv(directory / "right.csv")
        with LoopbackServer(SimulatedProviders(records, matches).handle_request) as server:
            (project_path := directory / "project.toml").write_text(REGISTER_PROJECT.format(url=server.url))
            limits = ["--budget", str(BUDGET), "--price", "1", "--rate", "1000"]
            jobs = {
                "no source": [],
                "no hits": ["--search", "mock", *limits],
                "search": ["--search", f"mediawiki:{server.url}/w/api.php", *limits],
                "look-up": ["--lookup", "register", "--project", project_path, *limits],
                "judge": ["--judge", f"openai:simulated@{server.url}/v1", *limits],
            }
            runs = [
                {title: time_job(directory, options) for title, options in jobs.items()} for _ in range(repeat_count)
            ]
    fastest = {title: min((run[title] for run in runs), key=lambda timing: timing[0]) for title in jobs}
    reference_seconds, reference_cpu_seconds, _ = fastest["no source"]
    print(f"{record_count:,} simulated records, the fastest of {repeat_count} runs. Target: 1.2 times.")
    for title, (seconds, cpu_seconds, summary) in fastest.items():
        print(
            f"{title:10}{summary.get('requests') or 0:4} requests",
            f"{seconds:7.2f} s, {seconds / reference_seconds:.2f} times",
            f"{cpu_seconds:7.2f} CPU s, {cpu_seconds / reference_cpu_seconds:.2f} times",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    main(arguments.records, arguments.repeats)
