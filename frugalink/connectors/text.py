"""Query escaping and rendering, HTML-to-text conversion and snippet extraction."""

import re
import unicodedata
from collections.abc import Iterable
from html import unescape
from itertools import islice

lazy from selectolax.lexbor import LexborHTMLParser

from frugalink.connectors.base import Query
from frugalink.tokenization import WORD_PATTERN

SNIPPET_LENGTH = 200
MAX_MATCHES_PER_PHRASE = 20

# Characters that end a phrase or are operators inside one on some service: quotes, escapes, wildcards, controls.
_QUERY_SYNTAX_PATTERN = re.compile(r'["“”„‟«»″＂〝〞〟״\\*?~\x00-\x1f\x7f-\x9f\ud800-\udfff]')

# Block elements separate words. Inline elements must not, because they may highlight part of a word.
_BLOCK_SELECTOR = "p,div,br,li,dt,dd,td,th,h1,h2,h3,h4,h5,h6,title,section,article,blockquote,pre"
_BLOCK_TAGS = frozenset(_BLOCK_SELECTOR.split(","))
_INLINE_TAGS = frozenset(("a", "b", "em", "hr", "i", "mark", "small", "span", "strong", "sub", "sup", "u", "wbr"))
# In plain text such as `x<y and z>3`, the words after `<` are not attributes with values.
_TAG_PATTERN = re.compile(
    r"<(?P<slash>/?)(?P<name>[A-Za-z][\w:-]*+)"
    r"""(?P<attributes>(?:\s++[\w:-]++=[^\s<>"']++)++|\s[^<>=]*+=\s*+["'][^<>]*+)?\s*+(?P<self_closing>/?)>"""
)


def sanitize_phrase(phrase: str) -> str:
    """Replace the query syntax characters in `phrase` with spaces, and collapse whitespace."""
    return " ".join(_QUERY_SYNTAX_PATTERN.sub(" ", unicodedata.normalize("NFC", phrase)).split())


def tokenize_lowercase(text: str) -> list[str]:
    return WORD_PATTERN.findall(text.lower())


def is_searchable(query: Query) -> bool:
    """Return whether `query` has a phrase outside `context`, and every phrase contains a letter or a digit."""
    phrases = (*query.all_of, *query.any_of, *query.context)
    return bool(query.all_of or query.any_of) and all(map(WORD_PATTERN.search, phrases))


def contains_query(text: str, query: Query) -> bool:
    """Return whether `text` has every phrase of `query.all_of` and one of `query.any_of`."""
    words = f" {' '.join(tokenize_lowercase(text))} "
    groups = Query(query.all_of, query.any_of).groups
    return all(any(f" {' '.join(tokenize_lowercase(phrase))} " in words for phrase in group) for group in groups)


def render_boolean_query(groups: Iterable[Iterable[str]], conjunction: str = " AND ") -> str:
    """Render a conjunction of OR `groups` in the syntax that most services share: `"a" AND ("x" OR "y")`."""
    quoted_groups = [[f'"{sanitize_phrase(phrase)}"' for phrase in group] for group in groups]
    return conjunction.join(
        " OR ".join(group) if len(quoted_groups) == 1 or len(group) == 1 else f"({' OR '.join(group)})"
        for group in quoted_groups
    )


def strip_markup(snippet: str) -> str:
    """Remove tags and decode entities. `snippet` may be plain text, whose angle brackets an HTML parser would drop."""
    closed_names = {tag["name"] for tag in _TAG_PATTERN.finditer(snippet) if tag["slash"]}

    def replace_tag(tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        if name in _BLOCK_TAGS:
            return " "
        is_markup = name in _INLINE_TAGS or tag["name"] in closed_names or tag["attributes"] or tag["self_closing"]
        return "" if is_markup else tag[0]

    return " ".join(unescape(_TAG_PATTERN.sub(replace_tag, snippet)).split())


def extract_page_text(html: str | bytes) -> str:
    """Return the visible text of `html`, with whitespace collapsed. Bytes are decoded as the document declares."""
    tree = LexborHTMLParser(html, encoding=True)
    tree.strip_tags(["script", "style", "noscript", "template"])
    for block in tree.css(_BLOCK_SELECTOR):
        block.insert_before(" ")
        block.insert_after(" ")
    return " ".join(tree.text().split())


def extract_snippet(text: str, query: Query) -> str:
    """Return the window of about `SNIPPET_LENGTH` characters of `text` with the most distinct phrases of `query`."""
    patterns = [r"[\W_]+".join(tokenize_lowercase(phrase)) for phrase in (*query.all_of, *query.any_of)]
    spans = [
        (match.start(), match.end(), pattern)
        for pattern in patterns
        for match in islice(re.finditer(rf"(?<![^\W_]){pattern}(?![^\W_])", text, re.I), MAX_MATCHES_PER_PHRASE)
    ]

    def get_window_spans(start: int) -> list[tuple[int, int, str]]:
        return [span for span in spans if span[0] == start or start < span[0] < span[1] <= start + SNIPPET_LENGTH]

    starts = sorted(start for start, _, _ in spans)
    first_start = max(starts, key=lambda start: len({pattern for _, _, pattern in get_window_spans(start)}), default=0)
    last_end = max((end for _, end, _ in get_window_spans(first_start)), default=0)
    start = max(0, first_start - max(0, SNIPPET_LENGTH - (last_end - first_start)) // 2)
    end = max(last_end, start + SNIPPET_LENGTH)
    # Truncate at word boundaries, because a word fragment could match an abbreviation.
    if start and (space_index := text.find(" ", start - 1, first_start)) >= 0:
        start = space_index
    if end < len(text) and (space_index := text.rfind(" ", last_end, end + 1)) >= 0:
        end = space_index
    return text[start:end].strip()
