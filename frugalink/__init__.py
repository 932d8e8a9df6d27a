"""Record linkage that acquires priced evidence only where it can change a decision."""

lazy from frugalink.api.evaluation import evaluate
lazy from frugalink.api.explanation import Explanation
lazy from frugalink.api.job_index import JobIndex
lazy from frugalink.api.labelling import Labeller
lazy from frugalink.api.linkage import dedupe_async, link_async
lazy from frugalink.api.results import Result
lazy from frugalink.api.sync import dedupe, link, train
lazy from frugalink.api.training import TrainingResult, train_async
lazy from frugalink.engine.config import JobConfig, Stop
lazy from frugalink.engine.model import Model
lazy from frugalink.engine.sources.resource import resource
lazy from frugalink.engine.summary import Progress, Summary
lazy from frugalink.errors import FrugalinkError, InputError, ProviderError, StoreError

__all__ = [
    "Explanation", "FrugalinkError", "InputError", "JobConfig", "JobIndex", "Labeller", "Model", "Progress",
    "ProviderError", "Result", "Stop", "StoreError", "Summary", "TrainingResult", "dedupe", "dedupe_async", "evaluate",
    "link", "link_async", "resource", "train", "train_async",
]  # fmt: skip
