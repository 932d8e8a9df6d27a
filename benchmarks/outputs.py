"""Measure what the annotated and merged outputs add to a deduplication of simulated people, as whole commands."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from synthetic_people import write_people


def time_command(directory: Path, *options: str) -> float:
    start = time.perf_counter()
    subprocess.run(["frugalink", "dedupe", "records.csv", *options], cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name:
        write_people(directory := Path(name), parser.parse_args().records, seed=0)
        options = ["--out=clusters.csv", "--annotated=annotated.csv", "--merged=merged.csv"]
        # The minimum of two runs excludes compilation.
        base, full = (min(time_command(directory, *options[:count]) for _ in range(2)) for count in (1, 3))
    print(f"--out: {base:.1f} s; with --annotated and --merged: {full:.1f} s ({full / base - 1:+.0%})")
