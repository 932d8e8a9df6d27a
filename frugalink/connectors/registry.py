"""Resolve a spec such as `local:PATH` to a connector. A connector's module is imported only when it is used.

A factory takes the target (the spec's text after the colon) and the provider's settings as keyword arguments.
Other packages register factories under the entry point group `frugalink.connectors`.
"""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any
lazy from importlib.metadata import entry_points

lazy from pydantic import Field, TypeAdapter, ValidationError

from frugalink.connectors.base import Connector
from frugalink.errors import InputError
lazy from frugalink.connectors.http_service import HttpService

ENTRY_POINT_GROUP = "frugalink.connectors"
BUILT_IN_FACTORIES = frozendict(
    brave="brave:Brave",
    elasticsearch="opensearch:OpenSearch",
    europepmc="europepmc:EuropePmc",
    json="json_api:JsonApi",
    local="local:LocalConnector",
    mediawiki="mediawiki:MediaWiki",
    mock="mock:open_mock",
    openalex="openalex:OpenAlex",
    opensearch="opensearch:OpenSearch",
    searxng="searxng:SearXng",
    serpapi="serpapi:SerpApi",
    serper="serper:Serper",
    wikipedia="mediawiki:open_wikipedia",
)
RETIREMENT_NOTICES = frozendict(
    google="Google's Custom Search JSON API was retired on 2027-01-01",
    bing="Bing's Search APIs were retired on 2025-08-11",
)


def open_connector(spec: str, *, index_dir: Path, **settings: Any) -> Connector:
    """Create a connector. No request is sent.

    Args:
        spec: `KIND` or `KIND:TARGET`, such as `wikipedia:de`.
        index_dir: The directory for search indexes. It is passed to a factory that has this parameter.
        **settings: Keyword arguments for the factory.

    Returns:
        The connector, which the caller must close.

    Raises:
        InputError: If `spec` or `settings` is invalid.
    """
    check_settings(spec, settings)
    factory = _load_factory(spec)
    if "index_dir" in inspect.signature(factory).parameters:
        settings["index_dir"] = index_dir
    return create_connector(factory, spec.partition(":")[2], settings)


def create_connector[T](factory: Callable[..., T], target: str, settings: Mapping[str, Any]) -> T:
    """Call `factory`, and apply the setting `timeout`, which every connector to an HTTP service has.

    Raises:
        InputError: If `settings` has a `timeout`, but the connector sends no HTTP requests.
    """
    if "timeout" not in settings or "timeout" in inspect.signature(factory).parameters:
        return factory(target, **settings)
    connector = factory(target, **{name: value for name, value in settings.items() if name != "timeout"})
    if not isinstance(connector, HttpService):
        raise InputError("The setting 'timeout' applies only to connectors that send HTTP requests.")
    connector.client.timeout_seconds = settings["timeout"]
    return connector


def check_settings(spec: str, settings: Mapping[str, Any]) -> None:
    """Raise `InputError` if `settings` has a missing, unknown or wrongly typed argument for the factory of `spec`."""
    check_factory_settings(_load_factory(spec), spec.partition(":")[0], settings)


def check_factory_settings(factory: Callable[..., Any], kind: str, settings: Mapping[str, Any]) -> None:
    """Raise `InputError` unless `settings` are valid keyword arguments of `factory`, the connector named `kind`."""
    _, *keyword_parameters = inspect.signature(factory, eval_str=True).parameters.values()
    parameters = {parameter.name: parameter for parameter in keyword_parameters if parameter.name != "index_dir"}
    timeout_type = Annotated[float, Field(gt=0, allow_inf_nan=False)]
    parameters.setdefault(
        "timeout", inspect.Parameter("timeout", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=timeout_type)
    )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"Connector {kind} requires the setting {name!r} in frugalink.toml.")
    for name, value in settings.items():
        if name not in parameters:
            valid_names = ", ".join(parameters)
            raise InputError(f"Connector {kind} has no setting {name!r}. Valid settings: {valid_names}.")
        if parameters[name].annotation is not inspect.Parameter.empty:
            try:
                TypeAdapter(parameters[name].annotation).validate_python(value, strict=True)
            except ValidationError as error:
                raise InputError(f"Invalid setting {name!r} of connector {kind}: {error.errors()[0]['msg']}.") from None


def _load_factory(spec: str) -> Callable[..., Connector]:
    kind = spec.partition(":")[0].lower()
    if kind in BUILT_IN_FACTORIES:
        return resolve_name(f"frugalink.connectors.{BUILT_IN_FACTORIES[kind]}")
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if kind in plugins.names:
        return plugins[kind].load()
    for name, notice in RETIREMENT_NOTICES.items():
        if kind.startswith(name):
            raise InputError(f"{notice}. For web search, use serper, serpapi, brave or searxng:URL.")
    available_kinds = ", ".join(sorted({*BUILT_IN_FACTORIES, *plugins.names}))
    raise InputError(f"Unknown connector {kind!r}. Available connectors: {available_kinds}.")
