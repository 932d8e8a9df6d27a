"""The components of attribute names, by which other code such as unsupervised learning looks attributes up.

A name is "FIELD: COMPARATOR", or "FIELD: TOKEN_TYPE, METRIC" for token overlap. Stored models contain these
strings, so changing one invalidates them.
"""

# Pseudo-fields.
ALL_FIELDS = "all fields"
ALL_NAMES = "all names"

# Comparators.
EXACT_MATCH_IDF = "same and rare"
STRING_SIMILARITY = "similar spelling"
COMMON_PREFIX = "same first characters"
EDIT_DISTANCE = "edits apart"
DIGIT_DISTANCE = "digits apart"
SUFFIX = "suffix"
ABBREVIATION = "fit as an abbreviation"
UNBRACKETED_SIMILARITY = "similar spelling without brackets"
HOUSE_NUMBER = "house number"
NUMBER_CONFLICT = "conflicting numbers"
QUANTITY_CONFLICT = "conflicting quantities"

# Word alignment metrics.
ALIGNED_FRACTION = "aligned words"
WORD_CONFLICT = "conflicting words"
EXTRA_WORD = "unaligned word"
FIRST_WORD_CONFLICT = "conflicting first words"
GIVEN_NAME_CONFLICT = "conflicting given names"
NICKNAME = "nickname"

# Token types.
WORDS = "words"
TRIGRAMS = "letter triples"
MODEL_NUMBERS = "model numbers"
NUMBERS = "numbers"

# Token overlap metrics.
COSINE = "cosine"
SHARED_WEIGHT = "shared weight"
MAX_SHARED_IDF = "rarest shared"
CONTAINMENT = "share of one side"
MIN_UNSHARED_WEIGHT = "left over on one side"
MAX_UNSHARED_WEIGHT = "left over on the other"
FUZZY_SHARED_WEIGHT = "nearly shared weight"
SHARED_COUNT = "number shared"
