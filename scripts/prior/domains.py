"""Simulated entities. A domain creates entities, hard non-matches of them, and their noisy records.

The constructor draws the schema and the vocabulary sizes, so that no two datasets of a domain are alike.
"""

import re

import vocabulary as words
from vocabulary import add_typo, change_digit, create_sampler, generate_digits, generate_word


class Domain:
    """`noise` scales the probability of every corruption. Each `source` of records has its own style."""

    is_reworded = False  # If True, matches differ as much as hard non-matches do, and few datasets lack matches.

    def __init__(self, rng, size, noise):
        self.rng, self.noise, self.source, self.rates = rng, noise, 0, {}
        self.draw_name = create_sampler(rng, max(size * rng.choice([0.4, 1, 3, 8]), 40), exponent=rng.uniform(0, 0.8))
        self.draw_word = create_sampler(rng, max(size * rng.choice([0.5, 2, 5]), 150), exponent=0.95)
        self.draw_street = create_sampler(rng, max(size * rng.choice([0.1, 0.5, 2]), 20))
        self.draw_city = create_sampler(rng, rng.choice([3, 8, 30, 300]))
        self.draw_type = create_sampler(rng, 0, words.VENUES)
        self.columns = self.draw_columns()

    def select_columns(self, **probabilities):
        return [name for name, probability in probabilities.items() if self.rng.random() < probability]

    def is_applied(self, corruption, rate):
        """Each corruption has its own rate in each source, and many sources lack it."""
        scale = self.rates.setdefault((self.source, corruption), self.rng.choice([0, 0.5, 1, 2]))
        return self.rng.random() < rate * scale * self.noise

    def corrupt_text(self, text, **rates):
        for name, rate in rates.items():
            if self.is_applied(name, rate):
                text = getattr(words, name)(self.rng, text)
        return add_typo(self.rng, text) if self.rng.random() < 0.25 * min(self.noise, 1.2) else text

    def corrupt_digits(self, column, text, rate=0.06):
        return change_digit(self.rng, text) if self.is_applied(column, rate) else text

    def create_location(self):
        rng, city = self.rng, self.draw_city()
        direction = rng.choice(["North ", "South ", "East ", "West ", *[""] * 8])
        street = f"{direction}{self.draw_street()} {rng.choice(words.STREET_TYPES)}"
        return {
            "address": f"{generate_digits(rng, rng.randint(2, 4))} {street}",
            "city": city,
            "state": city[0] + "AEO"[len(city) % 3],
            "zip": f"{100 + sum(map(ord, city)) * 37 % 900}{rng.randint(10, 40)}",
            "phone": f"{200 + sum(map(ord, city)) % 700}-{generate_digits(rng, 3)}-{generate_digits(rng, 4)}",
        }

    def corrupt_location(self, entity):
        return {
            "address": self.corrupt_text(entity["address"], abbreviate_words=0.6, drop_word=0.1),
            "city": add_typo(self.rng, entity["city"]) if self.is_applied("city", 0.08) else entity["city"],
            "zip": self.corrupt_digits("zip", entity["zip"]),
            "phone": self.corrupt_digits("phone", entity["phone"]),
        }


