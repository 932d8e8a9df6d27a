"""The options of a job, validated once and completed from the project file."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

from frugalink.classifiers.base import ClassifierKind
from frugalink.connectors.base import Connector
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.inference.belief_propagation import Cardinality
from frugalink.engine.model import Model
from frugalink.engine.project import PROJECT_FILE_NAME, MatchRules, ProjectConfig, load_project, parse_rules
from frugalink.engine.scheduler.dispatcher import DirectDispatcher, Dispatcher
from frugalink.engine.summary import Progress
from frugalink.errors import InputError
from frugalink.output_paths import OutputKind, check_output_path
from frugalink.records.regions import read_regions
from frugalink.records.writer import check_writable
lazy from frugalink.engine.evidence.source import EvidenceSource
lazy from frugalink.engine.sources.resource import Resource

BenefitKind = Literal["expected-cost", "svm"]
type FilePath = str | os.PathLike[str]
type DataSource = Any  # A path, a list of strings or dicts, or a pandas or polars frame.

DEFAULT_ERROR_COST = 100.0
SEQUENCE_OPTIONS = ("search", "lookup", "judge", "context", "resources", "duplicate_free")
MAPPING_OPTIONS = ("fields", "synonyms", "survivorship")  # Merged with the project file's tables.
NUMERIC_OPTIONS = ("budget", "price", "page_price", "rate", "daily_quota", "fp_cost", "fn_cost", "seed", "header_row")


class Stop:
    """A cancellation token. Call it, from any thread, to stop acquiring evidence and get the results so far.

    Requests in flight are completed and stored first.
    """

    def __init__(self) -> None:
        self.is_requested = False
        self.callback: Callable[[], None] | None = None  # Set while requests may be in flight.

    def __call__(self) -> None:
        self.is_requested = True
        if self.callback:
            self.callback()


@dataclass(frozen=True, eq=False)
class JobConfig:
    """The options of `link`, `dedupe` and `train`. An omitted one comes from the project file, or has its default.

    Attributes:
        search: Search providers: specs such as "wikipedia", provider names from the project file, or connectors.
        lookup: Registers: specs such as "wikidata", provider names, or functions from a record to a list of entries.
        judge: Judges: specs such as "openai:MODEL", provider names, or functions from two records to a verdict.
        context: Words that are added to every query.
        pages: Whether to also download the pages that searches find.
        page_price: The price of a page.
        resources: Functions decorated with `frugalink.resource`.
        budget: The maximum cost of all runs of the job. Required for a remote provider or a resource.
        job: The name of the job, and so of its budget. Default: recognized from the records.
        price: The price of a request. Default: 1.
        rate: The maximum number of requests per second. Default: the connector's.
        daily_quota: The maximum number of requests per day. Default: the connector's.
        wait: Whether to sleep until an exhausted quota resets, instead of returning the results so far.
        fp_cost: The cost of a false positive. Default: `fn_cost`, or 100.
        fn_cost: The cost of a false negative. Default: `fp_cost`, or 100.
        threshold: The match probability above which a pair is linked. Default: from the costs, or the model's.
        benefit: How the planner values requests: "expected-cost", or "svm" for Tan and Kan's benefit.
        store: The directory of cached responses, the ledger and journals.
        replay: Whether to use stored responses only.
        dry_run: Whether to forecast the run instead of sending requests and writing files.
        id: The key column, or "LEFT=RIGHT" if the datasets name it differently. Default: recognized.
        duplicate_free: In a dedupe of several files, those that hold each entity at most once.
        sheet: The sheet to read from a workbook. Default: detected.
        header_row: The row number of the header, or 0 if there is none. Default: detected.
        fields: The kind of each column, or of each "left=right" column pair. Default: inferred.
        synonyms: The canonical form of each term, such as {"Bob": "Robert"}.
        rules: Columns that must not conflict, and columns whose equality always links.
        survivorship: For merged records, the rule that selects each column's value.
        regions: The population of each region, as a mapping or a table.
        cardinality: "one-to-one", "many-to-one", "one-to-many" or "many-to-many". Default: inferred.
        classifier: "adtree" or "svm", for training with labels.
        seed: The seed of all random number generators.
        project: The project file. Default: ./frugalink.toml, if it exists.
        model: A trained model or its path. Default: one is fitted without labels.
        scheduler: The address of a Dask scheduler whose workers compare the records.
        progress: Called with a `Progress` at each stage and after each response.
        stop: A `Stop` that ends evidence acquisition when it is called.
    """

    search: tuple[str | Connector, ...] = ()
    lookup: tuple[str | Callable[..., Any], ...] = ()
    judge: tuple[str | Callable[..., Any], ...] = ()
    context: tuple[str, ...] = ()
    pages: bool = False
    page_price: float = 1.0
    resources: tuple[Resource | EvidenceSource, ...] = ()
    budget: float | None = None
    job: str | None = None
    price: float | None = None
    rate: float | None = None
    daily_quota: int | None = None
    wait: bool = True
    fp_cost: float | None = None
    fn_cost: float | None = None
    threshold: float | None = None
    benefit: BenefitKind = "expected-cost"
    store: FilePath | None = None
    replay: bool = False
    dry_run: bool = False
    id: str | None = None
    duplicate_free: tuple[str, ...] = ()
    sheet: str | None = None
    header_row: int | None = None
    fields: Mapping[str, str] = frozendict()
    synonyms: Mapping[str, str] = frozendict()
    rules: MatchRules = dataclasses.field(default_factory=MatchRules)
    survivorship: Mapping[str, str] = frozendict()
    regions: Mapping[str, float] | None = None
    cardinality: Cardinality | None = None
    classifier: ClassifierKind = "adtree"
    seed: int = 0
    project: ProjectConfig = dataclasses.field(default_factory=ProjectConfig)
    model: Model | FilePath | None = None
    scheduler: str | None = None
    progress: Callable[[Progress], None] | None = None
    stop: Stop | None = None
    input_paths: tuple[Path, ...] = dataclasses.field(default=(), metadata={"is_derived": True})

    @classmethod
    def from_options(cls, **options: Any) -> JobConfig:
        """Validate `options`, in which None means omitted, and complete them from the project file.

        Raises:
            TypeError: If an option does not exist.
            InputError: If a value or the project file is invalid.
        """
        names = [field.name for field in dataclasses.fields(cls) if not field.metadata]
        if unknown := options.keys() - names:
            raise TypeError(f"There is no option {min(unknown)!r}. There are: {', '.join(names)}.")
        options = {name: value for name, value in options.items() if value is not None}
        project_file = options.get("project")
        project = project_file if isinstance(project_file, ProjectConfig) else load_project(project_file)
        defaults = {name: value for name in names if (value := getattr(project, name, None)) is not None}
        options = defaults | options
        options |= {name: _to_tuple(options.get(name, ())) for name in SEQUENCE_OPTIONS}
        options["duplicate_free"] = tuple(map(str, options["duplicate_free"]))
        _check_options(options)
        options |= {name: frozendict(defaults[name]) | frozendict(options[name]) for name in MAPPING_OPTIONS}
        specs = (spec for spec in (*options["search"], *options["lookup"]) if isinstance(spec, str))
        connectors = (project.get_provider(spec).connector for spec in specs)
        files = [spec.partition(":")[2] for spec in connectors if spec.startswith(("local:", "mock:"))]
        inputs = [*files, options.get("model"), options.get("regions"), project_file or PROJECT_FILE_NAME]
        options |= {"rules": parse_rules(options["rules"]), "regions": read_regions(options.get("regions"))}
        options["project"] = project
        return cls(**options, input_paths=_to_paths(inputs))

    @property
    def has_sources(self) -> bool:
        return bool(self.search or self.lookup or self.judge or self.resources)

    def get_error_costs(self, threshold_log_odds: float | None = None) -> ErrorCosts:
        """Return the costs. Unless both are set, `threshold` or a model's `threshold_log_odds` gives their ratio."""
        ratio = self.threshold / (1 - self.threshold) if self.threshold else math.exp(threshold_log_odds or 0.0)
        fn_cost = self.fn_cost or (self.fp_cost / ratio if self.fp_cost else DEFAULT_ERROR_COST)
        return ErrorCosts(float(self.fp_cost or fn_cost * ratio), float(fn_cost))

    def emit_progress(self, progress: Progress) -> None:
        if self.progress:
            self.progress(progress)

    def list_notes(self) -> list[str]:
        """Return remarks for the summary on options that may not do what the user assumes."""
        if any(isinstance(spec, str) and spec.partition(":")[0] == "mock" for spec in self.search):
            return ["The search service `mock` and its pages are simulated: its evidence is not real."]
        if self.has_sources:
            return []
        unused_options = ["No evidence is acquired without --search, --lookup or --judge."] * bool(
            self.budget or self.replay
        )
        return ["Dry run: nothing was written."] * self.dry_run + unused_options

    def check_outputs(
        self, outputs: Sequence[tuple[FilePath | None, OutputKind]], inputs: Sequence[DataSource]
    ) -> None:
        """Raise `InputError` if one of `outputs` is unwritable or would replace a file that must be kept."""
        used_paths = {*self.input_paths, *_to_paths(inputs)}
        for output, kind in ((output, kind) for output, kind in outputs if output):
            check_writable(output)
            if (path := Path(output).expanduser().resolve()) in used_paths:
                raise InputError(f"{output} is already an input or output of this job. Choose another name.")
            check_output_path(output, kind, self.store if self.has_sources else None)
            used_paths.add(path)


