"""Takes rows off the disk."""

from collections.abc import Callable
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.storage.engine.database import Database, as_unavailable, is_for_lack_of_room
from spanfold.storage.engine.disk import Disk

_POLL_SECONDS = 0.1
_OURS = "database = currentDatabase()"


class Removal:
    def __init__(self, database: Database, disk: Disk, pause: Callable[[float], None]) -> None:
        """`pause` sleeps, and raises if the server is stopping."""
        self._database = database
        self._disk = disk
        self._pause = pause

    def remove(self, table: str, condition: str, values: dict[str, Any]) -> None:
        """Rewrites each part that has such a row.

        ClickHouse goes on with it after a restart, and each replica works out the condition at a time of its
        own. So the condition must not depend on rows that may be removed later.
        """
        with self._database.apart() as client:
            found = bool(client.query(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", values).result_rows)
            # Another replica may still be behind with an earlier removal, and mutations apply in order.
            if found or self._database.is_replicated:
                waits_for = 2 if self._database.is_shared else 0
                client.command(
                    f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = {waits_for}",
                    values,
                )
            if not self._database.is_shared:
                self._wait_for_mutations(client)

    def wait_for_the_files(self, *tables: str) -> None:
        """Returns once the parts that have been replaced until now are gone, by a removal or by a merge."""
        replaced = (
            f"SELECT table, name FROM system.parts WHERE {_OURS} AND table IN {{tables:Array(String)}} AND "
            "NOT active"
        )
        with self._database.apart() as client:
            left = set(client.query(replaced, {"tables": list(tables)}).result_rows)
            while left:
                # This wakes the clean-up, which would otherwise sleep for some seconds more.
                for table in () if self._database.is_shared else {table for table, _ in left}:
                    client.command(f"SYSTEM START CLEANUP {table}")
                self._pause(_POLL_SECONDS)
                left &= set(client.query(replaced, {"tables": list(tables)}).result_rows)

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
                self._disk.check_room_to_rewrite(smallest)
            if failure and (is_settled or not is_for_lack_of_room(failure)):
                raise as_unavailable(failure) from RuntimeError(failure[:500])
            self._pause(_POLL_SECONDS)
