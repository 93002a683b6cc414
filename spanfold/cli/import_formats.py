"""Finds the OTLP requests and the runs in a file, whichever of the formats it is in."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain, islice
from typing import IO, Any, NamedTuple
from uuid import UUID

from xxhash import xxh3_128_digest

from spanfold.errors import BadDataError
from spanfold.otlp.envelope import split_request
from spanfold.otlp.json_request import document_to_protobuf
from spanfold.otlp.json_text import json_lines, parse_line
from spanfold.otlp.signals import LOGS, METRICS, SIGNALS, TRACES, Signal
from spanfold.receiver.compression import zstd

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# A request in protobuf begins with the byte of a line break. Its tags tell it from text that does.
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_NOT_SPACE = re.compile(r"\S")
_NO_FORMAT = "not OTLP JSON, OTLP protobuf or RunTrace JSON"


class Otlp(NamedTuple):
    place: str
    signal: Signal
    body: bytes


class Run(NamedTuple):
    place: str
    json: bytes


class Bad(NamedTuple):
    place: str
    reason: str


Item = Otlp | Run | Bad


def read_items(file: BufferedReader) -> Iterator[Item]:
    head = file.peek(4096)
    if head.startswith(_GZIP):
        yield from read_items(BufferedReader(gzip.GzipFile(fileobj=file)))
    elif head.startswith(_ZSTD):
        yield from read_items(BufferedReader(zstd.ZstdFile(file)))
    elif head[:1] == b"\n" and _CONTROL.search(head):
        yield _message("", file.read())
    elif head[:1] < b"\x08" and head[4:].startswith((b"\n", _ZSTD)):
        yield from _with_lengths(file)
    else:
        yield from _JsonReader().read(file)


def _with_lengths(file: IO[bytes]) -> Iterator[Item]:
    """The Collector's file exporter puts each message's length before it, and may compress each one."""
    number = 0
    while prefix := file.read(4):
        number += 1
        body = file.read(size := int.from_bytes(prefix))
        if len(body) < size or len(prefix) < 4:
            yield Bad(f"message {number}", "the file ends in the middle of it")
        elif (body := zstd.decompress(body) if body.startswith(_ZSTD) else body).startswith(b"{"):
            yield from _JsonReader().parsed(f"message {number}", body.decode(errors="surrogateescape"))
        else:
            yield _message(f"message {number}", body)


def _message(place: str, body: bytes) -> Item:
    try:
        first = next((records[0] for _, records in split_request(body)), b"")
    except BadDataError:
        return Bad(place, _NO_FORMAT)
    # A span begins with its 16-byte trace id and a metric with its name. A log record's field 1 is a time.
    is_span = first[:2] == b"\n\x10" and first[18:20] == b"\x12\x08"
    if not is_span and re.match(rb"\n.[A-Za-z][\w./-]", first, re.DOTALL):
        return Otlp(place, METRICS, body)
    return Otlp(place, TRACES if first[:1] in (b"\n", b"\x12") else LOGS, body)


class _JsonReader:
    def __init__(self) -> None:
        self._seen: Counter[bytes] = Counter()

    def read(self, file: IO[bytes]) -> Iterator[Item]:
        lines = json_lines(file)
        opening = list(islice(lines, 3))
        if opening and _is_one_document([text for _, text in opening]):
            yield from self._documents(chain(opening, lines))
            return
        for number, text in chain(opening, lines):
            yield from self.parsed(f"line {number}", text)

    def _documents(self, lines: Iterator[tuple[int, str]]) -> Iterator[Item]:
        """One value written over many lines, or several one after another, as jq prints them."""
        pieces, last = [], 1
        for number, line in lines:
            pieces += ["\n" * (number - last), line]
            last = number
        text, start, number = "".join(pieces), 0, 1
        while found := _NOT_SPACE.search(text, start):
            try:
                _, end = json.JSONDecoder().raw_decode(text, found.start())
            except json.JSONDecodeError as error:
                yield Bad(f"line {error.lineno}", f"not valid JSON, so the rest is left out: {error.msg}")
                return
            number += text.count("\n", start, found.start())
            yield from self.parsed(f"line {number}", text[found.start() : end])
            start, number = end, number + text.count("\n", found.start(), end)

    def parsed(self, place: str, text: str) -> Iterator[Item]:
        try:
            value = parse_line(text)
        except ValueError as error:
            yield Bad(place, str(error))
            return
        listed = value.get("traces") if isinstance(value, dict) and "agent_name" not in value else value
        if isinstance(listed, list):
            for number, item in enumerate(listed, 1):
                yield from self._value(f"{place}, item {number}", item)
        else:
            yield from self._value(place, value)

    def _value(self, place: str, value: Any) -> Iterator[Item]:
        if not isinstance(value, dict):
            yield Bad(place, "expected a JSON object: an OTLP request or a run")
            return
        signals = [signal for signal in SIGNALS if not value.keys().isdisjoint(signal.json_keys)]
        for signal in signals:
            try:
                yield Otlp(
                    place, signal, document_to_protobuf(value, signal.request_type, signal.record_type)
                )
            except BadDataError as error:
                yield Bad(place, str(error).removeprefix("the body is "))
        if value and not signals:
            yield Run(place, json.dumps(value | {"id": value.get("id") or self._id_for(value)}).encode())

    def _id_for(self, run: dict[str, Any]) -> str:
        """From its content, so that importing a mended file again adds only the mended lines."""
        digest = xxh3_128_digest(json.dumps(run, sort_keys=True).encode())
        self._seen[digest] += 1
        return str(UUID(bytes=xxh3_128_digest(digest, self._seen[digest]), version=4))


def _is_one_document(opening: list[str]) -> bool:
    """Whether the first lines are those of one value written over many, and not each a value of its own."""
    if opening[0][0] not in "[{" or _is_whole(opening[0]) or len(opening) == 1:
        return False
    return (
        opening[0][0] == "["
        or not any(line.startswith("{") and _is_whole(line) for line in opening[1:])
        or opening[0].endswith("[")
    )


def _is_whole(line: str) -> bool:
    try:
        parse_line(line.encode(errors="replace").decode())
    except ValueError:
        return False
    return True
