"""Spares a worker sending the server bytes that it has, which on long runs are most of a reply."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

from spanfold.model.record import RecordColumns

_PAYLOAD_FROM_BYTES = 2**15
_START_BYTES = 64
_MANY_TEXTS = 16
_MAX_HELD_BYTES = 16 * 2**20
# What Python's objects add to a text.
_OVERHEAD_BYTES = 150


class _Repeated(NamedTuple):
    digests: bytes
    """As an array, which is far quicker to pickle than a list."""
    new: dict[int, bytes]


class _Held(Mapping[int, bytes]):
    """Some of the held texts. Only the few that are new to their trace are ever looked up."""

    def __init__(self, digests: Sequence[int], held: dict[int, bytes]) -> None:
        self._digests, self._held = digests, held

    def __getitem__(self, digest: int) -> bytes:
        return self._held[digest]

    def __iter__(self) -> Iterator[int]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


class Echoes:
    """A worker and the server each have one for their connection, and the two change in step."""

    def __init__(self) -> None:
        # By workspace, so that no sender's text can pass for another's.
        self._held: dict[str, dict[int, bytes]] = {}
        self._size = 0

    def leave_out(self, records: RecordColumns, workspace: str, body: bytes) -> RecordColumns:
        """In the worker. Every result must reach `put_back`, in order."""
        payloads: list[Any] = [
            each if len(each) < _PAYLOAD_FROM_BYTES else _place_in(body, each) for each in records.payload
        ]
        texts: list[Any] = [
            each if len(each) < _MANY_TEXTS else self._without_the_held(each, workspace)
            for each in records.texts
        ]
        return records._replace(payload=payloads, texts=texts)

    def put_back(self, records: RecordColumns, workspace: str, body: bytes) -> RecordColumns:
        payloads: list[Any] = list(records.payload)
        texts: list[Any] = list(records.texts)
        return records._replace(
            payload=[body[each] if type(each) is slice else each for each in payloads],
            texts=[self._whole(each, workspace) if type(each) is _Repeated else each for each in texts],
        )

    def _without_the_held(self, texts: Mapping[int, bytes], workspace: str) -> _Repeated:
        held = self._held_for(workspace)
        new = {digest: texts[digest] for digest in filterfalse(held.__contains__, texts)}
        self._hold(held, new)
        return _Repeated(array("Q", list(texts)).tobytes(), new)

    def _whole(self, texts: _Repeated, workspace: str) -> _Held:
        self._hold(held := self._held_for(workspace), texts.new)
        return _Held(array("Q", texts.digests), held)

    def _held_for(self, workspace: str) -> dict[int, bytes]:
        if self._size > _MAX_HELD_BYTES:
            self._held, self._size = {}, 0
        return self._held.setdefault(workspace, {})

    def _hold(self, held: dict[int, bytes], new: dict[int, bytes]) -> None:
        held.update(new)
        self._size += sum(map(len, new.values())) + _OVERHEAD_BYTES * len(new)


def _place_in(body: bytes, payload: bytes) -> slice | bytes:
    """A record that was masked, or sent as JSON, is not there."""
    start = body.find(payload[:_START_BYTES])
    return slice(start, start + len(payload)) if start >= 0 and body.startswith(payload, start) else payload