class People(Domain):
    def draw_columns(self):
        self.draw_given_name = create_sampler(self.rng, self.rng.choice([70, 150, 600]), words.GIVEN_NAMES)
        names = self.rng.choice([["name"], ["first_name", "last_name"]])
        density = self.rng.choice([0.4, 0.8, 1, 1.5])
        rates = {"dob": 0.6, "address": 0.6, "city": 0.7, "zip": 0.4, "state": 0.2, "phone": 0.4, "email": 0.4}
        rates |= {"ssn": 0.2, "gender": 0.2, "company": 0.15}
        rates["member"] = 0.35
        return names + self.select_columns(**{name: rate * density for name, rate in rates.items()})

    def create_entity(self, **shared):
        rng = self.rng
        person = {
            "first_name": self.draw_given_name(),
            "last_name": self.draw_name(),
            "suffix": "",
            "dob": f"{rng.randint(1935, 2005)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "ssn": generate_digits(rng, 9),
            "member": f"M{generate_digits(rng, 7)}",
            "gender": rng.choice(["male", "female"]),
            "company": f"{self.draw_street()} {rng.choice(words.SECTORS)}",
            **self.create_location(),
        } | shared
        return person | {"email": self.create_email(person)}

    def create_email(self, person):
        local_part = f"{person['first_name'][: self.rng.choice([1, 20])]}.{person['last_name']}"
        return f"{local_part}{self.rng.randrange(99)}@mail{self.rng.randrange(4)}.example".lower()

    def create_sibling(self, person):
        household = ["address", "city", "state", "zip", *self.select_columns(phone=0.6)]
        if "member" in self.columns and self.rng.random() < 0.6:  # An account number of the whole family.
            household.append("member")
        relation = self.rng.choice(["spouse", "spouse", "twin", "child", "housemate", "namesake"])
        if relation == "namesake" and len(self.columns) < 5:
            relation = "spouse"
        shared = {
            "spouse": ["last_name", *household],
            "twin": ["last_name", "dob", *household],
            "child": ["first_name", "last_name", "gender", *household],
            "housemate": [*household, "company"],
            "namesake": ["first_name", "last_name", "gender"],
        }[relation]
        sibling = self.create_entity(**{name: person[name] for name in shared})
        if relation == "child" and not person["suffix"] and (self.rng.random() < 0.7 or "dob" not in self.columns):
            person["suffix"], sibling["suffix"] = " Sr", " Jr"
        is_distinct = relation == "namesake" or any(sibling[key] != person[key] for key in ("first_name", "suffix"))
        return sibling if is_distinct or "dob" in self.columns else self.create_entity()

    def create_record(self, person):
        rng = self.rng
        if self.is_applied("other phone", 0.2):
            person = person | {"phone": self.create_location()["phone"]}
        if self.is_applied("moved", 0.2):
            person = person | self.create_location() | {key: person[key] for key in self.select_columns(phone=0.5)}
        first, last = self.corrupt_text(person["first_name"]), self.corrupt_text(person["last_name"])
        if self.is_applied("nickname", 0.3):
            first = words.NICKNAMES.get(first.lower(), first).title()
        if self.is_applied("initial", 0.04):
            first = first[0]
        if self.is_applied("middle name", 0.06):
            first += f" {rng.choice('ABCDEJLMRS')}"
        if self.is_applied("married", 0.03) and len(self.columns) > 5:
            last = self.draw_name()
        if self.is_applied("swapped", 0.03):
            first, last = last, first
        last += person["suffix"]
        year, month, day = person["dob"].split("-")
        if self.is_applied("dob", 0.06):
            year, day = rng.choice([(int(year) + 1, day), (year, f"{rng.randint(1, 28):02}")])
        return (person | self.corrupt_location(person)) | {
            "first_name": first,
            "last_name": last,
            "name": f"{first} {last}",
            "dob": f"{year}-{month}-{day}",
            "ssn": self.corrupt_digits("ssn", person["ssn"]),
            "email": self.create_email(person) if self.is_applied("email", 0.3) else person["email"],
        }


