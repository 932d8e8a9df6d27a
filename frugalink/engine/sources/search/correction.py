"""A linear correction to the weights of the agreement levels, for a model that was not trained with search.

A level says how two names co-occur. The correction adds how much of each is shown, and whether either name
co-occurs more strongly with another record.
"""

import numpy as np

from frugalink.engine.evidence.source import LEFT_PREFIX, RIGHT_PREFIX, Attributes
from frugalink.engine.sources.search.prior import AgreementLevels
from frugalink.log_odds import Floats

# In log-odds. benchmarks/search_prior.py fits them.
COEFFICIENTS = frozendict(
    level_0=2.8,
    level_1=1.1,
    level_2=0.1,
    level_3=-1.5,
    level_4=-1.7,
    max_coverage=3.7,
    min_coverage=0.9,
    nearby_idf=0.4,
    title_coverage=2.6,
    first_word_proximity=-1.0,
    last_word_proximity=-0.5,
    both_ends_proximity=0.6,
    min_lag=-1.3,
    max_lag=-0.7,
    snippet_count=-2.0,
    is_partial_and_mentioned=-2.3,
)


def compute_correction_features(columns: Attributes, agreement: AgreementLevels) -> Floats:
    """Return a column for each of COEFFICIENTS. A pair has zeros unless a search for one name shows it."""

    def get_sides(name: str) -> Floats:
        return np.stack([columns[LEFT_PREFIX + name], columns[RIGHT_PREFIX + name]])

    coverage, lags = get_sides("share shown"), np.minimum(get_sides("lag behind its best sighting"), 2)
    first_word, last_word = get_sides("first word nearby"), get_sides("last word nearby")
    features = {f"level_{level}": agreement.levels == level for level in range(5)} | {
        "max_coverage": coverage.max(axis=0),
        "min_coverage": coverage.min(axis=0),
        "nearby_idf": np.log1p(get_sides("rarity nearby").max(axis=0)),
        "title_coverage": get_sides("share in the title").max(axis=0),
        "first_word_proximity": first_word.max(axis=0),
        "last_word_proximity": last_word.max(axis=0),
        "both_ends_proximity": np.minimum(first_word, last_word).max(axis=0),
        "min_lag": lags.min(axis=0),
        "max_lag": lags.max(axis=0),
        "snippet_count": np.log1p(np.minimum(columns["together"], 3)),
        # Both names occur in full, but never together.
        "is_partial_and_mentioned": (columns["together"] == 0) & (get_sides("snippets seen").min(axis=0) > 0),
    }

    is_corrected = (agreement.levels >= 0) & ~agreement.is_pair_search_only
    return np.column_stack([features[name] for name in COEFFICIENTS]) * is_corrected[:, None]


def compute_correction(columns: Attributes, agreement: AgreementLevels) -> Floats:
    return compute_correction_features(columns, agreement) @ np.array(list(COEFFICIENTS.values()))
