"""Decoding and mapping run in processes of their own.

They are most of the work of ingest. In the server's process they would hold its interpreter lock against
every read, and keep ingest to one core.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from queue import LifoQueue
from typing import TYPE_CHECKING, Any, TypeVar

from spanfold.config.redaction import Redaction
from spanfold.errors import RefusalError, StartupError, UnavailableError
from spanfold.model.skill import NONE_KNOWN, KnownSkills

if TYPE_CHECKING:
    from spanfold.mapping.extract import Knowledge

logger = logging.getLogger(__name__)

# By default glibc hands a request's buffers back at once, and the next one has to fault each page in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(8 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20)}
_SOCKET_BUFFER_BYTES = _FIRST_READ_BYTES = 2**22

OwnPrices = Mapping[str, Mapping[str, Decimal | None]]


_Result = TypeVar("_Result")


class Workers:
    def __init__(self, count: int, niceness: int = 5) -> None:
        """Returns at once. The processes load while the rest of the server does.

        When the cores are busy, reads and folding come before taking in more: hence the niceness.
        """
        self.count = count
        self._all = [_Worker(niceness) for _ in range(count)]
        self._idle: LifoQueue[_Worker] = LifoQueue()

    def set_up(self, own_prices: OwnPrices, redaction: Redaction) -> None:
        """Returns once the processes are ready. No job runs before this."""
        try:
            for worker in self._all:
                worker.set_up((own_prices, redaction))
                self._idle.put(worker)
        except (EOFError, OSError):
            raise StartupError("a worker process failed to start") from None

    def run(
        self,
        job: "Callable[[Knowledge], _Result]",
        workspace: str = "",
        skills: KnownSkills = NONE_KNOWN,
    ) -> _Result:
        """Blocks. `job` must pickle. Raises the RefusalError that it raises."""
        worker = self._idle.get()
        try:
            outcome: _Result | RefusalError = worker.run(job, workspace, skills)
        finally:
            self._idle.put(worker)
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome

    def close(self) -> None:
        for worker in self._all:
            worker.close()


class _Worker:
    _settings: tuple[OwnPrices, Redaction]

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self._start()

    def set_up(self, settings: tuple[OwnPrices, Redaction]) -> None:
        self._settings = settings
        send(self._socket, settings)
        receive(self._socket)

    def run(self, job: object, workspace: str, skills: KnownSkills) -> Any:
        try:
            try:
                self._hand_over(job, workspace, skills)
            except OSError:
                # The process has ended since its last job.
                self.close()
                self._start()
                self.set_up(self._settings)
                self._hand_over(job, workspace, skills)
            return receive(self._socket)
        except (EOFError, OSError) as error:
            self.close()
            logger.error(
                "a worker process ended with code %s in the middle of a job", self._process.returncode
            )
            raise UnavailableError("a worker process ended; try again") from error

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def _hand_over(self, job: object, workspace: str, skills: KnownSkills) -> None:
        is_known = self._skills_sent.get(workspace) == skills.digest
        send(self._socket, (job, workspace, None if is_known else skills.texts()))
        self._skills_sent[workspace] = skills.digest

    def _start(self) -> None:
        self._skills_sent: dict[str, bytes] = {}
        self._socket, theirs = socket.socketpair()
        for end in (self._socket, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        with theirs:
            # -P keeps the current folder off the import path: a user's own json.py must not replace ours.
            command = [
                sys.executable,
                "-P",
                "-m",
                "spanfold.ingest.worker_main",
                str(theirs.fileno()),
                str(self._niceness),
            ]
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _KEEP_MEMORY,
            )


# multiprocessing's connections would do, but they read a message in 64 kB pieces and wait for the
# interpreter lock after each. These take one system call each way.
def send(peer: socket.socket, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    sent = peer.sendmsg([header := len(data).to_bytes(8), data])
    if sent < len(header) + len(data):
        peer.sendall(header[sent:])
        peer.sendall(memoryview(data)[max(sent - len(header), 0) :])


def receive(peer: socket.socket) -> Any:
    """The two ends take turns, so the first read cannot run into another message."""
    data = _fill(peer, peer.recv(_FIRST_READ_BYTES), 8)
    return pickle.loads(memoryview(_fill(peer, data, 8 + int.from_bytes(data[:8])))[8:])


def _fill(peer: socket.socket, data: bytes, size: int) -> bytes:
    while len(data) < size:
        if not (piece := peer.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += piece
    return data
