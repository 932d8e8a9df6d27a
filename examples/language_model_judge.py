"""A language model as a judge, without labels, asked only about pairs that names leave uncertain.

The language model is simulated by a function. For a real one, pass judge="openai:MODEL" or "anthropic:MODEL".
"""

import tempfile

from simulated_suppliers import OWNER_BY_SUPPLIER, count_correct_links, generate_suppliers

import frugalink


def judge_pair(supplier: dict, firm: dict) -> bool:
    return OWNER_BY_SUPPLIER[supplier["name"]] == firm["name"]


suppliers, firms, matches = generate_suppliers(150, seed=2)
baseline = frugalink.link(suppliers, firms, cardinality="many-to-one")
print(f"By name: {count_correct_links(baseline, matches)} of {len(matches)} right.")
with tempfile.TemporaryDirectory() as store:
    result = frugalink.link(suppliers, firms, cardinality="many-to-one", judge=judge_pair, budget=150, store=store)
print(f"With {result.summary.spending.by_source}: {count_correct_links(result, matches)} of {len(matches)} right.")
