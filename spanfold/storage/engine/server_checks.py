"""What Spanfold needs of a ClickHouse server, checked before anything is written to it."""

from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import StartupError

OLDEST_VERSION = "26.8"

_ACCESS_DENIED = 497
_SETTINGS: dict[str, Any] = {
    # A position or a row that equals an earlier one is no retry. These have replaced `insert_deduplicate`.
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
    # With older defaults, a cost that is inserted as text would lose its last digit.
    "precise_float_parsing": 1,
    # A purge reads `deletions`, which is the same on every replica and never loses a row.
    "allow_nondeterministic_mutations": 1,
}


def prepare(client: Client, name: str, user: str) -> tuple[bool, dict[str, Any]]:
    """Makes the database unless the operator has.

    Returns whether it is replicated, and the settings to use.
    """
    if not client.min_version(OLDEST_VERSION):
        raise StartupError(
            f"ClickHouse {client.server_version} is too old: Spanfold needs {OLDEST_VERSION} or later"
        )
    engine = client.query("SELECT engine FROM system.databases WHERE name = {name:String}", {"name": name})
    is_cloud = client.command("SELECT count() FROM system.settings WHERE name = 'cloud_mode' AND value = '1'")
    # ClickHouse Cloud turns each table into one that all its replicas share.
    is_replicated = engine.result_rows == [("Replicated",)] and not is_cloud
    _check_grants(client, user, ["parts", "detached_parts", *(["clusters"] if is_replicated else [])])
    if not engine.result_rows:
        client.command("CREATE DATABASE IF NOT EXISTS {name:Identifier}", {"name": name})
    # A fold must see the insert before it. In the Cloud this setting sees to that. Elsewhere it does nothing
    # while inserts run in parallel, so an insert waits for every replica instead.
    return is_replicated, _SETTINGS | ({"select_sequential_consistency": 1} if is_cloud else {})


def count_replicas(client: Client, name: str) -> int:
    shards, replicas = client.query(
        "SELECT uniqExact(shard_num), count() FROM system.clusters WHERE cluster = {name:String}",
        {"name": name},
    ).result_rows[0]
    if shards > 1:
        raise StartupError(
            f"the database {name} has {shards} shards: give each shard a database and a Spanfold of its own"
        )
    return int(replicas)


def _check_grants(client: Client, user: str, tables: list[str]) -> None:
    missing = []
    for table in tables:
        try:
            client.command(f"SELECT count() FROM (SELECT 1 FROM system.{table} LIMIT 0)")
        except DatabaseError as error:
            if error.code != _ACCESS_DENIED:
                raise
            missing.append(f"SELECT ON system.{table}")
    if missing:
        raise StartupError(f"the ClickHouse user lacks a grant: run GRANT {', '.join(missing)} TO `{user}`")
