"""Look up suppliers in a simulated register, without labels: first beside a list of firms, then without one."""

import tempfile

from simulated_suppliers import OWNER_BY_SUPPLIER, count_correct_links, generate_suppliers

import frugalink


def look_up_supplier(supplier: dict) -> list[dict]:
    """Return the entries for one record, best first. For a real service, pass a spec such as "reconcile:URL"."""
    owner = OWNER_BY_SUPPLIER.get(supplier["name"])
    return [{"id": owner, "name": owner, "aliases": [supplier["name"]], "status": "active"}] if owner else []


suppliers, firms, matches = generate_suppliers(150, seed=2)
baseline = frugalink.link(suppliers, firms, cardinality="many-to-one")
print(f"By name: {count_correct_links(baseline, matches)} of {len(matches)} right.")

with tempfile.TemporaryDirectory() as store:
    result = frugalink.link(
        suppliers, firms, cardinality="many-to-one", lookup=look_up_supplier, budget=70, store=store
    )
    request_count = result.summary.spending.requests
    print(f"With {request_count} look-ups: {count_correct_links(result, matches)} of {len(matches)} right.\n")
    print(result.explain(*matches[0]), "\n")

    result = frugalink.link(suppliers, lookup=look_up_supplier, budget=220, store=store)
    print(f"With the register alone: {count_correct_links(result, matches)} of {len(matches)} right.")
    print(result.links.select("left_id", "right_id", "right_status").head(3))