@dataclass(frozen=True)
class JobContext:
    """What a program that runs many jobs, such as the daemon, supplies to each of them."""

    account: str | None = None  # The ledger account, so that one budget outlives changes to the records.
    dispatcher: Dispatcher = dataclasses.field(default_factory=DirectDispatcher)
    # The number of leading records of each dataset for which no further evidence is acquired.
    covered_record_counts: tuple[int, int] = (0, 0)
    # Members of `search`, `lookup` and `judge` whose stored responses are used, but to which no request is sent.
    read_only_sources: tuple[Any, ...] = ()
    revision: int = 0  # How often the job's providers have changed. Each revision has its own journal.
    is_unattended: bool = False  # A provider that responded in an earlier run is waited for after an outage.


def _to_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _to_paths(sources: Sequence[DataSource]) -> tuple[Path, ...]:
    return tuple(Path(source).expanduser().resolve() for source in sources if isinstance(source, str | os.PathLike))


def _check_options(options: Mapping[str, Any]) -> None:
    for name in NUMERIC_OPTIONS:
        if not (isinstance(value := options.get(name, 0), Real) and 0 <= float(value) < math.inf):
            raise InputError(f"--{name.replace('_', '-')} must be a number, zero or more, got {value!r}.")
    costs = options.get("fp_cost"), options.get("fn_cost")
    if 0 in costs:
        raise InputError("fp_cost and fn_cost must be positive, got fp_cost={}, fn_cost={}.".format(*costs))
    if not (isinstance(threshold := options.get("threshold", 0.5), Real) and 0 < float(threshold) < 1):
        raise InputError(f"--threshold must be a probability above 0 and below 1, such as 0.9, got {threshold!r}.")
    if "threshold" in options and None not in costs:
        raise InputError("--fp-cost and --fn-cost together already set the threshold. Omit one of the three.")
    if not isinstance(options["fields"], Mapping):
        raise InputError('`fields` maps each column to its kind, as in {"name": "person", "note": "ignore"}.')
    for name in ("synonyms", "survivorship"):
        if not isinstance(options[name], Mapping):
            raise InputError(f"`{name}` must be a mapping of strings, got {options[name]!r}.")
    if options.get("pages") and not options["search"]:
        raise InputError("--pages downloads the pages that searches find: add --search.")
    for name in ("search", "lookup"):
        if any(isinstance(spec, os.PathLike) for spec in options[name]):
            raise InputError(f'`{name}` takes a provider spec, not a path. For your own file, write "local:PATH".')
    if not all(isinstance(source, Resource | EvidenceSource) for source in options["resources"]):
        raise InputError("Each of `resources` must be a function decorated with @frugalink.resource(...).")
    for name, kind in (("cardinality", Cardinality), ("classifier", ClassifierKind), ("benefit", BenefitKind)):
        if options.get(name) not in (None, *get_args(kind)):
            raise InputError(f"There is no {name} {options[name]!r}. Choose from {', '.join(get_args(kind))}.")
