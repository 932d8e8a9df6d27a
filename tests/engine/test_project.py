import subprocess
import sys

import pytest

from frugalink.cache import Store
from frugalink.connectors import Quota
from frugalink.engine.project import ProjectConfig, load_project
from frugalink.engine.sources.search.provider import open_search_provider
from frugalink.errors import InputError, ProviderError

PROJECT_TOML = """
store = "evidence"
search = "web"
budget = 500
context = ["bird"]

[fields]
phone = "ignore"

[providers.web]
connector = "serpapi"
key_env = "NO_SUCH_KEY"
price = 15
monthly_quota = 5000
reset_day = 12
timezone = "America/Chicago"

[providers.notes]
connector = "local:notes"

[providers.openalex]
rate = 2
"""


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as opened_store:
        yield opened_store


@pytest.fixture
def load_project_text(tmp_path):
    def write_and_load(text):
        (tmp_path / "frugalink.toml").write_text(text)
        return load_project(tmp_path / "frugalink.toml")

    return write_and_load


def test_load_project_resolves_paths_against_its_directory(load_project_text, tmp_path):
    project = load_project_text(PROJECT_TOML)
    assert (project.store, project.search, project.budget) == (tmp_path / "evidence", ("web",), 500)
    assert (project.context, project.fields) == (("bird",), {"phone": "ignore"})
    assert project.get_provider("notes").connector == f"local:{tmp_path / 'notes'}"


@pytest.mark.parametrize("name", ["web", "serpapi"])
def test_arguments_override_project_and_project_overrides_connector(load_project_text, store, name):
    provider = open_search_provider(
        name, store, daily_quota=100, project=load_project_text(PROJECT_TOML), replay=True
    ).provider
    assert (provider.name, provider.price, provider.rate) == ("serpapi", 15, 1)
    assert provider.quotas == (Quota(100, "day", "America/Chicago", 12), Quota(5000, "month", "America/Chicago", 12))
    assert open_search_provider("openalex", store, project=load_project_text(PROJECT_TOML)).provider.rate == 2
    assert open_search_provider("openalex", store, rate=3, project=load_project_text(PROJECT_TOML)).provider.rate == 3


def test_missing_api_key_is_reported_when_provider_opens(load_project_text, store):
    with pytest.raises(ProviderError, match="NO_SUCH_KEY"):
        open_search_provider("web", store, project=load_project_text(PROJECT_TOML))


@pytest.mark.parametrize("limits", [{"price": -1}, {"price": float("nan")}, {"rate": 0}, {"daily_quota": 0}])
def test_invalid_provider_limits_raise_input_error(store, limits):
    with pytest.raises(InputError):
        open_search_provider("mock", store, **limits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bugdet = 5", "unknown key 'bugdet'"),
        ("budget = 'lots'", "budget: "),
        ("budget = -5", "budget must be a non-negative number"),
        ("budget = true", "budget"),
        ("budget = ", "line 1"),
        ("version = 2", "unsupported format version 2"),
        ("providers = 3", "each provider must be a table"),
        ("[providers.serper]\ndialy_quota = 5", r"\[providers.serper\].*'dialy_quota'"),
        ("[providers.serper]\napi_key = 'hunter2'", "no setting 'api_key'"),
        ("[providers.serper]\nkey_env = 'hunter2-0a1b'", "name of an environment variable"),
        ("[providers.serper]\ntimezone = 'Mars/Olympus'", "not a time zone"),
        ("[providers.brave]\nplan_allows_storage = 'no'", "plan_allows_storage"),
        ("[providers.web]\nprice = 2", "Unknown connector 'web'"),
    ],
)
def test_validation_error_names_file_and_key(load_project_text, text, message):
    with pytest.raises(InputError, match=f"frugalink.toml: .*{message}") as exc_info:
        load_project_text(text + "\n")
    assert "hunter2" not in str(exc_info.value)


def test_load_project_without_file_imports_no_heavy_dependency(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_project() == ProjectConfig()
    code = (
        "import sys; from frugalink.engine import project, scheduler; project.load_project();"
        "import frugalink.engine.sources.search.provider;"
        "assert not {'pydantic', 'aiohttp', 'tantivy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
