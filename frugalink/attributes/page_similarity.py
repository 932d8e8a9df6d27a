"""TF-IDF cosine similarity of downloaded pages."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from frugalink.tokenization import tokenize_text

type TermVector = Mapping[str, float]


def compute_term_frequencies(text: str) -> TermVector:
    """Return a unit vector of sublinear term frequencies, so that one repeated word cannot dominate."""
    return _normalize_vector({word: 1 + math.log(count) for word, count in Counter(tokenize_text(text)).items()})


def compute_idf(pages: Iterable[TermVector]) -> TermVector:
    pages = list(pages)
    page_counts = Counter(word for page in pages for word in page)
    return {word: math.log((1 + len(pages)) / count) for word, count in page_counts.items()}


def compute_tf_idf(page: TermVector, idf: TermVector) -> TermVector:
    return _normalize_vector({word: weight * idf[word] for word, weight in page.items()})


def compute_cosine(left: TermVector, right: TermVector) -> float:
    """Return the cosine of two unit vectors."""
    return math.fsum(left[word] * right[word] for word in left.keys() & right.keys())


def _normalize_vector(vector: TermVector) -> TermVector:
    norm = math.hypot(*vector.values())
    return {word: weight / norm for word, weight in vector.items()}
