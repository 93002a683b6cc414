"""The `members` table: the processes that share a server, so that each can stand in for one that has died."""

import secrets
import time
from threading import Lock

from spanfold.storage.database import Database

HEARTBEAT_SECONDS = 2
_DEAD_AFTER_US = 15 * 10**6
_SURELY_ALIVE_SECONDS = 8
_SAVE = """
INSERT INTO members SELECT {id:String}, fromUnixTimestamp64Micro({seen:Int64}),
    fromUnixTimestamp64Micro({folded:Int64}), {duties:Array(String)}, {left:Bool}
"""


class Members:
    """This process's membership. To the folder, it is a `Progress`."""

    def __init__(self, database: Database, duties: list[str]) -> None:
        self._database = database
        self._duties = duties
        self._folded_us = database.now_us()
        self._id = f"{self._folded_us}-{secrets.token_hex(4)}"
        self._beaten_at = 0.0
        self._leads: frozenset[str] = frozenset()
        self._dead: list[tuple[str, int, int]] = []
        self._lock = Lock()
        self.beat()

    def load(self) -> int:
        return self._folded_us

    def save(self, micros: int) -> None:
        self._folded_us = micros

    def beat(self) -> None:
        with self._lock:
            began, now = time.monotonic(), self._database.now_us()
            self._write(self._id, now, self._folded_us, False)
            with self._database.writing() as client:
                rows = client.query(
                    "SELECT id, toUnixTimestamp64Micro(seen_at), toUnixTimestamp64Micro(folded_before), "
                    "duties "
                    "FROM members FINAL WHERE NOT has_left ORDER BY id"
                ).result_rows
            alive = [row for row in rows if row[1] > now - _DEAD_AFTER_US]
            elders = [row for row in alive if row[0] < self._id]
            self._leads = frozenset(self._duties).difference(duty for row in elders for duty in row[3])
            self._dead = [] if elders else [tuple(row[:3]) for row in rows if row not in alive]
            self._beaten_at = began

    def confirm(self) -> None:
        """Call before acknowledging records. A process that was paused may have been given up for dead."""
        if time.monotonic() - self._beaten_at > _SURELY_ALIVE_SECONDS:
            self.beat()

    def leads(self, duty: str) -> bool:
        """Each duty falls to the oldest that has it. If two think so for a moment, work is only repeated."""
        return duty in self._leads and time.monotonic() - self._beaten_at < _SURELY_ALIVE_SECONDS

    def abandoned(self) -> list[tuple[str, int, int]]:
        """The dead whose work falls to this process: each one's id, last heartbeat and position."""
        return self._dead

    def adopt(self, dead: list[tuple[str, int, int]]) -> None:
        """Call once `save` has been given a position that covers theirs."""
        self.beat()
        for member, seen_us, folded_us in dead:
            # If it has come back meanwhile, its own row is the later one.
            self._write(member, seen_us + 1, folded_us, True)
        self._dead = []

    def leave(self, all_folded: bool) -> None:
        """With records still to fold, it is as if this process had died just now."""
        with self._lock:
            self._write(self._id, self._database.now_us(), self._folded_us, all_folded)

    def _write(self, member: str, seen_us: int, folded_us: int, has_left: bool) -> None:
        values = {
            "id": member,
            "seen": seen_us,
            "folded": folded_us,
            "duties": self._duties,
            "left": has_left,
        }
        with self._database.writing() as client:
            client.command(_SAVE, values)
