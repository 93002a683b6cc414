"""Finds the OTLP requests, the runs and other platforms' rows in a file of any format."""

import gzip
import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import accumulate
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any
from uuid import UUID

from xxhash import xxh3_128, xxh3_128_digest

from spanfold.errors import BadDataError
from spanfold.importer.csv_tables import csv_layout, csv_rows
from spanfold.importer.items import Bad, Item, LargeRun, Otlp, Row, Run
from spanfold.importer.lines import lines_and_runs
from spanfold.importer.otlp_layouts import as_a_request
from spanfold.importer.phoenix import downloaded_spans
from spanfold.importer.platforms import RUN_KEYS, recognises
from spanfold.importer.tables import json_rows, parquet_rows
from spanfold.mapping.posted.shapes import foreign_shape
from spanfold.mapping.scalars import as_dict
from spanfold.otlp import long_lines
from spanfold.otlp.envelope import split_request
from spanfold.otlp.json_request import document_to_protobuf
from spanfold.otlp.json_text import parse_line
from spanfold.otlp.long_json import ArrayOnDisk
from spanfold.otlp.signals import LOGS, METRICS, SIGNALS, TRACES
from spanfold.receiver.compression import zstd

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# A request in protobuf begins with the byte of a line break. Its tags tell it from text that does.
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_NOT_SPACE = re.compile(r"\S")
_INSIDE_A_VALUE = re.compile(r"[ \t\"]")
_NEXT_VALUE = re.compile(r"\n[{\[]")
_DECODER = json.JSONDecoder()
_NO_FORMAT = "not OTLP JSON, OTLP protobuf or RunTrace JSON"


def read_items(file: BufferedReader, agent: str | None, is_inflated: bool = False) -> Iterator[Item]:
    head = file.peek(4096)
    if head.startswith(_GZIP):
        yield from read_items(BufferedReader(gzip.GzipFile(fileobj=file)), agent, is_inflated=True)
    elif head.startswith(_ZSTD):
        yield from read_items(BufferedReader(zstd.ZstdFile(file)), agent, is_inflated=True)
    elif head.startswith(b"PAR1"):
        yield from _parquet(file, _JsonReader(agent), can_seek=file.seekable() and not is_inflated)
    elif head[:1] == b"\n" and _CONTROL.search(head):
        yield _message("", file.read())
    elif head[:1] < b"\x08" and head[4:].startswith((b"\n", _ZSTD)):
        yield from _with_lengths(file)
    elif layout := csv_layout(head):
        yield from [layout] if isinstance(layout, Bad) else csv_rows(file, layout)
    else:
        yield from _JsonReader(agent).read(file)


def _parquet(file: IO[bytes], reader: "_JsonReader", can_seek: bool) -> Iterator[Item]:
    # Loaded here so that other formats do not wait for Arrow.
    from spanfold.importer.parquet_runs import parquet_runs

    try:
        with ExitStack() as stack:
            # Its index is at its end.
            if not can_seek:
                copyfileobj(file, copy := stack.enter_context(TemporaryFile()))
                file = copy
            if rows := parquet_rows(file, recognises):
                yield from rows
                return
            for run in parquet_runs(file):
                yield from [run] if isinstance(run, Bad) else reader.items(*run)
    except (ValueError, TypeError) as error:
        yield Bad("", f"not Parquet as `spanfold export`, Langfuse or Phoenix writes it: {error}")


