"""Takes rows off the disk."""

from collections.abc import Callable
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.storage.engine.database import Database, as_unavailable, is_for_lack_of_room

_POLL_SECONDS = 0.1
_OURS = "database = currentDatabase()"


class Removal:
    """This waits for a rewrite as a ClickHouse server allows. `EmbeddedRemoval` can do better."""

    def __init__(self, database: Database, pause: Callable[[float], None]) -> None:
        """`pause` sleeps, and raises if the server is stopping."""
        self._database = database
        self._pause = pause

    def remove(self, table: str, condition: str, values: dict[str, Any]) -> None:
        """Rewrites each part that has such a row.

        ClickHouse goes on with it after a restart, and each replica works out the condition at a time of its
        own. So the condition must not depend on rows that may be removed later.
        """
        with self._database.apart() as client:
            found = bool(client.query(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", values).result_rows)
            # Another replica may still be behind with an earlier removal, and mutations apply in order.
            is_due = found or self._database.is_replicated
            self._mutate(client, f"ALTER TABLE {table} DELETE WHERE {condition}" if is_due else None, values)

    def remove_old(self, table: str, condition: str, values: dict[str, Any], before_us: int) -> None:
        """As `remove`, but it drops each month that has no other row and ended before that time."""
        is_old = "_partition_id < toString(toYYYYMM(fromUnixTimestamp64Micro({before_us:Int64}, 'UTC')))"
        with self._database.apart() as client:
            months = client.query(
                f"SELECT _partition_id FROM {table} WHERE {is_old} GROUP BY _partition_id "
                f"HAVING min({condition})",
                values | {"before_us": before_us},
            ).result_rows
            for (month,) in months:
                client.command(f"ALTER TABLE {table} DROP PARTITION ID '{int(month)}'")
        self.remove(table, condition, values)

    def wait_for_the_replicas(self, table: str) -> None:
        """Returns once each has all the table's rows, since a mutation has to pass every part."""
        self.remove(table, "false", {})

    def wait_for_the_files(self, *tables: str) -> None:
        """Returns once the parts that have been replaced until now are gone, by a removal or by a merge."""
        replaced = (
            f"SELECT table, name FROM system.parts WHERE {_OURS} AND table IN {{tables:Array(String)}} AND "
            "NOT active"
        )
        with self._database.apart() as client:
            left = set(client.query(replaced, {"tables": list(tables)}).result_rows)
            while left:
                self._hurry_the_clean_up(client, {table for table, _ in left})
                self._pause(_POLL_SECONDS)
                left &= set(client.query(replaced, {"tables": list(tables)}).result_rows)

    def _mutate(self, client: Client, statement: str | None, values: dict[str, Any]) -> None:
        if statement:
            client.command(f"{statement} SETTINGS mutations_sync = 2", values)

    def _hurry_the_clean_up(self, client: Client, tables: set[str]) -> None:
        """On a server this would need another grant."""


class EmbeddedRemoval(Removal):
    def _mutate(self, client: Client, statement: str | None, values: dict[str, Any]) -> None:
        if statement:
            client.command(f"{statement} SETTINGS mutations_sync = 0", values)
        # A mutation from before a restart may still be under way.
        self._wait_for_mutations(client)

    def _hurry_the_clean_up(self, client: Client, tables: set[str]) -> None:
        """The clean-up would otherwise sleep for some seconds more."""
        for table in tables:
            client.command(f"SYSTEM START CLEANUP {table}")

    def _wait_for_mutations(self, client: Client) -> None:
        """Polls, because a wait inside ClickHouse would outlast a stop, and never end on a full disk."""
        pending = (
            f"SELECT table, parts_to_do_names, latest_fail_reason FROM system.mutations WHERE {_OURS} AND "
            "NOT is_done"
        )
        while rows := client.query(pending).result_rows:
            table, parts, failure = rows[0]
            # Replaced parts and merges under way give their room back soon.
            is_settled, smallest = client.query(
                f"SELECT countIf(NOT active) = 0 AND (SELECT count() FROM system.merges) = 0, "
                "minIf(bytes_on_disk, table = {table:String} AND name IN {parts:Array(String)}) "
                f"FROM system.parts WHERE {_OURS} AND table IN ('records', 'runs', 'chunks', 'texts')",
                {"table": table, "parts": parts},
            ).result_rows[0]
            if is_settled:
                self._database.disk.check_room_to_rewrite(smallest)
            if failure and (is_settled or not is_for_lack_of_room(failure)):
                raise as_unavailable(failure) from RuntimeError(failure[:500])
            self._pause(_POLL_SECONDS)
