"""Parse the pages of the manual. docs/architecture.md describes the attributes of a code fence."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Sample:
    location: str
    language: str
    attributes: dict
    text: str


class Page:
    def __init__(self, path):
        self.path = path

    def __repr__(self):
        return self.path.name

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text())

    @property
    def samples(self):
        samples = []
        for token in self.tokens:
            if token.type in ("fence", "code_block"):
                language, *words = token.info.split() or [""]
                attributes = dict(word.partition("=")[::2] for word in words)
                samples.append(Sample(f"{self.path}:{token.map[0] + 1}", language, attributes, token.content))
        return samples

    @property
    def anchors(self):
        """The ids that GitHub gives to the headings."""
        headings = (self.tokens[index + 1] for index, token in enumerate(self.tokens) if token.type == "heading_open")
        return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}

    @property
    def link_targets(self):
        tokens = self._list_inline_tokens("link_open", "image")
        return [token.attrs.get("href") or token.attrs["src"] for token in tokens]

    @property
    def code_spans(self):
        return [token.content for token in self._list_inline_tokens("code_inline")]

    def _list_inline_tokens(self, *types):
        return [child for token in self.tokens for child in token.children or () if child.type in types]


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
