"""Runs as lines of JSON, a page at a time."""

from collections.abc import Iterator
from uuid import UUID

from pydantic import ValidationError

from spanfold.errors import InvalidError
from spanfold.exporter.requests import Requests
from spanfold.fold.detail.batches import as_json
from spanfold.model.flat_steps import flat_rows
from spanfold.model.query import ExportQuery, RunQuery
from spanfold.model.record import TraceKey
from spanfold.otlp.json_output import to_json_line
from spanfold.runs.details import Details
from spanfold.runs.reading import Runs


class RunExport:
    def __init__(self, runs: Runs, details: Details, requests: Requests) -> None:
        self._runs = runs
        self._details = details
        self._requests = requests

    def page(self, workspace: str, query: ExportQuery) -> tuple[Iterator[bytes], int, str | None]:
        """The next runs' lines, oldest first; how many runs match in all; and the cursor for the rest."""
        try:
            filters = query.model_dump(exclude={"format", "genai"})
            listing = RunQuery(**filters, limit=100, sort="created_at", exact_total=True)
        except ValidationError:
            raise InvalidError("not an X-Next-Cursor that this route gave", "query", "cursor") from None
        page = self._runs.page(workspace, listing)
        keys = [TraceKey(workspace, UUID(run.id).bytes) for run in page.traces]
        if query.format in ("calls", "tools"):
            lines = self._flat(keys, query.format)
        else:
            lines = self._otlp(keys, query.genai) if query.format == "otlp" else self._details.lines(keys)
        return lines, page.total, page.next_cursor

    def _flat(self, keys: list[TraceKey], table: str) -> Iterator[bytes]:
        for run in self._runs.outlines(self._runs.existing(keys)):
            yield b"".join(as_json(row) + b"\n" for row in flat_rows(table, run))

    def _otlp(self, keys: list[TraceKey], genai: bool) -> Iterator[bytes]:
        for piece in self._runs.records_of(self._runs.existing(keys)):
            for request in self._requests.of((stored for _, stored in piece), genai):
                yield to_json_line(request.signal, request.body())