class Organisations(Domain):
    def draw_columns(self):
        rng = self.rng
        self.name_column, self.draw_parent = rng.choice(["name", "name", "company"]), create_sampler(rng, 8)
        self.endings = rng.choice([words.SECTORS, words.VENUES, words.SECTORS + words.GENERIC_NAMES])
        self.legal_form_rate = 0 if self.endings is words.VENUES else rng.choice([0, 0.6, 1])
        others = self.select_columns(address=0.7, city=0.8, zip=0.3, phone=0.4, type=0.4, state=0.2, description=0.15)
        self.descriptions = [" ".join(self.draw_word() for _ in range(4)) for _ in range(rng.choice([3, 6, 100]))]
        categories = self.select_columns(city=0.9, type=0.8, description=0.7)
        return [self.name_column, *rng.choices([[], others, categories], [45, 38, 17])[0]]

    def create_brand(self):
        rng, name = self.rng, self.draw_name()
        initials = "".join(rng.choices("ABCDEGHJKLMPRST", k=rng.randint(1, 3)))
        forms = [name, f"{name} {self.draw_name()}", f"{name} and {self.draw_name()}", initials]
        return rng.choices([*forms, f"{rng.choice(words.DIRECTIONS).title()} {name}"], [10, 2, 1, 1, 1])[0]

    def create_entity(self):
        rng, ending = self.rng, self.rng.choice(self.endings).title()
        return {
            "brand": self.create_brand(),
            "ending": ending,
            "legal_form": rng.choice(words.LEGAL_FORMS) if rng.random() < self.legal_form_rate else "",
            "type": ending if self.endings is words.VENUES else self.draw_type(),
            "description": rng.choice(self.descriptions),
            **self.create_location(),
        }

    def create_sibling(self, firm):
        rng, sibling = self.rng, self.create_entity()
        relation = rng.choice(["brand", "ending", "ending", "direction", "number", "branch", "building"])
        if relation == "branch" and "address" in self.columns:
            return firm | self.create_location() | {key: firm[key] for key in self.select_columns(city=0.5)}
        if relation == "building":
            return sibling | {key: firm[key] for key in ("address", "city", "zip", "state")}
        if relation == "brand":
            return sibling | {"brand": firm["brand"]}
        if relation == "ending":
            rare_ending = " ".join(self.draw_word() for _ in range(rng.randint(2, 4)))
            firm["ending"] = rng.choice([rng.choice(words.GENERIC_NAMES).title(), rare_ending])
            if rng.random() < 0.4:
                firm["brand"], sibling["brand"] = ("".join(rng.sample("ABDKLMRT", rng.randint(1, 2))) for _ in "ab")
        else:
            stem = firm["brand"].split()[-1] + rng.choice(["", f" {self.draw_word()}"])
            options = words.DIRECTIONS if relation == "direction" else ["I", "II", "III", "1", "2", "3", "12"]
            pattern = "{1} {0}" if relation == "direction" else "{0} {1}"
            firm["brand"], sibling["brand"] = (pattern.format(stem, word).title() for word in rng.sample(options, 2))
        return sibling | {
            key: firm[key] for key in ("ending", "legal_form", "type", *self.select_columns(city=0.4, description=0.4))
        }

    def create_record(self, firm):
        rates = {"abbreviate_words": 0.4, "clip_words": 0.12, "remove_stop_words": 0.5, "remove_space": 0.04}
        has_identifier = "address" in self.columns or "phone" in self.columns
        if has_identifier:
            rates |= {"drop_word": 0.2, "rotate_words": 0.05}
        name = self.corrupt_text(f"{firm['brand']} {firm['ending']}", **rates)
        if self.is_applied("qualifier", 0.06):
            name = self.rng.choice([f"The {name}", f"{name} ({firm['city']})", f"{name} Group"])
        if has_identifier and self.is_applied("parent", 0.2):
            name = f"{self.draw_parent()} Community Services - {name}"
        if has_identifier and self.is_applied("brand only", 0.15):
            name = firm["brand"]
        legal_form = "" if self.is_applied("legal form", 0.5) else firm["legal_form"]
        record = firm | self.corrupt_location(firm) | {self.name_column: f"{name} {legal_form}".strip()}
        if self.is_applied("other phone", 0.1):
            record["phone"] = firm["phone"][:-4] + generate_digits(self.rng, 4)
        return record | ({"type": self.draw_type()} if self.is_applied("type", 0.4) else {})


class Addresses(Domain):
    def draw_columns(self):
        return ["address", *self.select_columns(city=0.4, zip=0.3)]

    def create_entity(self):
        return self.create_location()

    def create_sibling(self, location):
        number, street = location["address"].split(" ", 1)
        if self.rng.random() < 0.2:
            location["address"], other = (f"{number} {street} Apt {unit}" for unit in self.rng.sample(range(1, 20), 2))
            return location | {"address": other}
        return location | {"address": f"{int(number) + self.rng.randint(1, 12)} {street}"}

    def create_record(self, location):
        return location | self.corrupt_location(location)