def _with_lengths(file: IO[bytes]) -> Iterator[Item]:
    """The Collector's file exporter puts each message's length before it, and may compress each one."""
    number = 0
    while prefix := file.read(4):
        number += 1
        body = file.read(size := int.from_bytes(prefix))
        if len(body) < size or len(prefix) < 4:
            yield Bad(f"message {number}", "the file ends in the middle of it")
        elif (body := zstd.decompress(body) if body.startswith(_ZSTD) else body).startswith(b"{"):
            yield from _JsonReader(None).items(
                f"message {number}", parse_line(body.decode(errors="surrogateescape"))
            )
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
    def __init__(self, agent: str | None) -> None:
        self._agent = agent
        self._seen: Counter[bytes] = Counter()

    def read(self, file: IO[bytes]) -> Iterator[Item]:
        """A line that is a value by itself is taken at once. The lines between those may be one together."""
        held: list[tuple[int, str]] = []

        def in_an_array() -> bool:
            return bool(held) and (held[0][1].endswith("[") or held[0][1].startswith("[{"))

        for number, line in lines_and_runs(file, needs_text=in_an_array):
            value: Any = line
            if isinstance(line, str) and (
                in_an_array() or line[0] not in "{[" or isinstance(value := parse_line(line), ValueError)
            ):
                held.append((number, line))
                continue
            yield from self._together(held)
            yield from self.items(f"line {number}", value)
            held = []
        yield from self._together(held)

    def items(self, place: str, value: Any) -> Iterator[Item]:
        listed = value
        if isinstance(value, dict) and "agent_name" not in value:
            listed = value.get("traces", downloaded_spans(value) or json_rows(value, recognises))
        if isinstance(listed, list):
            for number, item in enumerate(listed, 1):
                # Zipkin gives a list of traces, each a list of spans.
                is_a_trace = isinstance(item, list) and item and recognises(as_dict(item[0]))
                yield from (self.items if is_a_trace else self._item)(f"{place}, item {number}", item)
        else:
            yield from self._item(place, value)

    def _together(self, lines: list[tuple[int, str]]) -> Iterator[Item]:
        """Values that are written over many lines, as jq prints them; or bad lines."""
        if not any(_INSIDE_A_VALUE.match(line) or line.endswith(("[", "]")) for _, line in lines):
            for number, line in lines:
                yield from self.items(f"line {number}", parse_line(line))
            return
        text = "\n".join(line for _, line in lines)
        starts = [0, *accumulate(len(line) + 1 for _, line in lines)]
        position = 0
        while found := _NOT_SPACE.search(text, position):
            index = bisect_right(starts, found.start()) - 1
            number, line = lines[index]
            try:
                _, position = _DECODER.raw_decode(text, found.start())
                yield from self.items(f"line {number}", parse_line(text[found.start() : position]))
            except json.JSONDecodeError as error:
                if _INSIDE_A_VALUE.match(text, starts[index + 1]) and line[0] in "{[":
                    fault = lines[min(bisect_right(starts, error.pos), len(lines)) - 1][0]
                    yield Bad(f"line {fault}", f"not valid JSON, in the value that begins on line {number}")
                    following = _NEXT_VALUE.search(text, starts[index + 1] - 1)
                    position = following.start() if following else len(text)
                else:
                    position = starts[index + 1]
                    yield from self.items(f"line {number}", parse_line(text[found.start() : position - 1]))

    def _item(self, place: str, value: Any) -> Iterator[Item]:
        if isinstance(value, ValueError):
            yield Bad(place, str(value))
            return
        if not isinstance(value, dict):
            yield Bad(place, "expected a JSON object: an OTLP request or a run", is_of_a_kind=True)
            return
        if recognises(value):
            yield Row(place, value)
            return
        if RUN_KEYS.isdisjoint(value):
            value = as_a_request(value)
        signals = [signal for signal in SIGNALS if not value.keys().isdisjoint(signal.json_keys)]
        for signal in signals:
            try:
                yield Otlp(
                    place, signal, document_to_protobuf(value, signal.request_type, signal.record_type)
                )
            except BadDataError as error:
                yield Bad(place, str(error).removeprefix("the body is "))
        if value and not signals:
            yield self._run(place, value)

    def _run(self, place: str, run: dict[str, Any]) -> Item:
        if not run.get("agent_name") and not _is_on_disk(run) and (reason := self._why_it_is_no_run(run)):
            return Bad(place, reason, is_of_a_kind=True)
        try:
            run = run | {"id": run.get("id") or self._id_for(run)}
        except ValueError as error:
            return Bad(place, str(error))
        if _is_on_disk(run) or len(text := json.dumps(run)) > long_lines.LINE_BYTES:
            return LargeRun(place, run)
        return Run(place, text.encode())

    def _why_it_is_no_run(self, unnamed: dict[str, Any]) -> str | None:
        if shape := foreign_shape(unnamed, has_default_agent=True):
            return f"JSON of an unknown shape ({shape})"
        return None if self._agent else "the run has no agent_name: give one with --agent"

    def _id_for(self, run: dict[str, Any]) -> str:
        """From its content, so that importing a mended file again adds only the mended lines."""
        hasher = xxh3_128()
        for text in _sorted_json({"agent_name": self._agent} | run):
            hasher.update(text.encode())
        digest = hasher.digest()
        self._seen[digest] += 1
        return str(UUID(bytes=xxh3_128_digest(digest, self._seen[digest]), version=4))


def _is_on_disk(run: dict[str, Any]) -> bool:
    return any(isinstance(value, ArrayOnDisk) for value in run.values())


def _sorted_json(value: Any) -> Iterator[str]:
    """What `json.dumps` gives with sorted keys, in pieces, so that a run has one id however it is read."""
    if isinstance(value, ArrayOnDisk):
        yield "["
        for index, item in enumerate(value):
            yield (", " if index else "") + json.dumps(item, sort_keys=True)
        yield "]"
    elif isinstance(value, dict) and _is_on_disk(value):
        for index, key in enumerate(sorted(value)):
            yield (", " if index else "{") + json.dumps(key) + ": "
            yield from _sorted_json(value[key])
        yield "}"
    else:
        yield json.dumps(value, sort_keys=True)
