"""Simulated customers. Each of `DUPLICATES` is a variant of the customer at the same index."""

import polars as pl

GIVEN_NAMES = "Margaret Tobias Priyanka Olu Ingrid Rafael Mei Dmitri Aoife Kwame Sofia Henrik Leila Callum Yuki Mateo Zara Anton Nadia Owen"  # noqa: E501
FAMILY_NAMES = "Whitfield Lindqvist Raman Adeyemi Haugen Montoya Zhou Volkov Brennan Boateng Ferrari Dahl Haddad Reid Tanaka Silva Malik Novak Petrov Pryce"  # noqa: E501
STREETS = "Alder Birch Cedar Damson Elm Fern Gorse Hazel Ivy Juniper Kestrel Larch Maple Nettle Oak Poplar Quince Rowan Spruce Thorn"  # noqa: E501
CITIES = ["Leeds", "York", "Bath", "Derby", "Exeter"]

CUSTOMERS = [
    (f"{given} {family}", f"{1950 + 2 * i}-{i % 12 + 1:02}-{28 - i:02}", f"{3 + 7 * i} {street} Road", CITIES[i % 5])
    for i, (given, family, street) in enumerate(zip(*map(str.split, (GIVEN_NAMES, FAMILY_NAMES, STREETS)), strict=True))
]
DUPLICATES = [
    ("Margret Whitfield", "28 January 1950", "3 Alder Rd", "Leeds"),
    ("Tobias Lindquist", "1952-02-27", "10 Birch Road", "York"),
    ("Priyanka Raman", "1954-03-26", "17 Cedar Rd", None),
]


def make_frame(rows, first_key=1):
    frame = pl.DataFrame(rows, ["name", "birth_date", "address", "city"], orient="row")
    return frame.select(pl.int_range(first_key, first_key + len(rows)).alias("customer_no"), pl.all())
