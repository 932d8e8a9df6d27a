import pytest


@pytest.fixture(autouse=True)
def isolate_default_store(tmp_path_factory, monkeypatch):
    """No test may read or write the user's default store."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
