import logging

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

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
def own_server(tmp_path):
    with Server(tmp_path / "data") as running:
        yield running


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
