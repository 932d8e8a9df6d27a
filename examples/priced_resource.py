"""Any function as priced evidence, without labels. Here it compares simulated bank accounts."""

import tempfile

from simulated_suppliers import OWNER_BY_SUPPLIER, count_correct_links, generate_suppliers

import frugalink


# The function's name is the resource's name in models and reports.
@frugalink.resource(price=5, per="pair", attributes=["same account"])
def compare_accounts(supplier: dict, firm: dict) -> dict[str, float]:
    return {"same account": OWNER_BY_SUPPLIER[supplier["id"]] == firm["id"]}


suppliers, firms, matches = generate_suppliers(150, seed=2)
baseline = frugalink.link(suppliers, firms, cardinality="many-to-one")
print(f"By name: {count_correct_links(baseline, matches)} of {len(matches)} right.")
with tempfile.TemporaryDirectory() as store:
    result = frugalink.link(
        suppliers, firms, cardinality="many-to-one", resources=[compare_accounts], budget=1000, store=store
    )
request_count = result.summary.spending.requests
print(f"With {request_count} requests: {count_correct_links(result, matches)} of {len(matches)} right.")
