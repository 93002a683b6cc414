"""Decoding and mapping run in processes of their own.

They are most of the work of ingest. In the server's process they would hold its interpreter lock against
every read, and keep ingest to one core.
"""

import pickle
import socket
import subprocess
import sys
from collections.abc import Mapping
from decimal import Decimal
from queue import LifoQueue
from typing import Any, NamedTuple, cast

from spanfold.errors import RefusalError, StartupError, UnavailableError
from spanfold.model.posted import ItemError, Layout, Receipt
from spanfold.model.record import RecordColumns
from spanfold.model.skill import KnownSkills

# Two keep the folder busy, and let small requests pass a huge one.
DECODERS = 2

OwnPrices = Mapping[str, Mapping[str, Decimal | None]]


class Job(NamedTuple):
    signal: str
    body: bytes
    is_json: bool
    full_runs: frozenset[bytes]


class Decoded(NamedTuple):
    records: RecordColumns
    accepted: int
    rejected: int
    explanation: str


class PostJob(NamedTuple):
    body: bytes
    layout: Layout
    defaults: dict[str, Any]
    """Values for the fields that a run leaves out."""


class DecodedRuns(NamedTuple):
    runs: list[tuple[int, Receipt, RecordColumns]]
    """Each with its place in the request."""
    errors: list[ItemError]


class Decoders:
    def __init__(self, own_prices: OwnPrices) -> None:
        """Returns at once. The processes load while the rest of the server does."""
        self._all = [_Decoder(own_prices) for _ in range(DECODERS)]
        self._idle: LifoQueue[_Decoder] = LifoQueue()
        for decoder in self._all:
            self._idle.put(decoder)

    def wait_until_ready(self) -> None:
        try:
            for decoder in self._all:
                decoder.wait_until_ready()
        except (EOFError, OSError):
            raise StartupError("a decoder process failed to start") from None

    def decode(self, job: Job, workspace: str, skills: KnownSkills) -> Decoded:
        """Blocks. Raises the RefusalError of a request that cannot be read."""
        return cast(Decoded, self._run(job, workspace, skills))

    def decode_runs(self, job: PostJob, workspace: str, skills: KnownSkills) -> DecodedRuns:
        return cast(DecodedRuns, self._run(job, workspace, skills))

    def _run(self, job: Job | PostJob, workspace: str, skills: KnownSkills) -> Any:
        decoder = self._idle.get()
        try:
            outcome = decoder.run(job, workspace, skills)
        finally:
            self._idle.put(decoder)
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome

    def close(self) -> None:
        for decoder in self._all:
            decoder.close()


class _Decoder:
    _socket: socket.socket
    _ready: bool

    def __init__(self, own_prices: OwnPrices) -> None:
        self._own_prices = own_prices
        self._start()

    def wait_until_ready(self) -> None:
        if not self._ready:
            receive(self._socket)
            self._ready = True

    def run(self, job: Job | PostJob, workspace: str, skills: KnownSkills) -> Any:
        if self._process.poll() is not None:
            self.close()
            self._start()
        try:
            self.wait_until_ready()
            is_known = self._skills_sent.get(workspace) == skills.digest
            send(self._socket, (job, workspace, skills._replace(texts=None) if is_known else skills))
            self._skills_sent[workspace] = skills.digest
            return receive(self._socket)
        except (EOFError, OSError) as error:
            self.close()
            raise UnavailableError("a decoder process ended; try again") from error

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._ready = False
        self._skills_sent: dict[str, bytes] = {}
        self._socket, theirs = socket.socketpair()
        with theirs:
            # -P keeps the current folder off the import path: a user's own json.py must not replace ours.
            command = [sys.executable, "-P", "-m", "spanfold.ingest.decoder", str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        send(self._socket, self._own_prices)


# multiprocessing's connections would do, but they read a message in 64 kB pieces and wait for the
# interpreter lock after each. These take one system call each way.
def send(peer: socket.socket, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    peer.sendall(len(data).to_bytes(8))
    peer.sendall(data)


def receive(peer: socket.socket) -> Any:
    return pickle.loads(_read(peer, int.from_bytes(_read(peer, 8))))


def _read(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := peer.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += piece
    return data
