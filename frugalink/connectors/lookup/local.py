"""A register in a local file, searched in process by the character trigrams of its names and aliases."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
lazy import polars as pl
lazy from sklearn.feature_extraction.text import TfidfVectorizer

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.json_settings import hash_settings
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery, LookupResult, Record
from frugalink.connectors.lookup.parsing import parse_details
from frugalink.errors import InputError
from frugalink.tokenization import tokenize_text

INDEX_VERSION = 1
MIN_SCORE = 0.2


class RegisterTable(Protocol):
    """The part of `frugalink.records.table.Table` that a register uses. Connectors do not import that package."""

    @property
    def ids(self) -> pl.Series: ...
    @property
    def columns(self) -> pl.DataFrame: ...


type TableReader = Callable[[Path], RegisterTable]


class LocalRegister:
    """An entry's score is the highest TF-IDF cosine between the query and one of its names.

    Args:
        read_table: Reads the file. `open_lookup` passes it.
        target: The path of a table in any format that frugalink reads. Results are keyed by its content hash.
        name: The column of names. By default it is the column `name`, or else the first one that is not the key.
        aliases: The column of aliases, if it is not called `aliases` or `synonyms`.

    Raises:
        InputError: If the file cannot be read.
    """

    capabilities = Capabilities(page_size=5, is_remote=False)
    supports_details = False

    def __init__(
        self, read_table: TableReader, target: str, *, name: str | None = None, aliases: str | None = None
    ) -> None:
        if not target:
            raise InputError("A local register requires a path, as in local:register.csv")
        self._read_table = read_table
        self._path, self._name_column, self._alias_column = Path(target).expanduser(), name, aliases
        try:
            with self._path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"The register {self._path} cannot be read: {error.strerror}.") from None
        self.name = f"register:{digest[:16]}#{hash_settings([INDEX_VERSION, name, aliases])}"

    def build_query(self, name: str, record: Record) -> LookupQuery | None:
        return LookupQuery.from_record(name, record, (), self.capabilities.max_length)

    def prepare(self) -> None:
        _ = self._index

    async def look_up(self, query: LookupQuery) -> LookupResult:
        return LookupResult(self._index.search_entries(query.name, self.capabilities.page_size))

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        raise BadQuery("the entries of a local register are complete")

    async def close(self) -> None:
        self.__dict__.pop("_index", None)

    @cached_property
    def _index(self) -> _NameIndex:
        table = self._read_table(self._path)
        columns = [column.name for column in table.columns if not column.equals(table.ids)] or table.columns.columns
        name_column = self._name_column or min(columns, key=lambda column: column.lower() != "name")
        for column in (name_column, self._alias_column):
            if column and column not in columns:
                raise InputError(f"The register {self._path} has no column {column!r}. Columns: {', '.join(columns)}.")
        entries = []
        for entry_id, row in zip(table.ids, table.columns.select(columns).iter_rows(named=True), strict=True):
            if name := row.pop(name_column):
                if self._alias_column:
                    row["aliases"] = row.pop(self._alias_column)
                entries.append(Entry(entry_id, name).with_details(parse_details(row)))
        if not any(tokenize_text(entry.name) for entry in entries):
            raise InputError(f"The register {self._path} has no names in the column {name_column!r}.")
        return _NameIndex(entries)


class _NameIndex:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        names = [name for entry in entries for name in (entry.name, *entry.aliases)]
        self._entry_indices = np.repeat(np.arange(len(entries)), [1 + len(entry.aliases) for entry in entries])
        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb",
            ngram_range=(3, 3),
            preprocessor=lambda text: " ".join(tokenize_text(text)),
            sublinear_tf=True,
            dtype=np.float32,
        )
        self._postings = self._vectorizer.fit_transform(names).T.tocsr()

    def search_entries(self, name: str, limit: int) -> tuple[Entry, ...]:
        similarities = self._vectorizer.transform([name]) @ self._postings
        is_similar = similarities.data >= MIN_SCORE
        scores, indices = similarities.data[is_similar], self._entry_indices[similarities.indices[is_similar]]
        best_scores: dict[int, float] = {}
        for position in np.lexsort((indices, -scores)):
            best_scores.setdefault(indices[position], round(float(scores[position]), 4))
            if len(best_scores) == limit:
                break
        return tuple(replace(self._entries[index], score=score) for index, score in best_scores.items())
