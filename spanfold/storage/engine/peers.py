"""The `members` table: the processes that share a server, so that each can stand in for one that has died."""

import secrets
import time
from threading import Lock
from typing import NamedTuple

from spanfold.config.intervals import INTERVALS
from spanfold.storage.engine.database import Database

_SAVE = """
INSERT INTO members SELECT {id:String}, fromUnixTimestamp64Micro({seen:Int64}),
    fromUnixTimestamp64Micro({folded:Int64}), {duties:Array(String)}, {left:Bool}
"""


class DeadPeer(NamedTuple):
    id: str
    seen_us: int
    folded_us: int


class Peers:
    """This process's heartbeat, and what it knows of the others'."""

    def __init__(self, database: Database, duties: list[str]) -> None:
        self._database = database
        self._duties = duties
        self.folded_us = database.now_us()
        self._id = f"{self.folded_us}-{secrets.token_hex(4)}"
        self._beaten_at = 0.0
        self._leads: frozenset[str] = frozenset()
        self._dead: list[DeadPeer] = []
        self._lock = Lock()
        self.beat()

    def beat(self) -> None:
        with self._lock:
            began, now = time.monotonic(), self._database.now_us()
            self._write(self._id, now, self.folded_us, False)
            with self._database.writing() as client:
                rows = client.query(
                    "SELECT id, toUnixTimestamp64Micro(seen_at), toUnixTimestamp64Micro(folded_before), "
                    "duties "
                    "FROM members FINAL WHERE NOT has_left ORDER BY id"
                ).result_rows
            alive = [row for row in rows if row[1] > now - INTERVALS.dead_after * 10**6]
            elders = [row for row in alive if row[0] < self._id]
            self._leads = frozenset(self._duties).difference(duty for row in elders for duty in row[3])
            self._dead = [] if elders else [DeadPeer(*row[:3]) for row in rows if row not in alive]
            self._beaten_at = began

    def others_folded_us(self) -> int | None:
        """The earliest position of the other processes. None if there is none."""
        with self._database.writing() as client:
            position: int | None = client.query(
                "SELECT minOrNull(toUnixTimestamp64Micro(folded_before)) FROM members FINAL "
                "WHERE NOT has_left AND id != {id:String}",
                {"id": self._id},
            ).result_rows[0][0]
        return position

    def confirm(self) -> None:
        """Call before acknowledging records. A process that was paused may have been given up for dead."""
        if time.monotonic() - self._beaten_at > INTERVALS.dead_after / 2:
            self.beat()

    def leads(self, duty: str) -> bool:
        """Each duty falls to the oldest that has it. If two think so for a moment, work is only repeated."""
        return duty in self._leads and time.monotonic() - self._beaten_at < INTERVALS.dead_after / 2

    def abandoned(self) -> list[DeadPeer]:
        """The dead whose work falls to this process."""
        return self._dead

    def adopt(self, dead: list[DeadPeer]) -> None:
        """Call once `folded_us` covers their positions."""
        self.beat()
        for peer, seen_us, folded_us in dead:
            # If it has come back meanwhile, its own row is the later one.
            self._write(peer, seen_us + 1, folded_us, True)
        self._dead = []

    def leave(self, all_folded: bool) -> None:
        """With records still to fold, it is as if this process had died just now."""
        with self._lock:
            self._write(self._id, self._database.now_us(), self.folded_us, all_folded)

    def _write(self, peer: str, seen_us: int, folded_us: int, has_left: bool) -> None:
        values = {
            "id": peer,
            "seen": seen_us,
            "folded": folded_us,
            "duties": self._duties,
            "left": has_left,
        }
        with self._database.writing() as client:
            client.command(_SAVE, values)
