"""The ledger account that holds a job's budget.

The job id changes with any edit of the records or the model. The account does not: it is recognized from sketches of
the records, so that an edit does not grant the budget a second time.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from frugalink.cache import Store
from frugalink.cache.sketch import Sketch, compute_sketch, estimate_containment
from frugalink.connectors import Query
from frugalink.engine.config import JobConfig, JobContext
from frugalink.engine.project import ProviderConfig
from frugalink.engine.scheduler import Provider
from frugalink.errors import InputError
lazy from frugalink.engine.evidence.record_index import RecordIndex

MIN_SHARED_RECORD_FRACTION = 0.5  # Of each dataset. Exclusive.
# Of the names in a job's requests. Above one half, which a job with only one dataset in common may reach.
MIN_SHARED_NAME_FRACTION = 2 / 3
MAX_SAMPLED_REQUESTS = 200
_JOB_ID_PATTERN = re.compile(r"[0-9a-f]{16}")
_CONTENT_HASHES_PATTERN = re.compile(r"[0-9a-f]{32}( [0-9a-f]{32})?")
_WORD_PATTERN = re.compile(r"\w+")


class JobAccount(NamedTuple):
    name: str
    journal_name: str
    notes: tuple[str, ...] = ()  # For the summary.


def check_budget(providers: Collection[Provider], config: JobConfig, context: JobContext) -> None:
    """Check that a job that sends requests to `providers` is bounded in the way that its user expects.

    Raises:
        InputError: If a priced remote provider has no budget, or if there is a budget and no request has a price.
    """
    if config.replay or config.dry_run:
        return
    remote_providers = [provider for provider in providers if provider.is_remote]
    if config.budget is None:
        if names := [provider.name for provider in remote_providers if provider.price]:
            raise InputError(f"{names[0]} requires a budget: set this job's maximum cost with --budget.")
        return
    is_unbounded = (remote_providers or config.price == 0) and not any(provider.price for provider in providers)
    if is_unbounded and not context.is_unattended:  # Its options were checked when it was created.
        raise InputError(
            f"A budget of {config.budget:,.10g} cannot limit requests whose price is 0. Set --price 1, so that "
            "the budget counts requests, or omit the budget to send as many as are useful."
        )


def open_job_account(
    store: Store,
    records: RecordIndex,
    identity: Any,
    job_id: str,
    providers: Collection[Provider],
    config: JobConfig,
    context: JobContext,
) -> JobAccount:
    """Select the account that the job `job_id` is charged to, and store a description by which later runs find it.

    Args:
        store: The job's store. A replay or a dry run does not write to it.
        records: The job's records.
        identity: The argument of `compute_job_id`. Training and linkage never share an account.
        job_id: The result of `compute_job_id`.
        providers: The job's providers. Of several earlier jobs, one that shares a provider is preferred.
        config: `config.job` names the account explicitly.
        context: `context.account` overrides everything else.

    Raises:
        InputError: If `config.job` is empty or not printable, or if the run omits the price of earlier runs.
    """
    if context.account:
        revision = f"-{context.revision}" if context.revision else ""
        return JobAccount(context.account, f"{context.account}-{job_id}{revision}")
    is_training, is_offline = identity[0] == "train", config.replay or config.dry_run
    account, notes = _get_explicit_account(config.job, is_training), []
    description = {
        "training": is_training,
        "providers": sorted(provider.name for provider in providers),
        "sketches": _sketch_records(records),
    }
    candidates = {} if account else dict(_iter_unsketched_accounts(store, records, job_id, is_training))
    # One transaction, so that two variants of a job that start together share an account.
    with nullcontext() if is_offline else store.transaction():
        if account is None:
            account = _select_account(store, job_id, description, candidates)
            if account != job_id and (spent := store.get_spent(account)):
                notes.append(
                    f"These records are mostly those of job {account}, so this run continues its budget, of which "
                    f"{spent:,.10g} was already spent. --job NAME starts a separate budget."
                )
        if not is_offline:
            _check_prices(store, account, providers, config)
            store.key_value_store.set_value(("records", account, job_id), description)
    return JobAccount(account, job_id if account == job_id else f"{account}-{job_id}", tuple(notes))


def _check_prices(store: Store, account: str, providers: Collection[Provider], config: JobConfig) -> None:
    """A run that omits `price` would charge 1 for a costlier request, and so exceed the budget in money."""
    prices = store.key_value_store.get_value(("prices", account), {})
    if config.price is not None:
        prices |= {provider.name: provider.price for provider in providers if provider.price == config.price}
        store.key_value_store.set_value(("prices", account), prices)
    elif config.budget is not None:
        for provider in providers:
            if provider.price == ProviderConfig().price < (price := prices.get(provider.name, 0)):
                raise InputError(
                    f"Job {account} last paid {price:,.10g} for a request to {provider.name}, and this run would count "
                    f"only {provider.price:,.10g}. Pass --price {price:.10g}, or the new price."
                )


def _get_explicit_account(job_name: str | None, is_training: bool) -> str | None:
    if job_name is None:
        return None
    if not (isinstance(job_name, str) and job_name.strip() and job_name.isprintable()):
        raise InputError(f"--job must be a non-empty, printable name, got {job_name!r}.")
    is_listed_name = _JOB_ID_PATTERN.fullmatch(job_name) or job_name.endswith(" (training)")
    return f"{job_name} (training)" if is_training and not is_listed_name else job_name


def _select_account(store: Store, job_id: str, description: dict[str, Any], candidates: dict[str, set[str]]) -> str:
    """`candidates` maps the accounts that are known to be about the same records to their provider names."""
    if store.get_spent(job_id) or store.key_value_store.get_last_key(("journal", job_id)):
        return job_id
    keys = list(store.key_value_store.scan_keys("records"))
    if previous_keys := [key for key in keys if key[2] == job_id and _JOB_ID_PATTERN.fullmatch(key[1])]:
        return previous_keys[0][1]
    for key in keys:
        other = store.key_value_store.get_value(key)
        if other["training"] == description["training"] and _is_contained(description["sketches"], other["sketches"]):
            candidates.setdefault(key[1], set()).update(other["providers"])

    def get_preference(account: str) -> tuple[bool, bool, float]:
        """A named job is meant to be separate. Of equally good accounts, the one with least to spend is safe."""
        shares_provider = not candidates[account].isdisjoint(description["providers"])
        return bool(_JOB_ID_PATTERN.fullmatch(account)), shares_provider, store.get_spent(account)

    return max(candidates, key=get_preference, default=job_id)


def _sketch_records(records: RecordIndex) -> list[list[Sketch]]:
    """Return two sketches for each dataset, neither of which depends on case, punctuation, ids or any order.

    That of whole rows survives a change of the name field, and that of names survives a change of other columns.
    """
    sketches, offset = [], 0
    for table in records.datasets.tables:
        columns = (column for column in table.columns if column.name != table.id_column)
        names = pl.Series(records.names[offset : (offset := offset + len(table))], dtype=pl.String)
        sketches.append([compute_sketch(columns, len(table)), compute_sketch([names], len(table))])
    return sketches


def _is_contained(sketches: list[list[Sketch]], other_sketches: list[list[Sketch]]) -> bool:
    """Every dataset must be mostly known: a new list against the same large reference list is a new job."""
    return all(
        any(
            estimate_containment(sketch, other_sketch) > MIN_SHARED_RECORD_FRACTION
            for other_dataset in other_sketches
            for sketch, other_sketch in zip(dataset, other_dataset, strict=False)
        )
        for dataset in sketches
    )


def _iter_unsketched_accounts(
    store: Store, records: RecordIndex, job_id: str, is_training: bool
) -> Iterator[tuple[str, set[str]]]:
    """Yield the accounts without a sketch whose requests are about `records`, each with its provider names.

    The first release stored no sketches. Its linkage jobs have a journal, and its training jobs have none.
    """
    key_value_store = store.key_value_store
    accounts = {
        account
        for _, account in key_value_store.scan_keys("spent")
        if _JOB_ID_PATTERN.fullmatch(account)
        and not key_value_store.get_last_key(("records", account))
        and is_training != bool(key_value_store.get_last_key(("journal", account)))
    }
    if not accounts or job_id in accounts:
        return
    requests: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    if is_training:
        for entry in store.ledger.iter_entries():
            if entry.account in accounts:
                requests[entry.account].append((entry.provider_name, entry.key))
    else:
        for account in accounts:
            for journal_entry in store.read_journal(account):
                rows = chain(journal_entry.get("planned", ()), journal_entry.get("bought", ()))
                requests[account] += [(provider_name, key) for _, provider_name, key, _ in rows]
    for account, account_requests in sorted(requests.items()):
        sample = account_requests[:: len(account_requests) // MAX_SAMPLED_REQUESTS + 1]
        if _measure_shared_names(records, [key for _, key in sample]) >= MIN_SHARED_NAME_FRACTION:
            yield account, {provider_name for provider_name, _ in account_requests}


def _measure_shared_names(records: RecordIndex, request_keys: list[str]) -> float:
    """Return the fraction of the names and content hashes in `request_keys` that belong to one of `records`."""
    phrases: set[frozenset[str]] = set()
    content_hashes: set[str] = set()
    for key in request_keys:
        if _CONTENT_HASHES_PATTERN.fullmatch(key):
            content_hashes.update(key.split())
        elif key.startswith("[["):
            query = Query.from_key(key)
            phrases.update(
                frozenset(_WORD_PATTERN.findall(phrase.casefold())) for phrase in query.all_of + query.any_of
            )
    if not phrases:  # Names are preferred, because they do not depend on the other columns.
        known_hashes = map(records.get_content_hash, range(len(records)))
        return len(content_hashes.intersection(known_hashes)) / len(content_hashes) if content_hashes else 0.0
    # By words and not by name, because the columns that a name is built from may have changed since.
    indices_by_word: dict[str, set[int]] = {word: set() for phrase in phrases for word in phrase}
    rows = chain.from_iterable(table.columns.iter_rows() for table in records.datasets.tables)
    for index, row in enumerate(rows):
        for word in indices_by_word.keys() & _WORD_PATTERN.findall(" ".join(filter(None, row)).casefold()):
            indices_by_word[word].add(index)
    matches = (set.intersection(*(indices_by_word[word] for word in phrase)) for phrase in phrases if phrase)
    return sum(map(bool, matches)) / len(phrases)
