"""Sends the items of files to the server in batches, and accounts for each one."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from itertools import groupby
from typing import Any, cast

from more_itertools import ilen

from spanfold.client import Client, RefusedError
from spanfold.display.units import counted
from spanfold.importer.formats import read_items
from spanfold.importer.items import Bad, Item, LargeRun, Otlp, Row, Run
from spanfold.importer.large_runs import UNFINISHED, RunInPieces
from spanfold.importer.platforms import Platforms
from spanfold.otlp.envelope import join_request, split_request
from spanfold.otlp.rejections import HEADER, Rejection, from_header, in_words
from spanfold.otlp.signals import LOGS, METRICS, TRACES, Signal
from spanfold.receiver.compression import INFLATE_ERRORS

_BATCH_BYTES = 4 * 2**20
_BATCH_RECORDS = 5000
_NOUNS = {TRACES: "spans", LOGS: "log records"}
_NO_FAULT_OF_THE_FILE = {
    Rejection.NOT_GENAI: "not GenAI events",
    Rejection.DELETED: "of runs that were deleted",
}


def _until_broken(items: Iterator[Item]) -> Iterator[Item]:
    try:
        yield from items
    except (*INFLATE_ERRORS, UnicodeError, RecursionError) as error:
        yield Bad("", f"the rest of it cannot be read: {error}")


def _with_each_shape_refused_once(items: Iterator[Item]) -> Iterator[Item]:
    """Values of the wrong shape that follow one another are reported as one."""
    for is_wrong, stretch in groupby(items, lambda item: isinstance(item, Bad) and item.is_of_a_kind):
        if is_wrong:
            yield _first_for_all(cast(Iterator[Bad], stretch))
        else:
            yield from stretch


def _first_for_all(refused: Iterator[Bad]) -> Bad:
    first, others = next(refused), ilen(refused)
    more = f". The same goes for the {counted(others, 'values')} after it" if others else ""
    return first._replace(reason=first.reason + more)


class Sender:
    def __init__(self, client: Client, agent: str | None, report: Callable[[str], None]) -> None:
        self._client = client
        self._agent = agent
        self._say = report
        self._platforms = Platforms(agent)
        self._stored: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self.problems = 0

    def send_file(self, name: str, file: BufferedReader) -> None:
        self._send_all(self._items(name, file))

    def finish(self) -> None:
        """Call after the last file."""
        self._send_all(self._platforms.finish())

    def summary(self) -> str:
        stored = ", ".join(counted(number, noun) for noun, number in sorted(self._stored.items()) if number)
        lines = [f"Imported {stored or 'nothing'}."]
        lines += [f"Skipped {counted(number, what)}." for what, number in self._skipped.items() if number]
        if bare := self._platforms.langfuse.traces_without_observations():
            lines.append(f"These files hold no observations for {counted(bare, 'Langfuse traces')}.")
        if self.problems:
            lines.append(f"{self.problems:,} could not be imported, as shown above.")
        return " ".join(lines)

    def _items(self, name: str, file: BufferedReader) -> Iterator[Otlp | Run | LargeRun | Bad]:
        is_empty = True
        for item in _with_each_shape_refused_once(_until_broken(read_items(file, self._agent))):
            is_empty = False
            item = item._replace(place=f"{name}, {item.place}" if item.place else name)
            yield from self._platforms.add(item) if isinstance(item, Row) else [item]
        if is_empty:
            yield Bad(name, "it holds no runs and no OTLP requests")

    def _send_all(self, items: Iterable[Otlp | Run | LargeRun | Bad]) -> None:
        batch: list[Otlp | Run] = []
        size = 0
        for item in items:
            if isinstance(item, Bad):
                self._report(item.place, item.reason)
                continue
            if isinstance(item, LargeRun):
                self._send(batch)
                batch, size = [], 0
                self._send_large(item)
                continue
            for piece in _pieces(item) if isinstance(item, Otlp) else [item]:
                if batch and (size + len(piece[-1]) > _BATCH_BYTES or len(batch) >= _BATCH_RECORDS):
                    self._send(batch)
                    batch, size = [], 0
                batch.append(piece)
                size += len(piece[-1])
        self._send(batch)

    def _send(self, batch: list[Otlp | Run]) -> None:
        if runs := [item for item in batch if isinstance(item, Run)]:
            self._send_runs(runs)
        requests = [item for item in batch if isinstance(item, Otlp)]
        self._skipped["metrics (Spanfold does not store them)"] += sum(
            _record_count(item.body) for item in requests if item.signal is METRICS
        )
        for signal in _NOUNS:
            if chosen := [item for item in requests if item.signal is signal]:
                self._send_otlp(signal, chosen)

    def _send_runs(self, runs: list[Run]) -> None:
        try:
            reply = self._post([run.json for run in runs])
        except RefusedError as error:
            for half in self._halves(runs, error):
                self._send_runs(half)
            return
        self._stored["runs"] += reply["imported_count"]
        for refused in reply["errors"]:
            self._note_refusal(runs[refused["index"] - 1].place, refused)

    def _post(self, runs: list[bytes]) -> Any:
        return self._client.api(
            "POST",
            "/traces/import",
            files={"file": ("runs.jsonl", b"\n".join(runs))},
            data={"agent_name": self._agent or ""},
        )

    def _note_refusal(self, place: str, refused: dict[str, Any]) -> None:
        if refused["code"] == "trace_id_conflict":
            self._skipped[f"runs ({'deleted earlier' if refused['deleted'] else 'there already'})"] += 1
        else:
            self._report(place, refused["error"])

    def _send_large(self, item: LargeRun) -> None:
        try:
            run = RunInPieces(item, self._agent)
        except ValueError as error:
            self._report(item.place, str(error))
            return
        if not self._claim(item.place, run):
            return
        # The pieces have a sender of their own, because they count as one run and not as spans.
        pieces = Sender(self._client, self._agent, self._say)
        pieces._send_all(run.requests())
        if not pieces.problems:
            pieces._send_all([run.last_request()])
        if pieces.problems:
            self.problems += 1
        elif pieces._skipped.total():
            self._skipped["runs (deleted earlier)"] += 1
        else:
            self._stored["runs"] += 1

    def _claim(self, place: str, run: RunInPieces) -> bool:
        """True if the run's id was free, or if an import of this very run was cut short."""
        if not (errors := self._post([json.dumps(run.placeholder).encode()])["errors"]):
            return True
        if errors[0]["code"] == "trace_id_conflict" and not errors[0]["deleted"]:
            try:
                mark = self._client.get(f"/traces/{run.id}", include_content=False)["error_code"] or ""
            except RefusedError as error:
                if error.status != 403:
                    raise
                self._skipped["runs (there already; finishing a cut import takes a key that may read)"] += 1
                return False
            if mark == run.placeholder["error_code"]:
                return True
            if mark.startswith(UNFINISHED):
                self._report(place, f"an import of other content as {run.id} was cut short: finish that one")
                return False
        self._note_refusal(place, errors[0])
        return False

    def _send_otlp(self, signal: Signal, requests: list[Otlp]) -> None:
        # Protobuf messages laid end to end are one message with all their records.
        body = b"".join(request.body for request in requests)
        try:
            reply = self._client.request(
                "POST", f"/v1/{signal.name}", content=body, headers={"Content-Type": "application/x-protobuf"}
            )
        except RefusedError as error:
            for half in self._halves(requests, error):
                self._send_otlp(signal, half)
            return
        partial = signal.response_type.FromString(reply.content).partial_success
        rejected, rejections = (
            getattr(partial, signal.rejected_field),
            from_header(reply.headers.get(HEADER, "")),
        )
        skipped = {why: rejections.pop(reason, 0) for reason, why in _NO_FAULT_OF_THE_FILE.items()}
        if rejected > sum(skipped.values()):
            if len(requests) > 1:
                # Sending a record again is harmless, and shows which line the bad ones are on.
                for half in _split(requests):
                    self._send_otlp(signal, half)
                return
            self._report(requests[0].place, in_words(rejections) or partial.error_message)
        self._skipped.update({f"{_NOUNS[signal]} ({why})": count for why, count in skipped.items()})
        self._stored[_NOUNS[signal]] += _record_count(body) - rejected

    def _halves(self, items: list[Any], error: RefusedError) -> list[list[Any]]:
        """What to try in place of a batch that was refused whole."""
        if error.status not in (400, 413):
            raise error
        if len(items) > 1:
            return _split(items)
        self._report(items[0].place, str(error))
        return []

    def _report(self, place: str, reason: str) -> None:
        self.problems += 1
        self._say(f"{place}: {reason}")


def _split(items: list[Any]) -> list[list[Any]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]


def _record_count(body: bytes) -> int:
    return sum(len(records) for _, records in split_request(body))


def _pieces(request: Otlp) -> Iterator[Otlp]:
    """A request in parts that the server will take."""
    if len(request.body) <= _BATCH_BYTES:
        yield request
        return
    for origin, records in split_request(request.body):
        part: list[bytes] = []
        size = 0
        for record in records:
            if part and size + len(record) > _BATCH_BYTES:
                yield request._replace(body=join_request([(origin, part)]))
                part, size = [], 0
            part.append(record)
            size += len(record)
        yield request._replace(body=join_request([(origin, part)]))
