"""Simulated pairs whose true log-odds are known."""

import numpy as np

from frugalink import classifiers

ATTRIBUTES = ("name", "address", "birthday", "suffix", "noise")
CATEGORIES = {3: ("none", "match", "differ")}


def simulate_pairs(row_count, seed, log_odds_shift=0.0):
    rng = np.random.default_rng(seed)
    values = rng.random((row_count, 5), dtype=np.float32)
    values[:, 3] = rng.integers(0, 3, row_count)
    values[rng.random(row_count) < 0.3, 2] = np.nan
    birthday = np.where(np.isnan(values[:, 2]), 2.0, -3 * values[:, 2])
    suffix = np.array([0, 1.5, -2])[values[:, 3].astype(int)]
    log_odds = 6 * values[:, 0] + 3 * values[:, 1] + birthday + suffix - 6 + log_odds_shift
    return values, log_odds + rng.logistic(size=row_count) > 0, log_odds


def fit_classifier(kind, values, is_match, **options):
    return classifiers.fit(kind, values, is_match, attributes=ATTRIBUTES, categories=CATEGORIES, **options)


def compute_log_loss(log_odds, is_match):
    return np.logaddexp(0, np.where(is_match, -log_odds, log_odds)).mean()
