"""Sees to it that every stored record gets folded, even if the process that stored it dies."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from spanfold.errors import UnavailableError
from spanfold.model.record import Stamp, TraceKey
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import COMMIT_SLACK_US, Database
from spanfold.storage.engine.peers import DeadPeer, Peers
from spanfold.storage.records.table import RecordStore

_TASK = "fold"


class Recovery(Protocol):
    """A position is a time: every record that this process stored or took over before it is in its run."""

    idle_seconds: float | None
    """How often the position moves on while nothing arrives. None if it need not."""

    def load(self) -> int: ...

    def abandoned(self) -> dict[TraceKey, int]:
        """Traces that a dead process may have left unfolded, each with its first arrival since then.

        The next `save` takes them over, so its position must cover them.
        """

    def unfolded_elsewhere(self) -> Iterable[TraceKey]:
        """Traces that another process, alive or dead, has stored and may not have folded yet."""

    def save(self, position_us: int) -> None: ...

    def confirm(self, stamp: Stamp) -> None:
        """Call between an insert and its acknowledgement. Raises UnavailableError if that would be unsafe."""

    def close(self, all_folded: bool) -> None: ...


class SoleWriter:
    """The embedded store has one process, which goes on from its saved position at the next start."""

    idle_seconds: float | None = None

    def __init__(self, database: Database) -> None:
        self._checkpoints = Checkpoints(database)
        self._saved_us = int((self._checkpoints.load(_TASK) or {}).get("before_us", 0))

    def load(self) -> int:
        return self._saved_us

    def abandoned(self) -> dict[TraceKey, int]:
        return {}

    def unfolded_elsewhere(self) -> Iterable[TraceKey]:
        return ()

    def save(self, position_us: int) -> None:
        if position_us != self._saved_us:
            self._checkpoints.save(_TASK, {"before_us": position_us})
            self._saved_us = position_us

    def confirm(self, stamp: Stamp) -> None:
        """Nobody else reads this store, so a finished insert is always safe."""

    def close(self, all_folded: bool) -> None:
        """The saved position is all that the next start needs."""


class OneOfSeveral:
    """On a shared store, each heartbeat has the position, and the oldest process stands in for the dead."""

    idle_seconds: float | None = 5

    def __init__(self, database: Database, peers: Peers) -> None:
        self._database = database
        self._peers = peers
        self._taking_over: list[DeadPeer] = []

    def load(self) -> int:
        return self._peers.folded_us

    def abandoned(self) -> dict[TraceKey, int]:
        self._taking_over = dead = self._peers.abandoned()
        return RecordStore(self._database).traces_since(min(each.folded_us for each in dead)) if dead else {}

    def unfolded_elsewhere(self) -> Iterable[TraceKey]:
        since_us = self._peers.others_folded_us()
        return () if since_us is None else RecordStore(self._database).traces_since(since_us)

    def save(self, position_us: int) -> None:
        self._peers.folded_us = position_us
        if self._taking_over:
            self._peers.adopt(self._taking_over)
            self._taking_over = []

    def confirm(self, stamp: Stamp) -> None:
        self._peers.confirm()
        if self._database.now_us() - stamp.received_us > COMMIT_SLACK_US // 2:
            raise UnavailableError("the insert took so long that forwarding may have passed it by")

    def close(self, all_folded: bool) -> None:
        with suppress(UnavailableError):
            self._peers.leave(all_folded)
