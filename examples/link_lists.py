"""Link two lists of names without labels, with evidence from a directory of text files."""

import tempfile
from pathlib import Path

import frugalink

short_names = ["CPU", "WHO", "Fe", "ORD", "NATO"]
long_names = ["iron", "World Health Organization", "central processing unit", "Chicago O'Hare", "Swiss franc"]

with tempfile.TemporaryDirectory() as directory:
    corpus_directory = Path(directory, "notes")
    corpus_directory.mkdir()
    (corpus_directory / "metals.txt").write_text("Steel is mostly iron (Fe), with a little carbon.")
    (corpus_directory / "travel.md").write_text("We change planes at Chicago O'Hare (ORD).")

    result = frugalink.link(
        short_names, long_names, search=f"local:{corpus_directory}", budget=5, store=Path(directory, "store")
    )

print(result.summary)
for link in result.links.iter_rows(named=True):
    print(f"{link['left_name']} = {link['right_name']}")
print()
print(result.explain("3", "1"))  # Records without an id are numbered from 1.
