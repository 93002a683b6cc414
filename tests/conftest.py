import compileall
import gc
import logging
import os
import shutil
import tempfile
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from spanfold.mapping.facts import REVISION
from spanfold.storage.engine.embedded import EmbeddedDatabase
from spanfold.storage.engine.migrate import migrate
from spanfold.storage.engine.on_server import ServerDatabase

pytest.register_assert_rewrite("tests.support")

from tests.support.clickhouse import any_clickhouse, new_database  # noqa: E402
from tests.support.model import ScriptedModel  # noqa: E402
from tests.support.providers import Providers  # noqa: E402
from tests.support.sdk import Sdk  # noqa: E402
from tests.support.server import Server  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    words = "run only the tests of the shared server, with its store on a ClickHouse server"
    parser.addoption("--on-clickhouse", action="store_true", help=words)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """This runs before `-m` chooses, so that the choice sees the markers that are added here."""
    if config.getoption("on_clickhouse"):
        items[:] = filter(_is_on_the_shared_server, items)
        return
    for item in items:
        if _starts_a_process(item) and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.lengthy)
        if item.get_closest_marker("lengthy"):
            item.add_marker(pytest.mark.slow)


def _is_on_the_shared_server(item):
    # Some modules have a server of their own by that name.
    return "server" in item.fixturenames and "server" not in vars(item.module)


def _starts_a_process(item):
    """Whether the test starts a server or the SDK for itself alone, or needs a ClickHouse server."""
    fixtures = {"own_server", "clickhouse_server", "sdk"}
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (
        "Server" in item.function.__code__.co_names
        or not fixtures.isdisjoint(item.fixturenames)
        or parameters.get("database") == "on a server"
    )


def pytest_configure(config):
    """Hundreds of processes load the package. Where Python may not cache it, each would compile it first."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "spanfold", quiet=1)


def pytest_collection_finish():
    # The collector would otherwise walk all the loaded libraries again and again.
    gc.freeze()
    gc.set_threshold(50_000)


# Every insert is synced, which costs nothing in memory. A killed process loses no more there than on a disk.
if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 8 * 10**9:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


@pytest.fixture(scope="session", autouse=True)
def empty_store(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("empty") / "data") as server:
        server.stop()
    Server.empty_store = server.data_dir


@pytest.fixture(scope="session")
def server(tmp_path_factory, request):
    """One server for the tests that can share it. Each uses trace ids and names of its own."""
    seldom = "INTERVALS.check = INTERVALS.save_position = 10"
    with ExitStack() as stack:
        env = {}
        if request.config.getoption("on_clickhouse"):
            url = stack.enter_context(new_database(request.getfixturevalue("clickhouse_server")))
            # Older Cloud services keep the defaults of the version that they began with.
            env["SPANFOLD_CLICKHOUSE_URL"] = f"{url}?compatibility=25.12"
        running = stack.enter_context(
            Server(tmp_path_factory.mktemp("shared") / "data", before=seldom, env=env)
        )
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def team(server):
    """An empty workspace on the shared server, with an admin key."""
    yield (own := server.new_workspace())
    own.stop_watching()


@pytest.fixture
def sdk(team, tmp_path):
    with ScriptedModel() as model:
        yield Sdk(team, tmp_path, model)


@pytest.fixture(scope="session")
def providers():
    with Providers() as running:
        yield running


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data") as running:
        yield running


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory):
    with any_clickhouse(tmp_path_factory.mktemp("clickhouse")) as url:
        yield url


@pytest.fixture
def clickhouse_url(clickhouse_server):
    with new_database(clickhouse_server) as url:
        yield url


@pytest.fixture(params=["embedded", "on a server"])
def database(request, tmp_path, monkeypatch):
    """A new store, opened by this process."""
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    is_embedded = request.param == "embedded"
    if is_embedded:
        shutil.copytree(Server.empty_store / "clickhouse", tmp_path / "clickhouse", symlinks=True)
    opened = (
        EmbeddedDatabase(tmp_path)
        if is_embedded
        else ServerDatabase(request.getfixturevalue("clickhouse_url"))
    )
    with closing(opened):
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
