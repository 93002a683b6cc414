"""What a start asks of a ClickHouse server, for the cases that the stand-in over chDB cannot play."""

from types import SimpleNamespace

import pytest
from clickhouse_connect.driver.exceptions import DatabaseError
from clickhouse_connect.driver.httpclient import HttpClient

from spanfold.errors import StartupError
from spanfold.storage.engine.server_checks import prepare


class Scripted:
    min_version = HttpClient.min_version

    def __init__(self, version="26.8.1.5", engine="Atomic", denied=()):
        self.server_version, self._engine, self._denied = version, engine, denied

    def query(self, *_):
        return SimpleNamespace(result_rows=[(self._engine,)])

    def command(self, sql):
        if any(f"system.{table} " in sql for table in self._denied):
            raise DatabaseError("Not enough privileges", code=497)
        return 0


def test_an_old_server_is_refused_in_one_line():
    with pytest.raises(
        StartupError, match=r"^ClickHouse 25\.12\.3 is too old: Spanfold needs 26\.8 or later$"
    ):
        prepare(Scripted("25.12.3"), "spanfold", "app")


def test_the_missing_grants_are_printed_and_only_those_that_are_needed():
    assert prepare(Scripted(denied=["clusters", "mutations"]), "spanfold", "app")[0] is False
    with pytest.raises(
        StartupError, match=r"GRANT SELECT ON system.parts, SELECT ON system.clusters TO `app`"
    ):
        prepare(Scripted(engine="Replicated", denied=["parts", "clusters"]), "spanfold", "app")


def test_each_setting_is_one_that_clickhouse_has_not_made_obsolete(database):
    names = list(prepare(Scripted(), "spanfold", "app")[1])
    with database.reading() as client:
        known = "SELECT count() FROM system.settings WHERE name IN {names:Array(String)} AND NOT is_obsolete"
        assert client.command(known, {"names": names}) == len(names)
