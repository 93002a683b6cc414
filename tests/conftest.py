import logging
import tempfile
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from spanfold.mapping.facts import REVISION
from spanfold.storage.database import Database
from spanfold.storage.migrate import migrate

pytest.register_assert_rewrite("tests.support")

from tests.support.model import ScriptedModel  # noqa: E402
from tests.support.sdk import Sdk  # noqa: E402
from tests.support.server import Server  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that can share it. Each uses trace ids and names of its own."""
    with Server(tmp_path_factory.mktemp("shared") / "data") as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def team(server):
    """An empty workspace on the shared server, with an admin key."""
    return server.new_workspace()


@pytest.fixture
def sdk(team, tmp_path):
    with ScriptedModel() as model:
        yield Sdk(team, tmp_path, model)


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data") as running:
        yield running


@pytest.fixture
def database(tmp_path, monkeypatch):
    """A new store in this process."""
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    with closing(Database(tmp_path)) as opened:
        migrate(opened, REVISION)
        yield opened


@pytest.fixture(autouse=True)
def no_swallowed_mapping_faults(caplog, request):
    """Mapping logs its own faults and carries on, which would otherwise hide them from every test."""
    yield
    faults = [
        record
        for record in caplog.get_records("call")
        if record.name.startswith("spanfold.mapping") and record.levelno >= logging.ERROR
    ]
    assert not faults or "broken_dialect" in request.fixturenames, caplog.handler.format(faults[0])