class Products(Domain):
    """Variants of a product differ in a quantity, a model number or an ordinary word."""

    def draw_columns(self):
        rng = self.rng
        self.name_column, self.is_catalogue = rng.choice(["name", "title", "product"]), rng.random() < 0.5
        self.unit, self.draw_brand = rng.choice(["mg", "ml", "GB", "oz", "mm"]), create_sampler(rng, 30)
        others = self.select_columns(brand=0.6, price=0.7, type=0.3, model=0.3) if self.is_catalogue else []
        return [self.name_column, *others]

    def create_entity(self):
        rng = self.rng
        return {
            "brand": self.draw_brand(),
            "series": self.draw_name(),
            "details": " ".join(self.draw_word() for _ in range(rng.randint(1, 5))),
            "model": f"{generate_word(rng)[:2].upper()}-{generate_digits(rng, rng.randint(3, 4))}",
            "quantity": rng.choice([1, 2, 5, 8, 10, 16, 20, 25, 40, 50, 60, 75, 100, 200, 250, 400, 500]),
            "variant": rng.choice(words.VARIANTS if self.is_catalogue else ["Tablet", "Tablet", "Capsule", "Pack"]),
            "price": rng.lognormvariate(3.5, 1),
            "type": self.draw_type(),
        }

    def create_sibling(self, product):
        other, key = self.create_entity(), self.rng.choice(["quantity", "quantity", "variant", "model"])
        price = product["price"] * self.rng.choice([1, 1.2, 1.6])
        key = key if self.is_catalogue else "quantity"
        return product | {key: other[key], "model": change_digit(self.rng, product["model"]), "price": price}

    def create_record(self, product):
        rng, size = self.rng, f"{product['quantity']}{'' if self.is_applied('space', 0.5) else ' '}{self.unit}"
        name = f"{product['series']} {size} {product['variant']}"
        if self.is_catalogue:
            model = "" if self.is_applied("no model", 0.2) else product["model"]
            details = self.corrupt_text(f"{product['series']} {product['details']}", drop_word=0.6, rotate_words=0.3)
            name = f"{product['brand']} {details} {model} {size} {product['variant']}"
            name += f" {self.draw_word()} {self.draw_word()}" * self.is_applied("extra words", 0.4)
        price = product["price"] * (rng.uniform(0.8, 1.2) if self.is_applied("price", 1) else 1)
        return product | {self.name_column: self.corrupt_text(name, abbreviate_words=0.3), "price": f"{price:.2f}"}


