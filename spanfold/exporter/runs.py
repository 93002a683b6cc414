"""Runs as lines of JSON, a page at a time."""

from collections.abc import Iterator
from uuid import UUID

from pydantic import ValidationError
from pydantic_core import to_json

from spanfold.errors import InvalidError
from spanfold.exporter.requests import Requests
from spanfold.model.query import ExportQuery, RunQuery
from spanfold.model.record import TraceKey
from spanfold.otlp.json_output import to_json_line
from spanfold.runs.reading import Runs
from spanfold.storage.records.whole import WholeRecords


class RunExport:
    def __init__(self, runs: Runs, whole: WholeRecords, requests: Requests) -> None:
        self._runs = runs
        self._whole = whole
        self._requests = requests

    def page(self, workspace: str, query: ExportQuery) -> tuple[Iterator[bytes], int, str | None]:
        """The next runs' lines, oldest first; how many runs match in all; and the cursor for the rest."""
        try:
            listing = RunQuery(**query.model_dump(exclude={"format", "genai"}), limit=100, sort="created_at")
        except ValidationError:
            raise InvalidError("not an X-Next-Cursor that this route gave", "query", "cursor") from None
        page = self._runs.page(workspace, listing)
        keys = [TraceKey(workspace, UUID(run.id).bytes) for run in page.traces]
        lines = self._otlp(keys, query.genai) if query.format == "otlp" else self._run_traces(keys)
        return lines, page.total, page.next_cursor

    def _otlp(self, keys: list[TraceKey], genai: bool) -> Iterator[bytes]:
        for piece in self._runs.records(keys, self._whole):
            for request in self._requests.of(piece, genai):
                yield to_json_line(request.signal, request.body())

    def _run_traces(self, keys: list[TraceKey]) -> Iterator[bytes]:
        for trace, annotations in self._runs.whole(keys, self._whole):
            fields = {name: getattr(trace, name) for name in trace.__dataclass_fields__}
            yield to_json(fields | {"annotations": annotations}, inf_nan_mode="strings") + b"\n"
