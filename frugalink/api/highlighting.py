"""Mark the tokens of a snippet that occur in the names of a pair."""

import re

from frugalink.tokenization import STOP_WORDS, WORD_PATTERN


def highlight_names(text: str, *names: str) -> list[tuple[str, bool]]:
    """Split `text` into parts, each with whether it is a word of one of `names`."""
    name_words = {
        word.casefold()
        for name in names
        for word in WORD_PATTERN.findall(name)
        if word == name or (len(word) > 2 and word not in STOP_WORDS)
    }
    return [(part, part.casefold() in name_words) for part in re.split(f"({WORD_PATTERN.pattern})", text) if part]
