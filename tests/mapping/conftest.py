import pytest


@pytest.fixture(scope="session")
def empty_store():
    """The tests of mapping need no store, so this replaces the fixture that starts a server to make one."""
