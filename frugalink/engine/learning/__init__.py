"""Training a matcher: supervised, unsupervised, and active learning."""

lazy from frugalink.engine.learning.active_learning import ActiveLearner, Strategy
lazy from frugalink.engine.learning.supervised import TrainingResult, train_matcher
lazy from frugalink.engine.learning.unsupervised import UnsupervisedResult, train_unsupervised

__all__ = ["ActiveLearner", "Strategy", "TrainingResult", "UnsupervisedResult", "train_matcher", "train_unsupervised"]
