"""Full-text search of a local corpus with tantivy, in process and without network access."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

import tantivy

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.corpus import Corpus
from frugalink.connectors.in_process import InProcessConnector
from frugalink.connectors.text import SNIPPET_LENGTH, sanitize_phrase
from frugalink.errors import InputError, StoreError

INDEX_VERSION = 2
# A token is a word, or one character of a script that is written without spaces, so that phrase queries match it.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN_PATTERN = rf"[{_UNSPACED_SCRIPTS}]|[\p{{L}}\p{{N}}\p{{M}}--{_UNSPACED_SCRIPTS}]+"


class LocalConnector(InProcessConnector):
    """Searches the corpus at the path `target`. The index and cached results are keyed by content hash, not by path."""

    capabilities = Capabilities(counts=True, supports_boolean_operators=True, is_remote=False)

    def __init__(self, target: str, *, index_dir: Path) -> None:
        if not target:
            raise InputError("Connector local requires a path, as in local:documents.jsonl or local:DIRECTORY")
        self._corpus = Corpus(Path(target).expanduser())
        digest = self._corpus.compute_digest()
        self.name = f"local:{digest}"
        self._index_directory = index_dir / f"{digest}-v{INDEX_VERSION}"
        self._analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(_TOKEN_PATTERN))
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.ascii_fold())
            .build()
        )
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("body", stored=True, tokenizer_name="words")
        builder.add_bytes_field("url", stored=True)
        self._schema = builder.build()

    def prepare(self) -> None:
        """Open the index, building it first if it does not exist."""
        _ = self._index_searcher

    async def execute_query(self, query: Query) -> SearchResult:
        searcher = self._index_searcher
        result = searcher.search(self._build_boolean_query(query.groups), self.capabilities.page_size)
        # Snippets are centred on the names, not on the context phrases.
        snippet_query = self._build_boolean_query([(*query.all_of, *query.any_of)])
        snippet_generator = tantivy.SnippetGenerator.create(searcher, snippet_query, self._schema, "body")
        snippet_generator.set_max_num_chars(SNIPPET_LENGTH)
        hits = []
        for _, address in result.hits:
            document = searcher.doc(address)
            snippet = " ".join(snippet_generator.snippet_from_doc(document).fragment().split())
            hits.append(Hit(document["body"][0].partition("\n")[0], document["url"][0].decode(), snippet))
        total: int = result.count  # type: ignore[attr-defined]
        return SearchResult(tuple(hits), total, total > len(hits))

    async def close(self) -> None:
        self.__dict__.pop("_index_searcher", None)

    def _build_boolean_query(self, groups: list[tuple[str, ...]]) -> tantivy.Query:
        clauses = ([(tantivy.Occur.Should, self._build_phrase_query(phrase)) for phrase in group] for group in groups)
        disjunctions = map(tantivy.Query.boolean_query, clauses)
        return tantivy.Query.boolean_query([(tantivy.Occur.Must, disjunction) for disjunction in disjunctions])

    def _build_phrase_query(self, phrase: str) -> tantivy.Query:
        tokens = self._analyzer.analyze(sanitize_phrase(phrase))
        if len(tokens) > 1:  # tantivy panics on a phrase query with fewer than two terms.
            return tantivy.Query.phrase_query(self._schema, "body", [*tokens])
        return tantivy.Query.term_query(self._schema, "body", "".join(tokens))

    @cached_property
    def _index_searcher(self) -> tantivy.Searcher:
        try:
            if not self._index_directory.exists():
                self._build_index()
            return self._open_index(self._index_directory).searcher()
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise StoreError(
                f"The index in {self._index_directory} cannot be written or read ({error}). It is safe to delete."
            ) from None

    def _open_index(self, directory: Path) -> tantivy.Index:
        index = tantivy.Index(self._schema, str(directory))
        index.register_tokenizer("words", self._analyzer)
        return index

    def _build_index(self) -> None:
        """Build in a temporary directory and rename it atomically, so that no process opens a partial index."""
        self._index_directory.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(dir=self._index_directory.parent))
        try:
            # A single thread preserves document order, so ties in ranking are broken identically in every build.
            with self._open_index(temporary_directory).writer(256_000_000, 1) as writer:
                for title, url, text in self._corpus:
                    document = tantivy.Document()
                    document.add_text("body", f"{' '.join(title.split())}\n{text}".encode(errors="replace").decode())
                    document.add_bytes("url", url.encode(errors="replace"))
                    writer.add_document(document)
            temporary_directory.rename(self._index_directory)
        except OSError:
            if not self._index_directory.exists():  # Otherwise another process finished first.
                raise
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
