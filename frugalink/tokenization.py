"""Tokenization of running text, and word lists shared by blocking, comparison and search."""

import re
import unicodedata
from functools import lru_cache

WORD_PATTERN = re.compile(r"[^\W_]+")
ACCENT_REGEX = "[\u0300-\u036f]"  # A combining accent, after NFKD normalization.

# Words that abbreviations usually omit: articles, prepositions, conjunctions and the legal forms of companies.
STOP_WORDS = frozenset(
    """a an and as at by for from in into of on or over per the to with &
    au aux d da das de degli dei del della der des di die do dos du e el en et fur het l la las le les los
    para pour und van von voor y zu""".split()  # noqa: SIM905
)
LEGAL_FORMS = frozenset(("ag", "co", "corp", "gmbh", "inc", "limited", "llc", "ltd", "plc"))
# Also matches the longer and rarer legal forms, which may contribute a letter to an abbreviation.
LEGAL_FORM_REGEX = "inc|incorporated|llc|llp|ltd|limited|plc|corp|corporation|co|company|gmbh|ag|sa|srl|bv|pty"
# Japanese, Chinese and Korean legal forms, in full or in parentheses, after NFKC normalization.
CJK_LEGAL_FORM_REGEX = (
    "(株式|有限|合同|合資|合名)[会會]社|(一般|公益)?(社団|財団)法人|(医療|学校|社会福祉|特定非営利活動)法人"
    "|(股份)?有限(责任|責任)?公司|股份公司|(주식|유한책임|유한|합자|합명) ?회사|(사단|재단) ?법인"
    r"|\([株有同資名社財주유사재]\)"
)


@lru_cache(maxsize=1 << 16)
def fold_word(word: str) -> str:
    """Case-fold `word` and remove its accents."""
    return "".join(char for char in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(char))


def tokenize_text(text: str) -> list[str]:
    """Return the case-folded words of `text`."""
    return [fold_word(word) for word in WORD_PATTERN.findall(text)]
