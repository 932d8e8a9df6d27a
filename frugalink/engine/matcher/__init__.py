"""Field-only scoring: from datasets to candidate pairs and their log-odds, without external evidence."""

from frugalink.engine.matcher.candidate_set import CandidateSet
from frugalink.engine.matcher.local_backend import ScoreCache
from frugalink.engine.matcher.model import Matcher
from frugalink.engine.matcher.scorer import Scorer, create_scorer

__all__ = ["CandidateSet", "Matcher", "ScoreCache", "Scorer", "create_scorer"]