class Works(Domain):
    """Books, songs, films and beers: a title, its creator and a collection. Siblings share the last two."""

    def draw_columns(self):
        rng = self.rng
        self.title_column, self.max_word_count = rng.choice(["title", "name"]), rng.choice([3, 4, 6, 10])
        self.creator_column = rng.choice(["artist", "authors", "maker"])
        self.draw_given_name = create_sampler(rng, 150, words.GIVEN_NAMES)
        others = self.select_columns(year=0.7, collection=0.5, genre=0.4, length=0.4, publisher=0.3, price=0.2)
        return [self.title_column, self.creator_column, *others]

    def create_title(self):
        rng = self.rng
        title = [self.draw_word() for _ in range(rng.randint(1 + self.max_word_count // 4, self.max_word_count))]
        return " ".join(f"{rng.choice(words.STOP_WORDS)} {word}" if rng.random() < 0.2 else word for word in title)

    def create_entity(self):
        rng = self.rng
        people = [f"{self.draw_given_name()} {self.draw_name()}" for _ in range(rng.randint(1, 3))]
        creators = {"artist": people[0], "authors": ", ".join(people), "maker": f"{self.draw_name()} Works Company"}
        return {
            "work": self.create_title(),
            "creator": creators[self.creator_column],
            "collection": self.create_title(),
            "year": rng.randint(1985, 2020),
            "genre": self.draw_type(),
            "length": f"{rng.uniform(2, 9):.1f}",
            "publisher": f"{self.draw_city()} Press",
            "price": rng.choice(["0.99", "1.29", "9.99"]),
        }

    def create_sibling(self, work):
        rng, other = self.rng, self.create_entity()
        relation = rng.choice(["collection", "collection", "creator", "sequel", "subject"])
        if relation == "sequel":
            stem, number = re.sub(r" (Part )?\d$", "", work["work"]), rng.randint(2, 9)
            title = f"{stem} {rng.choice(['', 'Part '])}{number}"
            return work | {"work": title, "year": work["year"] + rng.randint(0, 4), "length": other["length"]}
        if relation == "subject":
            return other | {"work": f"{words.drop_word(rng, work['work'])} {self.draw_word()}"}
        if relation == "creator":
            return other | {"creator": work["creator"], "genre": work["genre"]}
        return work | {"work": other["work"], "length": other["length"]}

    def create_record(self, work):
        rng, title = self.rng, self.corrupt_text(work["work"], remove_stop_words=0.15, drop_word=0.08)
        if self.is_applied("qualifier", 0.25):
            title += rng.choice([" (Remastered)", " [Explicit]", " - New Edition", f" ({work['collection']})"])
        creator = self.corrupt_text(work["creator"], drop_word=0.3, rotate_words=0.1)
        if self.is_applied("creator in title", 0.15):
            title, creator = f"{creator} - {title}", ""
        if self.is_applied("collection in title", 0.15):
            title, work = f"{title} - {work['collection']}", work | {"collection": ""}
        if self.is_applied("length in seconds", 0.3):
            work = work | {"length": f"{float(work['length']) * 60:.0f}"}
        return work | {
            self.title_column: title,
            self.creator_column: re.sub(r"\b(\w)\w+ ", r"\1 ", creator)
            if self.is_applied("initials", 0.2)
            else creator,
            "collection": work["collection"]
            and self.corrupt_text(work["collection"]) + " (Deluxe)" * self.is_applied("deluxe", 0.3),
            "year": work["year"] + self.is_applied("year", 0.1),
            "genre": self.draw_type() if self.is_applied("genre", 0.5) else work["genre"],
            "length": self.corrupt_digits("length", work["length"], 0.3),
            "publisher": f"{self.draw_city()} Books" if self.is_applied("publisher", 0.3) else work["publisher"],
        }


class Headings(Domain):
    """One column of encyclopedia-style names, whose records are reworded rather than misspelled."""

    is_reworded = True

    def draw_columns(self):
        rng = self.rng
        self.draw_class = create_sampler(rng, rng.choice([3, 8, 25]), exponent=1.3)
        self.year_rate, self.qualifier_rate = rng.choice([0, 0, 0.3, 1]), rng.choice([0, 0.15, 0.4])
        self.class_count = rng.choice([0, 1, 1, 2, 3])
        return ["title"]

    def create_entity(self):
        rng = self.rng
        return {
            "year": str(rng.randint(1950, 2020)) if rng.random() < self.year_rate else "",
            "proper": " ".join(self.draw_name() for _ in range(rng.choice([1, 1, 2, 2, 3]))),
            "class": " ".join(self.draw_class() for _ in range(self.class_count)),
            "qualifier": f"({self.draw_city()})" if rng.random() < self.qualifier_rate else "",
        }

    def create_sibling(self, heading):
        if heading["year"] and self.rng.random() < 0.7:
            return heading | {"year": str(int(heading["year"]) + self.rng.randint(1, 9))}
        key = self.rng.choice(["proper", "class", "qualifier"])
        if key == "qualifier":
            heading[key] = heading[key] or f"({self.draw_city()})"
            return heading | {key: f"({self.draw_street()})"}
        return heading | {key: self.create_entity()[key]}

    def create_record(self, heading):
        rng, parts = self.rng, dict(heading)
        if self.is_applied("qualifier", 0.35):
            parts["qualifier"] = "" if parts["qualifier"] else f"({rng.choice([self.draw_city, self.draw_class])()})"
        if self.is_applied("class", 0.35):
            parts["class"] = " ".join(
                [*parts["class"].split()[: rng.randint(0, 3)], *[self.draw_class()] * rng.randint(0, 1)]
            )
        if self.is_applied("longer name", 0.2):
            parts["proper"] = f"{self.draw_name()} {parts['proper']}"
        if self.is_applied("plural", 0.1):
            parts["proper"] += rng.choice(["s", "an", "e"])
        if self.is_applied("reworded", 0.3):
            parts["class"] = " ".join([*parts["class"].split()[1:], self.draw_class()])
        if self.is_applied("renamed", 0.12):
            parts["proper"] = " ".join([*parts["proper"].split()[1:], self.draw_name()])
        title = " ".join(filter(None, parts.values()))
        return {"title": self.corrupt_text(title, rotate_words=0.12, drop_word=0.1, remove_space=0.08)}


class Offers(Domain):
    """Shops describe one product in their own words, so a match shares only some of its terms."""

    is_reworded = True

    def draw_columns(self):
        rng = self.rng
        self.draw_brand, self.draw_class = create_sampler(rng, 40), create_sampler(rng, 40)
        self.draw_filler = create_sampler(rng, 60, exponent=1)
        self.model_rate, self.term_loss = rng.choice([0, 0.5, 1, 1]), rng.uniform(0.1, 0.5)
        return [rng.choice(["name", "title"]), *self.select_columns(description=0.6, brand=0.6, price=0.8, model=0.2)]

    def create_entity(self):
        rng = self.rng
        model = f"{generate_word(rng)[:3].upper()}{generate_digits(rng, rng.randint(2, 4))}"
        return {
            "brand": self.draw_brand(),
            "series": [self.draw_name(), *(self.draw_class() for _ in range(rng.randint(1, 2)))],
            "terms": [self.draw_word() for _ in range(rng.randint(1, 6))],
            "features": [self.draw_word() for _ in range(30)],
            "version": str(rng.choice([rng.randint(2, 12), rng.randint(2001, 2009), "", ""])),
            "model": model if rng.random() < self.model_rate else "",
            "price": rng.lognormvariate(4, 1.2),
        }

    def create_sibling(self, offer):
        rng, other = self.rng, self.create_entity()
        changes = {"model": change_digit(rng, offer["model"]), "price": offer["price"] * rng.lognormvariate(0, 0.5)}
        changes["terms"] = [*offer["terms"][: rng.randint(0, 5)], self.draw_word()]
        if offer["version"] and rng.random() < 0.5:
            changes["version"] = str(int(offer["version"]) + 1)
        return offer | changes | ({"features": other["features"]} if rng.random() < 0.5 else {})

    def create_record(self, offer):
        rng, model = self.rng, offer["model"]
        terms = [term for term in offer["terms"] if rng.random() >= self.term_loss * min(self.noise, 1.5)]
        terms += [self.draw_filler() for _ in range(4) if self.is_applied("filler", 0.5)]
        terms += [term for term in offer["features"][:4] if self.is_applied("features", 0.3)]
        terms += [generate_digits(rng, 6)] * self.is_applied("stock number", 0.3)
        if model and self.is_applied("colour code", 0.15):
            model += rng.choice(["B", "WH", "-S"])
        brand = "" if self.is_applied("no brand", 0.3) else offer["brand"]
        version = "" if self.is_applied("no version", 0.1) else offer["version"]
        parts = [brand, *offer["series"], version, *terms, "" if self.is_applied("no model", 0.15) else model]
        name = " ".join(filter(None, parts))
        name = words.rotate_words(rng, name) if self.is_applied("order", 0.4) else name
        features = rng.sample(offer["features"], 30 - 7 * sum(self.is_applied("short", 0.6) for _ in range(4)))
        return {
            self.columns[0]: words.remove_space(rng, name) if self.is_applied("space", 0.2) else name,
            "description": " ".join([name, *features, *(self.draw_filler() for _ in range(8))]),
            "brand": offer["brand"] + " Electronics" * self.is_applied("long brand", 0.3),
            "price": f"{offer['price'] * rng.lognormvariate(0, 0.2 * self.noise):.2f}",
            "model": model,
        }


class Acronyms(Domain):
    """The first source has the acronyms of the other's terms."""

    def draw_columns(self):
        self.draw_word = create_sampler(self.rng, 2000, exponent=self.rng.uniform(0, 0.6))
        return ["name"]

    def create_entity(self):
        return {"terms": [self.draw_word().lower() for _ in range(self.rng.choice([2, 3, 3, 3, 3, 4, 4, 5]))]}

    def create_sibling(self, entity):
        return {"terms": [*entity["terms"][:-1], self.draw_word().lower()]}

    def create_record(self, entity):
        rng, terms = self.rng, entity["terms"]
        if self.source:
            return {"name": " ".join(f"{term} of" if rng.random() < 0.04 else term for term in terms)}
        letters = [term[0] + (rng.choice(term[1:3]) if rng.random() < 0.08 else "") for term in terms]
        return {"name": "".join(letters).upper()}


class Mentions(Domain):
    """Free-text mentions of institutions, with or without a department and a location."""

    is_reworded = True

    def draw_columns(self):
        self.draw_class, self.draw_unit = (
            create_sampler(self.rng, 5, exponent=2),
            create_sampler(self.rng, 40, exponent=1.3),
        )
        self.detail_rate = self.rng.uniform(0.2, 0.7)
        return [self.rng.choice(["name", "organisation", "text"])]

    def create_entity(self):
        proper_name = " ".join(self.draw_name() for _ in range(self.rng.choice([1, 1, 2])))
        return {"proper": proper_name, "class": self.draw_class(), **self.create_location()}

    def create_sibling(self, institution):
        return institution | {"proper": self.draw_name()}

    def create_record(self, institution):
        rng, name = self.rng, f"{institution['class']} of {institution['proper']}"
        name = rng.choices([name, words.rotate_words(rng, name), institution["proper"]], [8, 1, 1])[0]
        unit = " ".join(self.draw_unit() for _ in range(rng.randint(2, 4)))
        parts = [unit, name, *(institution[key] for key in ("city", "state", "zip"))]
        rates = [self.detail_rate, 1, self.detail_rate, self.detail_rate, self.detail_rate / 3]
        text = ", ".join(part for part, rate in zip(parts, rates, strict=True) if rng.random() < rate)
        return {self.columns[0]: self.corrupt_text(text, clip_words=0.1)}
