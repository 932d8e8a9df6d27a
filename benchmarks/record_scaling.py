"""The time and memory of `dedupe` with a model, on two cores, for two sizes of simulated people.

python benchmarks/record_scaling.py [--people 1000000 10000000]
"""

import argparse
import tempfile
from pathlib import Path

from versus_splink import TRAINING_RECORD_COUNT, build_frugalink_commands, generate_people, measure_commands


def main(record_counts):
    with tempfile.TemporaryDirectory() as name:
        directory, first_seconds = Path(name), None
        train_command, dedupe_command = build_frugalink_commands(directory, directory)
        generate_people(directory / "train", TRAINING_RECORD_COUNT, seed=1)
        measure_commands(2, train_command)
        for record_count in record_counts:
            generate_people(directory / "test", record_count, seed=2)
            seconds, _, peak_gb = measure_commands(2, dedupe_command)
            first_seconds = first_seconds or seconds
            print(f"{record_count:12,} records {seconds:7.1f} s {peak_gb:6.2f} GB {seconds / first_seconds:5.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--people", type=int, nargs="+", default=[1_000_000, 10_000_000], metavar="RECORDS")
    main(parser.parse_args().people)
