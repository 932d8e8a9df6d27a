"""Synthetic records and response parsers for the daemon's tests."""

import csv
import io
import json
import random
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener


def make_people(person_count, seed=0):
    """Return two records for each person, with ids such as p7a and p7b. The second has a typo."""
    rng, records = random.Random(seed), []

    def make_word():
        return "".join(rng.choice("bcdfghklmnprstvw") + rng.choice("aeiou") for _ in range(3))

    for number in range(person_count):
        birth_date = f"19{rng.randint(30, 99)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}"
        person = {"first_name": make_word(), "surname": make_word(), "dob": birth_date, "city": make_word()}
        typo_column = rng.choice(["first_name", "surname", "city"])
        records += [
            {"id": f"p{number}a", **person},
            {"id": f"p{number}b", **person, typo_column: person[typo_column][:-1]},
        ]
    return records


def write_csv(path, table):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    return path


def parse_csv(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def parse_pairs(data):
    return {(row["left_id"], row["right_id"]) for row in parse_csv(data)}


def send_http_request(url, body=None, method=None, **headers):
    """Return the status, the headers and the body, which is parsed if it is JSON."""
    request = Request(url, body, {name.replace("_", "-"): value for name, value in headers.items()}, method=method)
    try:
        response = build_opener(ProxyHandler({})).open(request)
    except HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, response.headers, json.load(response) if is_json else response.read().decode()
